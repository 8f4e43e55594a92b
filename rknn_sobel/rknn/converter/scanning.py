"""``scan``: what becomes of each node of a model, from the best source that this machine has."""

from __future__ import annotations

import os
from dataclasses import dataclass

from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.model import Finding, Model, preparation
from rknn_sobel.model import scan as scan_by_table
from rknn_sobel.rknn import board
from rknn_sobel.rknn.converter import install
from rknn_sobel.rknn.converter.surveying import survey
from rknn_sobel.rknn.converter.toolkit import Toolkit
from rknn_sobel.support.files import StrPath


@dataclass(frozen=True)
class Scan:
    """The findings, and who gave them. None stands for our table."""

    findings: list[Finding]
    notes: list[str]
    converter: str | None = None
    runtime: str | None = None


def scan(model: Model, platform: str, python: StrPath | None, runtime: StrPath | None) -> Scan:
    """The real tools' findings. If they cannot be asked, the table's, with a note on why."""
    info = board.inspect_runtime(runtime) if runtime else None
    if info and info.is_standin:
        raise InputError(f"{runtime}: is the stand-in, which runs no .rknn file. Name a real librknnrt.so.")
    try:
        found = install.find_toolkit(python)
        preparation.require_fixed_inputs(model)
    except (ToolMissingError, InputError) as error:
        if isinstance(error, ToolMissingError) and (python or os.environ.get(install.VARIABLE)):
            raise
        notes = [str(error), *(["the runtime cannot be asked without the converter."] if info else [])]
        return Scan(scan_by_table(model), [*model.notes, *notes])
    machine = f"{info} {board.choose_machine(info)}" if info else None
    with Toolkit(found) as toolkit:
        return Scan(
            survey(model, toolkit, platform, runtime), model.notes, f"{toolkit} for {platform}", machine
        )

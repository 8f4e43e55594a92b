"""``scan``: what becomes of each node of a model, left as it is and under ``deploy``'s plan."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass

from rknn_sobel.errors import InputError, SpecError, ToolMissingError
from rknn_sobel.model import Action, Decision, Finding, Model, plan, preparation
from rknn_sobel.model import scan as scan_by_table
from rknn_sobel.rknn import board
from rknn_sobel.rknn.converter import install
from rknn_sobel.rknn.converter.surveying import survey
from rknn_sobel.rknn.converter.toolkit import ConverterError, Toolkit
from rknn_sobel.spec import Op
from rknn_sobel.support.files import StrPath
from rknn_sobel.targets import PLATFORMS


@dataclass(frozen=True)
class Scan:
    """The findings, and who gave them. None stands for our table.

    ``decisions`` are the plan's, by node. There are none while an input's size is not fixed.
    """

    findings: list[Finding]
    notes: list[str]
    converter: str | None = None
    runtime: str | None = None
    decisions: dict[str, Decision] = dataclasses.field(default_factory=dict)


def scan(
    model: Model,
    platform: str,
    python: StrPath | None,
    runtime: StrPath | None,
    ops: Sequence[Op] = (),
    *,
    by_table: bool = False,
) -> Scan:
    """The real tools' findings. If they cannot be asked, the table's, with a note on why."""
    answer = Scan(scan_by_table(model), []) if by_table else _ask(model, platform, python, runtime)
    findings, notes = answer.findings, [*model.notes, *answer.notes]
    if not PLATFORMS[platform].has_custom_ops:
        findings = [dataclasses.replace(finding, op=None) for finding in findings]
        notes.append(
            f"which CPU layers run is known for the RK3588. The {platform}'s runtime may have fewer."
        )
    try:
        decisions = _decisions(model, platform, ops, findings)
    except SpecError:
        raise
    except InputError as error:
        decisions, notes = {}, list(dict.fromkeys([*notes, str(error)]))
    return dataclasses.replace(answer, findings=findings, notes=notes, decisions=decisions)


def _decisions(
    model: Model, platform: str, ops: Sequence[Op], findings: list[Finding]
) -> dict[str, Decision]:
    """As ``deploy`` does, a node that the tools fail on takes its next way."""
    decisions = {each.node: each for each in plan(model, platform, ops, fuse=True).decisions}
    kept = {name for name, decision in decisions.items() if decision.action is Action.KEEP}
    failing = [each for each in findings if each.source != "table" and each.verdict.is_trouble]
    if avoid := {each.name: f"it {each.verdict.words}" for each in failing if each.name in kept}:
        return {each.node: each for each in plan(model, platform, ops, avoid=avoid, fuse=True).decisions}
    return decisions


def _ask(model: Model, platform: str, python: StrPath | None, runtime: StrPath | None) -> Scan:
    info = board.inspect_runtime(runtime) if runtime else None
    if info and info.is_standin:
        raise InputError(f"{runtime}: is the stand-in, which runs no .rknn file. Name a real librknnrt.so.")
    if not PLATFORMS[platform].has_custom_ops:  # its runtime is another library, which cannot be emulated
        info = runtime = None
    try:
        found = install.find_toolkit(python)
        preparation.require_fixed_inputs(model)
    except (ToolMissingError, InputError) as error:
        if isinstance(error, ToolMissingError) and (python or os.environ.get(install.VARIABLE)):
            raise
        notes = [str(error), *(["the runtime cannot be asked without the converter."] if info else [])]
        return Scan(scan_by_table(model), notes)
    machine = f"{info} {board.choose_machine(info)}" if info else None
    with Toolkit(found) as toolkit:
        try:
            return Scan(survey(model, toolkit, platform, runtime), [], f"{toolkit} for {platform}", machine)
        except SpecError:
            raise
        except (ConverterError, InputError) as error:
            cause = f"{error.cause}." if isinstance(error, ConverterError) else error
            return Scan(scan_by_table(model), [f"the converter does not take the model as it is: {cause}"])

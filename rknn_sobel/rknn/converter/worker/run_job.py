"""One job, in the folder that ``job.Job`` wrote: check the specs, convert, simulate."""

from __future__ import annotations

import json
import os
import re
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from rknn.api import RKNN

from rknn_sobel.errors import Error
from rknn_sobel.rknn.converter.op_object import ToolkitOp
from rknn_sobel.rknn.converter.worker import hybrid, reference
from rknn_sobel.spec import Op, loading, vectors


def main(mount: Callable[[str, str], None], wants_simulation: Callable[[], bool]) -> int:
    """Both arguments are the server's functions of these names."""
    tempfile.tempdir = os.environ["TMPDIR"] = os.getcwd()  # so that a crash leaves nothing behind
    try:
        job = json.loads(Path("job.json").read_text())
        _convert(job, [ToolkitOp(_load_checked(entry, mount)) for entry in job["ops"]], wants_simulation)
    except Exception as error:
        traceback.print_exc()
        Path("error.json").write_text(json.dumps(_describe(error)))
        return 1
    return 0


def _describe(error: BaseException) -> tuple[str, str]:
    """The class and message of our own error, which the converter may have wrapped, or just its message."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, Error):
            return type(cause).__name__, str(cause)
        cause = cause.__cause__ or cause.__context__
    # The converter raises ValueError with the whole traceback of what went wrong as its message.
    # A KeyError's message says nothing without its type.
    return "", re.split(r"^(?:(?=KeyError: )|[\w.]+: )", str(error), flags=re.MULTILINE)[-1]


def _convert(job: dict[str, Any], ops: list[ToolkitOp], wants_simulation: Callable[[], bool]) -> None:
    converter = RKNN(verbose=True)  # the layer table is printed only then
    _check(converter.config(**job["config"]))
    for op in ops:
        _check(converter.reg_custom_op(op))
    _check(converter.load_onnx("model.onnx"))
    if job.get("unquantised"):
        _check(converter.hybrid_quantization_step1("dataset.txt"))
        hybrid.keep_in_float16("model.model", "model.quantization.cfg", job["unquantised"])
        converter = RKNN(verbose=True)
        _check(converter.hybrid_quantization_step2("model.model", "model.data", "model.quantization.cfg"))
    else:
        dataset = "dataset.txt" if "unquantised" in job else None
        _check(converter.build(do_quantization=dataset is not None, dataset=dataset))
    _check(converter.export_rknn("model.rknn"))
    if "watch" in job:
        _run_reference(ops, job["watch"])
    if "simulate" in job:
        _check(converter.init_runtime())
        while wants_simulation():
            sample = _arrays("sample.npz")
            np.savez("simulated.npz", *converter.inference(sample, data_format=["nchw"] * len(sample)))


def _check(status: int | None) -> None:
    if status:
        raise RuntimeError  # the log has the cause


def _load_checked(entry: dict[str, Any], mount: Callable[[str, str], None]) -> Op:
    try:
        if "module" in entry:
            mount(entry["module"].partition(".")[0], entry["package"])
            module = loading.load_module(entry["module"])
        else:
            module = loading.load_file(Path(entry["file"]))
    except Error as error:
        raise type(error)(f"{error} It must load with NumPy alone, as the converter's Python has.") from None
    op = loading.find_op(module, entry["name"], entry["name"])
    for check in entry["checks"]:
        vectors.verify(op, Path(check["file"]).read_bytes(), check["attrs"])
    return op


def _arrays(path: str) -> list[np.ndarray]:
    with np.load(path, allow_pickle=False) as saved:
        return list(saved.values())


def _run_reference(ops: list[ToolkitOp], watch: list[str]) -> None:
    stand_ins = onnx.GraphProto.FromString(Path("stand-ins.pb").read_bytes()).node
    runner = reference.Runner(onnx.load("reference.onnx"), stand_ins, ops)
    try:
        np.savez("reference.npz", *runner.run(_arrays("reference-sample.npz"), watch))
    except reference.CannotRunError:
        traceback.print_exc()  # the caller notes that nothing was compared

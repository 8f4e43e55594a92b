"""One job, in the folder that ``job.Job`` wrote: check the specs, convert, simulate."""

from __future__ import annotations

import functools
import json
import os
import re
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rknn.api import RKNN

from rknn_sobel.errors import Error
from rknn_sobel.rknn.converter.op_object import CopyOp, ToolkitOp
from rknn_sobel.rknn.converter.worker import hybrid, layers
from rknn_sobel.rknn.converter.worker.arrays import load_arrays
from rknn_sobel.spec import Op, loading, vectors
from rknn_sobel.support import memory


def main(mount: Callable[[str, str], None], wants_simulation: Callable[[], bool]) -> int:
    """Both arguments are the server's functions of these names."""
    tempfile.tempdir = os.environ["TMPDIR"] = os.getcwd()  # so that a crash leaves nothing behind
    try:
        job = json.loads(Path("job.json").read_text())
        ops = [ToolkitOp(_load_checked(entry, mount)) for entry in job["ops"]]
        converter = _convert(job, ops)
        if "simulate" in job:
            _simulate(converter, wants_simulation)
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


def _convert(job: dict[str, Any], ops: list[ToolkitOp]) -> Any:
    converter = RKNN(verbose=True)  # the layer table is printed only then
    _check(converter.config(**job["config"]))
    for op in [*ops, *([CopyOp(job["copy_op"])] if "copy_op" in job else [])]:
        _check(converter.reg_custom_op(op))
    if "calibrated" not in job:
        _check(converter.load_onnx("model.onnx"))
    if "calibrated" in job or job.get("unquantised") or ("dataset" in job and "two_steps" in job):
        if "calibrated" not in job:
            _check(converter.hybrid_quantization_step1(job["dataset"]))
            converter.release()
        hybrid.keep_in_float16(
            "model.model", "model.quantization.cfg", job.get("unquantised", {}), job.get("float16", [])
        )
        converter = RKNN(verbose=True)
        _check(converter.hybrid_quantization_step2("model.model", "model.data", "model.quantization.cfg"))
    else:
        _check(converter.build("dataset" in job, job.get("dataset")))
    _check(converter.export_rknn("model.rknn"))
    for dump in Path().glob("check*.onnx"):  # a verbose build's copies of the whole model
        dump.unlink()
    memory.give_back()
    return converter


def _simulate(converter: Any, wants_simulation: Callable[[], bool]) -> None:
    """A request with "analyse" also measures each layer; see ``layers.analyse``."""
    _check(converter.init_runtime())
    while wants_simulation():
        sample, request = load_arrays("sample.npz"), json.loads(Path("request.json").read_text())
        infer = functools.partial(converter.inference, sample, data_format=["nchw"] * len(sample))
        outputs = layers.analyse(converter, infer, **request["analyse"]) if "analyse" in request else infer()
        np.savez("simulated.npz", *outputs)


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

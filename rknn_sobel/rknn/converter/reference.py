"""An ONNX model at full precision, run in the toolkit's interpreter, which has ONNX Runtime."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from rknn_sobel.rknn.converter.job import Job, Sample, save_model, scratch_folder
from rknn_sobel.rknn.converter.toolkit import ConverterError, Toolkit
from rknn_sobel.rknn.converter.worker.arrays import load_arrays
from rknn_sobel.spec import Op


@dataclass(frozen=True)
class Summary:
    """Of a tensor: see ``worker.arrays.summary``."""

    shape: Sequence[int]
    is_float: bool
    low: float
    high: float
    some: Sequence[float]

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


@dataclass(frozen=True)
class Reference:
    """``values`` has the watched tensors, or is empty with a ``failure``. ``tensors`` is in running order."""

    values: dict[str, np.ndarray]
    tensors: dict[str, Summary]
    failure: str


def run_reference(
    toolkit: Toolkit,
    model: onnx.ModelProto,
    stand_ins: Iterable[onnx.NodeProto],
    ops: Iterable[Op],
    sample: Sample,
    watch: Sequence[str],
) -> Reference:
    """``stand_ins`` are ``cst`` nodes of ``ops``. Each computes the node of its name, unless ONNX Runtime can."""
    with scratch_folder() as folder:
        job = Job(folder, "")
        save_model(model, job.onnx_file)
        for op in {op.name: op for op in ops}.values():
            job.add_op(op)
        graph = onnx.helper.make_graph(list(stand_ins), "stand_ins", [], [])
        (folder / "stand-ins.pb").write_bytes(graph.SerializeToString())
        np.savez(folder / "sample.npz", *sample)
        job.settings["watch"] = list(watch)
        try:
            job.run(toolkit)
        except ConverterError as error:
            return Reference({}, {}, error.cause)
        return _read(folder, watch)


def _read(folder: Path, watch: Sequence[str]) -> Reference:
    found = json.loads((folder / "reference.json").read_text())
    tensors = {name: Summary(**fields) for name, fields in found["tensors"].items()}
    if failure := " ".join(found["failure"].split())[:300].rstrip(". "):
        return Reference({}, tensors, failure)
    return Reference(dict(zip(watch, load_arrays(folder / "reference.npz"), strict=True)), tensors, "")

"""Writing a job for the toolkit's process into a folder, and reading its results."""

from __future__ import annotations

import contextlib
import inspect
import json
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import ModelNode, TensorType
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn.converter.toolkit import Layer, Toolkit
from rknn_sobel.spec import Op, vectors
from rknn_sobel.support.cache import log_path

Sample = Sequence[np.ndarray]


class Job:
    """One conversion. ``worker/run_job.py`` reads what this writes."""

    def __init__(self, folder: Path, prepared: Prepared, platform: str) -> None:
        self.folder, self.prepared = folder, prepared
        self.rknn_file, self.log = folder / "model.rknn", log_path("convert")
        self.settings: dict[str, Any] = {"config": {"target_platform": platform}, "ops": []}
        (folder / "model.onnx").write_bytes(prepared.proto.SerializeToString())
        for op in {node.op.name: node.op for node in prepared.nodes}.values():
            self._add_op(op, [node for node in prepared.nodes if node.op is op])

    def _add_op(self, op: Op, nodes: list[ModelNode]) -> None:
        """The spec runs under NumPy 1.26 there, so it first has to reproduce what it gives here."""
        checks: list[dict[str, object]] = []
        for node in {repr(node.attrs): node for node in nodes}.values():
            file = f"vectors-{op.name}-{len(checks)}.npz"
            (self.folder / file).write_bytes(vectors.make(op, node.attrs, node.input_shapes))
            checks.append({"file": file, "attrs": node.attrs})
        self.settings["ops"].append({"name": op.name, "checks": checks, **_origin(op)})

    @property
    def outputs(self) -> list[tuple[str, TensorType]]:
        return [(value.name, self.prepared.types[value.name]) for value in self.prepared.proto.graph.output]

    def converted(self, sample: Sample) -> list[np.ndarray]:
        """A sample for the ONNX model, as the converted one takes it."""
        return [each.convert(array) for each, array in zip(self.prepared.inputs, sample, strict=True)]

    def calibrate(self, samples: Iterable[Sample], unquantised: dict[str, list[str]]) -> None:
        """Quantise to int8. ``unquantised`` names the nodes that stay float16; see ``worker/hybrid.py``."""
        lines = []
        for number, sample in enumerate(samples):
            files = [f"calibration-{number}-{position}.npy" for position in range(len(sample))]
            for file, array in zip(files, self.converted(sample), strict=True):
                np.save(self.folder / file, array)
            lines.append(" ".join(files) + "\n")
        (self.folder / "dataset.txt").write_text("".join(lines))
        self.settings["unquantised"] = unquantised

    def add_reference(self, normalised: Sample, watch: list[str]) -> None:
        """Also run the user's model at full precision, and keep the tensors in ``watch``."""
        np.savez(self.folder / "reference-sample.npz", *normalised)
        (self.folder / "reference.onnx").write_bytes(self.prepared.reference.SerializeToString())
        stand_ins = helper.make_graph(self.prepared.stand_ins, "stand_ins", [], [])
        (self.folder / "stand-ins.pb").write_bytes(stand_ins.SerializeToString())
        self.settings["watch"] = watch

    def run(self, toolkit: Toolkit) -> list[Layer]:
        (self.folder / "job.json").write_text(json.dumps(self.settings))
        return toolkit.run(self.folder, self.log)

    def arrays(self, name: str) -> list[np.ndarray]:
        """What the job saved as "simulated" or "reference". Empty if it saved none."""
        if not (path := self.folder / f"{name}.npz").exists():
            return []
        with np.load(path, allow_pickle=False) as saved:
            return [saved[f"arr_{position}"] for position in range(len(saved.files))]


@contextlib.contextmanager
def new_job(prepared: Prepared, platform: str) -> Iterator[Job]:
    with tempfile.TemporaryDirectory(prefix="rknn-sobel-", ignore_cleanup_errors=True) as folder:
        yield Job(Path(folder), prepared, platform)


def _origin(op: Op) -> dict[str, str]:
    """How the other interpreter loads the spec: as a file, or as a module of the one package that has it."""
    module = getattr(inspect.unwrap(op.function), "__globals__", {})
    if not any(value is op for value in module.values()) or not op.source_file.is_file():
        raise InputError(
            f"{op.location}: {op.name} cannot be loaded in the converter's interpreter. "
            "Define it at the top level of a .py file."
        )
    if not module.get("__package__") or module["__name__"] == "__main__":
        return {"file": str(op.source_file.absolute())}
    package = sys.modules[module["__name__"].partition(".")[0]]
    return {"module": module["__name__"], "package": next(iter(package.__path__))}

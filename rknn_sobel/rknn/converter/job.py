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
from rknn_sobel.onnx_io import ModelNode
from rknn_sobel.onnx_io.rewrite import Prepared
from rknn_sobel.rknn.converter.toolkit import Layer, Toolkit
from rknn_sobel.spec import Op, vectors
from rknn_sobel.support.cache import log_path

Sample = Sequence[np.ndarray]


class Job:
    """One conversion. ``inside/work.py`` reads what this writes."""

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

    def calibrate(self, samples: Iterable[Sample], unquantised: dict[str, list[str]]) -> None:
        """Quantise to int8. ``unquantised`` names the nodes that stay float16; see ``inside/hybrid.py``."""
        lines = []
        for number, sample in enumerate(samples):
            files = [f"calibration-{number}-{position}.npy" for position in range(len(sample))]
            for file, end, array in zip(files, self.prepared.inputs, sample, strict=True):
                np.save(self.folder / file, end.convert(array))
            lines.append(" ".join(files) + "\n")
        (self.folder / "dataset.txt").write_text("".join(lines))
        self.settings["unquantised"] = unquantised

    def simulate(self, sample: Sample, normalised: Sample, watch: list[str]) -> None:
        """Run the simulator on ``sample``, and the user's model on ``normalised``, keeping ``watch``."""
        ends = self.prepared.inputs
        np.savez(self.folder / "sample.npz", *(end.convert(a) for end, a in zip(ends, sample, strict=True)))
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

"""Writing a job for the toolkit's process into a folder, and reading its results."""

from __future__ import annotations

import contextlib
import inspect
import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import EncodeError

from rknn_sobel.errors import InputError
from rknn_sobel.model import ModelNode, TensorType
from rknn_sobel.model.inputs import ModelInput
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn.converter import tensor_table
from rknn_sobel.rknn.converter.toolkit import ConverterError, Layer, Toolkit
from rknn_sobel.rknn.converter.worker.arrays import load_arrays
from rknn_sobel.spec import Op, vectors

Sample = Sequence[np.ndarray]


#: What the converter's first step of quantising leaves. With these, the second needs no calibration.
_STEP_ONE_FILES = ("model.model", "model.data", "model.quantization.cfg")
_DATASET = "dataset.txt"


class Job:
    """One conversion. ``worker/run_job.py`` reads what this writes."""

    def __init__(
        self,
        folder: Path,
        platform: str,
        inputs: Sequence[ModelInput] = (),
        outputs: Sequence[tuple[str, TensorType]] = (),
    ) -> None:
        self.folder, self.inputs, self.outputs = folder, list(inputs), list(outputs)
        self.onnx_file, self.rknn_file, self.log = (
            folder / f"model.{end}" for end in ("onnx", "rknn", "log")
        )
        #: The arguments of the converter's ``config``.
        self.config: dict[str, Any] = {"target_platform": platform}
        self.settings: dict[str, Any] = {"ops": []}
        self.notes: list[str] = []

    def add_op(self, op: Op, nodes: Sequence[ModelNode] = ()) -> None:
        """The spec runs under NumPy 1.26 there, so it first has to reproduce what it gives here."""
        checks: list[dict[str, object]] = []
        for node in {repr(node.attrs): node for node in nodes}.values():
            file = f"vectors-{op.name}-{len(checks)}.npz"
            (self.folder / file).write_bytes(vectors.make(op, node.attrs, node.input_shapes))
            checks.append({"file": file, "attrs": node.attrs})
        self.settings["ops"].append({"name": op.name, "checks": checks, **_origin(op)})

    def converted(self, sample: Sample) -> list[np.ndarray]:
        """A sample for the ONNX model, as the converted one takes it."""
        return [each.convert(array) for each, array in zip(self.inputs, sample, strict=True)]

    def calibrate(self, samples: Iterable[Sample], unquantised: dict[str, list[str]]) -> None:
        """Quantise to int8. ``unquantised`` names the nodes that stay float16; see ``worker/hybrid.py``."""
        self.quantize(write_dataset(self.folder, map(self.converted, samples)), unquantised)

    def quantize(self, dataset: Path, unquantised: dict[str, list[str]]) -> None:
        """``calibrate``, on what ``write_dataset`` wrote."""
        self.settings |= {"dataset": str(dataset), "unquantised": unquantised}

    @property
    def quantization_files(self) -> list[Path]:
        """What ``requantize`` needs, after a run: what calibrating found, or else the calibration itself."""
        if "dataset" not in self.settings:
            return []
        found = [self.folder / name for name in _STEP_ONE_FILES]
        return found if found[0].exists() else list(Path(self.settings["dataset"]).parent.iterdir())

    def requantize(self, source: Path, float16: Sequence[str] = ()) -> None:
        """Start from the ``quantization_files`` in ``source``, and keep these tensors in float16 too."""
        if (source / _DATASET).exists():
            self.quantize(source.absolute() / _DATASET, {})
            return
        for name in _STEP_ONE_FILES:
            shutil.copyfile(source / name, self.folder / name)
        self.settings |= {"calibrated": True, "float16": list(float16)}

    def run(self, toolkit: Toolkit) -> list[Layer]:
        """Convert. Each of the converter's own rules that fails is switched off, for another try."""
        while True:
            (self.folder / "job.json").write_text(json.dumps({**self.settings, "config": self.config}))
            try:
                layers = toolkit.run(self.folder, self.log)
                if toolkit.version == tensor_table.FAULTY_VERSION and self.rknn_file.exists():
                    tensor_table.repair(self.rknn_file)
                return layers
            except ConverterError as error:
                disabled = self.config.get("disable_rules", [])
                if not error.rule or error.rule in disabled:
                    raise
                error.log.unlink(missing_ok=True)
                self.config["disable_rules"] = [*disabled, error.rule]
                self.notes.append(f"the converter failed in its own rule {error.rule}, which is now off.")

    def simulate(self, toolkit: Toolkit, converted: Sample, **request: object) -> list[np.ndarray]:
        """The outputs of a job that ran with ``settings["simulate"]``. The worker explains ``request``."""
        np.savez(self.folder / "sample.npz", *converted)
        (self.folder / "request.json").write_text(json.dumps(request))
        toolkit.simulate(self.folder, self.log)
        return load_arrays(self.folder / "simulated.npz")


def job_for(folder: Path, prepared: Prepared, platform: str) -> Job:
    outputs = [(value.name, prepared.types[value.name]) for value in prepared.proto.graph.output]
    job = Job(folder, platform, prepared.inputs, outputs)
    save_model(prepared.proto, job.onnx_file)
    for op in {node.op.name: node.op for node in prepared.nodes}.values():
        job.add_op(op, [node for node in prepared.nodes if node.op is op])
    return job


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="rknn-sobel-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def new_job(prepared: Prepared, platform: str) -> Iterator[Job]:
    with scratch_folder() as folder:
        yield job_for(folder, prepared, platform)


def save_model(proto: onnx.ModelProto, path: Path) -> None:
    try:
        path.write_bytes(proto.SerializeToString())
    except (EncodeError, ValueError):
        raise InputError(
            "the model is over the limit of 2 GiB. Cut it with --inputs and --outputs."
        ) from None


def write_dataset(folder: Path, samples: Iterable[Sample]) -> Path:
    """The converter's list of calibration samples. Their files lie beside it."""
    lines = []
    for number, sample in enumerate(samples):
        files = [f"calibration-{number}-{position}.npy" for position in range(len(sample))]
        for file, array in zip(files, sample, strict=True):
            np.save(folder / file, array)
        lines.append(" ".join(files) + "\n")
    if not lines:
        raise InputError("the calibration has no samples. Give it some typical inputs.")
    (folder / _DATASET).write_text("".join(lines))
    return folder / _DATASET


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

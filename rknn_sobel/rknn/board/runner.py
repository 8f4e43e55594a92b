"""Running a model with its plugins."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn import standin
from rknn_sobel.rknn.abi import DTYPES
from rknn_sobel.rknn.board.binaries import check_plugin, inspect_runtime
from rknn_sobel.rknn.board.counter import Counts, read_counts
from rknn_sobel.rknn.board.host import Host, parse_dims
from rknn_sobel.rknn.board.mock_layers import MockLayers
from rknn_sobel.rknn.board.model_file import ModelInfo
from rknn_sobel.rknn.loaded_model import LoadedModel
from rknn_sobel.rknn.manifest import Manifest
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.rknn.plugin import LEFT_TO_CPU
from rknn_sobel.spec import Shape, format_shape
from rknn_sobel.spec.layout import FROM_PLANAR
from rknn_sobel.support.files import StrPath

NPU_WARNING = (
    "the model has NPU layers, which the mock NPU does not compute, so the output values are not true. "
    "Run it on a board for those."
)


@dataclass(frozen=True)
class BoardResult:
    outputs: list[np.ndarray]
    """float32, in the ONNX model's shapes."""
    description: str
    """Which runtime ran, and where."""
    warnings: list[str]
    log: str = ""
    """What the runtime and the plugins printed."""


class Board(LoadedModel):
    """A model, loaded with its plugins, in a process of its own. ``run`` gives float32 arrays.

    ``runtime`` is a librknnrt.so or the stand-in. ``environment`` replaces this process's variables.
    ``input_shapes`` picks one size of a model that has several. ``counts`` makes ``count`` work.
    """

    def __init__(
        self,
        model: StrPath | bytes,
        runtime: StrPath,
        plugins: Iterable[StrPath] = (),
        environment: Mapping[str, str] | None = None,
        input_shapes: Sequence[Shape] = (),
        counts: bool = False,
    ) -> None:
        self.runtime = inspect_runtime(runtime)
        paths = [check_plugin(plugin, self.runtime) for plugin in plugins]
        sizes = [word for shape in input_shapes for word in ("--shape", format_shape(shape))]
        with contextlib.ExitStack() as cleanup:
            self._host = cleanup.enter_context(
                Host(model, self.runtime, [*sizes, *paths], environment, counts)
            )
            facts = self._host.read_until("ready")
            self.op_types = [rest for kind, rest in facts if kind == "op"]
            self.warnings = _match_ops(self._host.model, self.op_types)
            cleanup.pop_all()
        self.npu_jobs = 0  # that the last run gave the mock
        self.description = f"{self.runtime} ({self.runtime.arch}) {self._host.machine}"
        self.inputs = [_parse_tensor(rest) for kind, rest in facts if kind == "input"]
        self._dtypes = [DTYPES.get(int(rest.split()[1])) for kind, rest in facts if kind == "input"]
        self.outputs = [_parse_tensor(rest) for kind, rest in facts if kind == "output"]

    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if self._host.has_stopped:
            raise RunError(f"{self.runtime} has stopped. Open the model again.")
        for index, (tensor, array) in enumerate(zip(self.inputs, arrays, strict=True)):
            self._feed(index, tensor, array)
        self._host.start_run()
        _, npu_jobs = self._host.read_until("done")[-1]
        self.npu_jobs = int(npu_jobs)
        if self.npu_jobs:
            self._warn(NPU_WARNING)
        for line in self._host.new_log_lines():
            if LEFT_TO_CPU in line:
                self._warn(line)
        return [
            tensor.from_runtime(np.fromfile(self._host.folder / f"output{index}.bin", np.float32))
            for index, tensor in enumerate(self.outputs)
        ]

    def convert_edges(self, described: Manifest) -> None:
        """From now on, convert the inputs and outputs of this bundle's model as ``Session`` does."""
        for side, tensors in (("input", described.inputs), ("output", described.outputs)):
            for index, tensor in enumerate(tensors):
                if described.converts_edges and tensor.pass_through:
                    self._host.write(
                        f"{side}{index}.edge", np.array(tensor.mean + tensor.std, np.float32).data
                    )

    def count(self, *arrays: np.ndarray) -> Counts:
        """The instructions of a second run: the first also allocates."""
        self.run(*arrays)
        self.run(*arrays)
        return read_counts(self._host.folder, len(self.op_types))

    @property
    def npu_layers(self) -> MockLayers:
        if not self._host.machine.mock_npu:
            raise InputError(f"{self.description} has no mock NPU to feed.")
        return MockLayers(self._host.folder / "layers")

    def close(self) -> str:
        """Destroy the context, which calls the plugins' ``destroy``, and return the log."""
        with self._host:
            return "" if self._host.has_stopped else self._host.finish()

    def __exit__(self, error_type: type[BaseException] | None = None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._host.close()

    def _feed(self, index: int, tensor: ModelTensor, array: np.ndarray) -> None:
        if (dtype := self._dtypes[index]) in (np.dtype(np.int64), np.dtype(np.bool_)):
            arranged = array.transpose(FROM_PLANAR) if tensor.channels_last else array
            values = np.ascontiguousarray(arranged, dtype)
        else:
            values = tensor.to_runtime(array).astype(np.float32, copy=False)
        self._host.write(f"input{index}.bin", values.data)
        if tensor.damages(array):
            self._warn(
                f"the model's input '{tensor.name}' is float16, which cannot hold all of the data: integers "
                "are exact up to 2048, and nothing exceeds 65504. Scale it, or declare it int64."
            )

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _match_ops(model: ModelInfo, served: Sequence[str]) -> list[str]:
    """Refuse a custom op with no plugin, and give a warning for each plugin with no node."""
    if missing := [op_type for op_type in model.op_types if op_type not in served]:
        raise InputError(
            f"the model has {', '.join(missing)}, and no plugin serves it. Name its spec with --op."
        )
    return [
        f"the model has no {op_type}, so that plugin did not run. Name its op to rknn-sobel convert."
        for op_type in served
        if model.platform and op_type.startswith("cst") and op_type not in model.op_types
    ]


def _parse_tensor(fact: str) -> ModelTensor:
    runtime_format, tensor_type, dims, name = fact.split(" ", 3)
    return ModelTensor.reported(name, parse_dims(dims), int(runtime_format), int(tensor_type))


def run_model(
    model: StrPath | bytes,
    runtime: StrPath,
    plugins: Iterable[StrPath],
    arrays: Sequence[np.ndarray] | None,
    environment: Mapping[str, str] | None = None,
) -> BoardResult:
    """Run a model once: directly where the runtime is for this CPU, else under qemu. None feeds zeros."""
    with Board(model, runtime, plugins, environment) as board:
        if arrays is None:
            arrays = [np.zeros(shape, np.float32) for shape in board.input_shapes]
        outputs = board.run(*arrays)
        return BoardResult(outputs, board.description, board.warnings, board.close())


def run_host(
    model: StrPath | bytes,
    plugins: Iterable[StrPath],
    arrays: Sequence[np.ndarray],
    arch: str = "host",
    environment: Mapping[str, str] | None = None,
) -> BoardResult:
    """Run a stand-in model in a plain C program whose environment is empty, or just ``environment``."""
    return run_model(model, standin.library(arch), plugins, arrays, environment=environment or {})

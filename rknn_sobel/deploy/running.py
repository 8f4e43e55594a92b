"""A bundle on this machine: in the converter's simulator, or in Rockchip's runtime."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rknn_sobel import api
from rknn_sobel.errors import InputError, SpecError
from rknn_sobel.rknn import board, manifest
from rknn_sobel.rknn.abi import FORMAT_UNDEFINED
from rknn_sobel.rknn.manifest import Plugin, Tensor
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.rknn.plugin import build_plugin, check_backends
from rknn_sobel.spec import Op, format_shape, wire
from rknn_sobel.spec.layout import FROM_PLANAR, TO_PLANAR
from rknn_sobel.support.files import StrPath

ONNX_FILE, QUANTIZATION_FOLDER = "model.onnx", "simulator"


class LoadedBundle(contextlib.ExitStack):
    """Takes and gives arrays as the ONNX model does. ``ops`` replace the bundle's copies of their specs."""

    def __init__(self, folder: StrPath, ops: Sequence[Op] = ()) -> None:
        super().__init__()
        self.folder, self.manifest = Path(folder), manifest.read(folder)
        self.description, self.warnings = "", list[str]()
        self._ops = {op.op_type: op for op in ops}
        if unknown := self._ops.keys() - {plugin.op_type for plugin in self.manifest.plugins}:
            raise InputError(f"{folder}: has no {min(unknown)} node. Leave that --op out.")

    def run(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """The arrays' shapes choose among a model's sizes."""
        tensors = self.manifest.inputs
        if len(arrays) != len(tensors):
            names = ", ".join(tensor.name for tensor in tensors)
            raise InputError(f"the model takes {len(tensors)} input(s) ({names}), but got {len(arrays)}.")
        size, fitted = self._fit(arrays)
        results = self._run(size, [_as_converted(*pair, size) for pair in zip(tensors, fitted, strict=True)])
        return [
            _as_declared(tensor, result, size)
            for tensor, result in zip(self.manifest.outputs, results, strict=True)
        ]

    def _run(self, size: int, arrays: list[np.ndarray]) -> list[np.ndarray]:
        raise NotImplementedError

    def _fit(self, arrays: Sequence[np.ndarray]) -> tuple[int, list[np.ndarray]]:
        for size in range(self.manifest.size_count):
            tensors = [ModelTensor(t.name, t.shapes[size], FORMAT_UNDEFINED) for t in self.manifest.inputs]
            try:
                return size, [
                    tensor.fit(np.asarray(array)) for tensor, array in zip(tensors, arrays, strict=True)
                ]
            except InputError:
                if self.manifest.size_count == 1:
                    raise
        sizes = zip(*(tensor.shapes for tensor in self.manifest.inputs), strict=True)
        have = " or ".join(", ".join(map(format_shape, shapes)) for shapes in sizes)
        got = ", ".join(format_shape(array.shape) for array in arrays)
        raise InputError(
            f"the model takes {have}, but the data is {got}. Resize it, or deploy that size too."
        )

    def _spec_of(self, plugin: Plugin) -> Op:
        if plugin.op_type in self._ops:
            return self._ops[plugin.op_type]
        file, is_copied, _ = plugin.spec.rpartition(":")
        if is_copied:
            manifest.check_files(self.folder, self.manifest, [file])
        try:
            return api.load_op(str(self.folder / plugin.spec) if is_copied else plugin.spec)
        except SpecError as error:
            raise SpecError(f"{error} Name the spec of {plugin.op_type} with --op.") from None


class InSimulator(LoadedBundle):
    """The simulator cannot load a ``.rknn`` file, so the bundle's ``model.onnx`` is converted as it was."""

    def __init__(self, folder: StrPath, ops: Sequence[Op] = (), toolkit: object = None) -> None:
        from rknn_sobel.rknn.converter.job import Job, scratch_folder
        from rknn_sobel.rknn.converter.toolkit import Toolkit

        super().__init__(folder, ops)
        quantization = [name for name in self.manifest.files if name.startswith(f"{QUANTIZATION_FOLDER}/")]
        manifest.check_files(folder, self.manifest, [ONNX_FILE, *quantization])
        with contextlib.ExitStack() as cleanup:
            self._job = Job(cleanup.enter_context(scratch_folder()), self.manifest.platform)
            self._job.config |= self.manifest.converter
            self._job.settings["simulate"] = True
            for plugin in self.manifest.plugins:
                self._job.add_op(self._spec_of(plugin))
            if self.manifest.quantized:
                self._job.requantize(self.folder / QUANTIZATION_FOLDER)
            shutil.copyfile(self.folder / ONNX_FILE, self._job.onnx_file)
            self._toolkit = toolkit if isinstance(toolkit, Toolkit) else cleanup.enter_context(Toolkit())
            cleanup.callback(self._toolkit.end_simulation)
            self._job.run(self._toolkit)
            self.push(cleanup.pop_all())
        self.description = f"the simulator of {self._toolkit}"

    def _run(self, size: int, arrays: list[np.ndarray]) -> list[np.ndarray]:
        return self._job.simulate(self._toolkit, arrays)


class InRuntime(LoadedBundle):
    """A plugin is built again if the runtime is for another CPU, or ``backends`` or ``ops`` name it."""

    def __init__(
        self,
        folder: StrPath,
        runtime: StrPath,
        ops: Sequence[Op] = (),
        backends: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(folder, ops)
        manifest.check_files(folder, self.manifest, self.manifest.board_files)
        self._runtime, self._model = board.inspect_runtime(runtime), self.folder / manifest.MODEL_FILE
        if self._runtime.is_standin:
            raise InputError(f"{runtime}: is the stand-in, which runs no .rknn file. Use --simulate.")
        check_backends(backends or {}, [each.op_type.removeprefix("cst") for each in self.manifest.plugins])
        self._plugins = [self._plugin(plugin, backends or {}) for plugin in self.manifest.plugins]
        self._boards: dict[int, board.Board] = {}
        self.description = self._board(0).description

    def _plugin(self, plugin: Plugin, backends: Mapping[str, str]) -> Path:
        backend = backends.get(plugin.op_type.removeprefix("cst")) or backends.get("") or plugin.backend
        if (backend, self._runtime.arch) == (
            plugin.backend,
            self.manifest.arch,
        ) and plugin.op_type not in self._ops:
            return self.folder / plugin.file
        op = self._spec_of(plugin)
        self.warnings.append(
            f"{op.op_type} ran as a new {backend} plugin for {self._runtime.arch}, not the bundle's."
        )
        nodes = board.list_nodes(self._model, self._runtime.path, op, op.coerce_attrs(None))
        return build_plugin(op, backend, self._runtime.arch, None, nodes)

    def _board(self, size: int) -> board.Board:
        if size not in self._boards:
            shapes = [t.rknn_shapes[size] for t in self.manifest.inputs if self.manifest.size_count > 1]
            loaded = board.Board(self._model, self._runtime.path, self._plugins, input_shapes=shapes)
            self._boards[size] = self.enter_context(loaded)
        return self._boards[size]

    def _run(self, size: int, arrays: list[np.ndarray]) -> list[np.ndarray]:
        results = self._board(size).run(*arrays)
        told = [
            each.replace("on a board", "with --simulate, or on a board,")
            for each in self._board(size).warnings
        ]
        self.warnings += [each for each in told if each not in self.warnings]
        return results


def _as_converted(tensor: Tensor, array: np.ndarray, size: int) -> np.ndarray:
    """As ``model.onnx`` declares the input: 4-D is NCHW there."""
    buffer, shape = tensor.to_buffer(array), tensor.rknn_shapes[size]
    if tensor.buffer_format != "NHWC":
        return buffer.reshape(shape)
    return np.ascontiguousarray(buffer.reshape([shape[axis] for axis in FROM_PLANAR]).transpose(TO_PLANAR))


def _as_declared(tensor: Tensor, result: np.ndarray, size: int) -> np.ndarray:
    values, dtype = tensor.from_buffer(result, size), np.dtype(tensor.dtype)
    return wire.from_float32(values, dtype) if values.dtype == np.float32 else values.astype(dtype)

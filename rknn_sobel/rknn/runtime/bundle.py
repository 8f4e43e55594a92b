"""A bundle, checked and loaded into this process. ``csrc/bundle`` does the same for C."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn import elf, manifest
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.rknn.runtime.context import Size
from rknn_sobel.rknn.runtime.edges import Edges
from rknn_sobel.rknn.runtime.ffi import Runtime
from rknn_sobel.rknn.runtime.registration import Entry, load_plugin
from rknn_sobel.spec import wire
from rknn_sobel.support.files import read_bytes


class Folder:
    """Raises unless the model and the plugins are those of the manifest, and are for this machine."""

    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, manifest.read(path)
        if self.manifest.arch != (ours := elf.own_arch() or self.manifest.arch):
            raise InputError(
                f"{path}: is built for {self.manifest.arch}, but this is {ours}. Load it on the board, or "
                f"under qemu with: rknn-sobel run --model {path}"
            )
        manifest.check_files(path, self.manifest, self.manifest.board_files)
        for found in sorted(path.glob("plugins/[!.]*.so")):
            if found.relative_to(path).as_posix() not in self.manifest.board_files:
                raise InputError(f"{found}: is not part of this bundle. Remove it.")
        self._edges: Edges | None = None
        if self.manifest.converts_edges and (path / manifest.EDGES_FILE).exists():  # it only saves time
            manifest.check_files(path, self.manifest, [manifest.EDGES_FILE])
            self._edges = Edges(path / manifest.EDGES_FILE)

    def model(self) -> bytes:
        return read_bytes(self.path / manifest.MODEL_FILE, "Copy the whole bundle again.")

    def entries(self, runtime: Runtime) -> list[Entry]:
        entries = []
        for plugin in self.manifest.plugins:
            path = self.path / plugin.file
            entries.append(entry := load_plugin(path, plugin.backend, runtime))
            if entry.op_type != plugin.op_type:
                raise InputError(
                    f"{path}: is not the plugin of {plugin.op_type}. Run rknn-sobel deploy again."
                )
        return entries

    def sizes(self, reported: Sequence[Size]) -> list[Size]:
        """The runtime's sizes in the manifest's order, with the ONNX model's names, shapes and dtypes."""
        return [self._size(number, reported) for number in range(self.manifest.size_count)]

    def _size(self, number: int, reported: Sequence[Size]) -> Size:
        inputs, outputs = self.manifest.inputs, self.manifest.outputs
        wanted = [tensor.rknn_shapes[number] or (1,) for tensor in inputs]
        fitting = [
            size for size in reported if len(reported) == 1 or [t.shape for t in size.inputs] == wanted
        ]
        counts = [math.prod(tensor.shapes[number]) for tensor in (*inputs, *outputs)]
        if not fitting or counts != [math.prod(t.shape) for t in (*fitting[0].inputs, *fitting[0].outputs)]:
            raise InputError(
                f"{self.path}: its manifest does not describe its model. Run rknn-sobel deploy again."
            )
        size = fitting[0]

        def described(entry: manifest.Tensor, known: ModelTensor, forms: Any = None) -> ModelTensor:
            edges = self._edges if entry.pass_through else None
            form = (entry.name, entry.shapes[number], known.runtime_format, known.is_float16)
            return _OnnxTensor(*form, entry=entry, size=number, edges=edges, forms=forms)

        def read_as(entry: manifest.Tensor, held: np.dtype | None, usual: np.dtype) -> np.dtype:
            """float32 holds integers only up to 2**24."""
            is_raw = held in (np.int32, np.int64) or (
                held == np.float16 and self._edges and entry.pass_through
            )
            return held if held is not None and is_raw else usual

        return dataclasses.replace(
            size,
            inputs=list(map(described, inputs, size.inputs, size.forms)),
            outputs=list(map(described, outputs, size.outputs)),
            read_as=list(map(read_as, outputs, size.held_as, size.read_as)),
        )


@dataclass(frozen=True, kw_only=True)
class _OnnxTensor(ModelTensor):
    """A tensor as the ONNX model has it. ``entry`` says how the runtime's buffer differs."""

    entry: manifest.Tensor
    size: int
    edges: Edges | None
    forms: tuple[Any, Any] | None

    def to_runtime(self, array: np.ndarray) -> np.ndarray:
        fitted, entry = self.fit(array), self.entry
        if self.edges and self.forms and (packed := self.edges.pack(entry, self.forms, fitted)) is not None:
            return packed
        if fitted.dtype == np.uint8 and entry.buffer_dtype == "float32":  # the runtime converts these itself
            entry = dataclasses.replace(entry, buffer_dtype="uint8")
        with np.errstate(all="ignore"):
            may_change = entry.buffer_dtype != "float32" and not np.can_cast(fitted.dtype, entry.buffer_dtype)
            if may_change and (fitted.astype(entry.buffer_dtype) != fitted).any():
                raise InputError(
                    f"the model's input '{self.name}' is {entry.dtype}, which cannot hold all of the data. "
                    "Round it, or scale it."
                )
            return entry.to_buffer(fitted)

    def from_runtime(self, values: np.ndarray) -> np.ndarray:
        if self.edges and values.dtype == np.float16:
            values = self.edges.unpack(values)
        array, dtype = self.entry.from_buffer(values, self.size), np.dtype(self.entry.dtype)
        return (
            wire.from_float32(array, dtype)
            if array.dtype.kind == "f" != dtype.kind
            else array.astype(dtype, copy=False)
        )

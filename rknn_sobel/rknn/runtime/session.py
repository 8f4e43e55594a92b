"""``rs.Session``: a model in librknnrt, Rockchip's or the stand-in."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError, RunError, ToolMissingError
from rknn_sobel.rknn import standin
from rknn_sobel.rknn.loaded_model import LoadedModel
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.rknn.runtime.ffi import Runtime, abi, ffi, fixed_text, load_runtime, text_of
from rknn_sobel.rknn.runtime.registration import Registration
from rknn_sobel.rknn.standin.model import MAGIC, Node, read_nodes
from rknn_sobel.support.files import StrPath, read_bytes

_RKNN_MAGICS = (b"RKNN", b"CYPTRKNN")  # the second is an encrypted model


class Session(LoadedModel):
    """``rknn_init`` to ``rknn_destroy``, as a context manager. ``run`` gives new float32 arrays.

    ``model`` is bytes or a path: a ``.rknn`` file for Rockchip's runtime; a stand-in model, or an ONNX
    model made only of custom nodes, for the stand-in. ``runtime`` is the path of ``librknnrt.so``. Without
    it ``RKNN_SOBEL_RUNTIME`` is used; without that, the board's own for a ``.rknn`` model, and the stand-in
    for any other. A stand-in model runs nowhere else, so the variable does not apply to one. ``device``
    picks the stand-in's OpenCL device, by its number or part of its name.
    """

    def __init__(
        self,
        model: bytes | StrPath,
        runtime: StrPath | None = None,
        device: int | str | None = None,
    ) -> None:
        path, data = _read(model)
        try:
            self.runtime = _choose_runtime(runtime, data)
            with _naming(path):
                data = _model_for(self.runtime, path, data)
        except ModuleNotFoundError as error:  # as on a board, which has only cffi and NumPy
            raise ToolMissingError(
                f"{path or 'the model'}: is not a .rknn model, and the stand-in runtime needs {error.name}. "
                f"Run rknn-sobel convert on a PC, or: pip install {error.name}"
            ) from None
        with _naming(path):
            handle = ffi.new("rknn_context *")
            self.runtime.call("rknn_init", handle, ffi.from_buffer(data), len(data), 0, ffi.NULL)
        self.registration = Registration()
        self._context, self._lock, self._busy = handle[0], threading.RLock(), False
        # The finalizer's arguments keep the callbacks and the model's bytes until the context is gone.
        self._destroy = weakref.finalize(self, _destroy, self.runtime, self._context, self.registration, data)
        if device is not None and self.runtime.is_standin:
            self.runtime.call("rknn_standin_choose_device", self._context, fixed_text(str(device), "device"))
        #: The model's nodes. Rockchip's runtime does not tell, so there this is empty.
        self.nodes: list[Node] = read_nodes(data) if self.runtime.is_standin else []

        counts = self._query(abi.RKNN_QUERY_IN_OUT_NUM, "rknn_input_output_num *")
        self.inputs = [self._query_tensor(abi.RKNN_QUERY_INPUT_ATTR, i) for i in range(counts.n_input)]
        self.outputs = [self._query_tensor(abi.RKNN_QUERY_OUTPUT_ATTR, i) for i in range(counts.n_output)]
        version = self._query(abi.RKNN_QUERY_SDK_VERSION, "rknn_sdk_version *")
        self.warnings = []
        self.description = (
            "the stand-in runtime"
            if self.runtime.is_standin
            else f"Rockchip's runtime {text_of(version.api_version).partition(' ')[0]} ({self.runtime.path})"
        )

    def __repr__(self) -> str:
        return f"<Session in {self.description}{'' if self._destroy.alive else ', closed'}>"

    @property
    def device_name(self) -> str:
        """The OpenCL device that the stand-in runs GPU ops on. Empty until one is registered."""
        name = ffi.new("char[]", abi.RKNN_MAX_NAME_LEN)
        if self.runtime.is_standin:
            with self.context() as context:
                self.runtime.call("rknn_standin_device_name", context, name, len(name))
        return text_of(name)

    @property
    def compute_seconds(self) -> float | None:
        """How long the last run spent in ``compute`` callbacks. Only the stand-in tells."""
        if not self.runtime.is_standin:
            return None
        seconds = ffi.new("double *")
        with self.context() as context:
            self.runtime.call("rknn_standin_compute_seconds", context, seconds)
        return seconds[0]

    @contextlib.contextmanager
    def context(self) -> Iterator[int]:
        """The ``rknn_context``, held for this thread, for calls of your own to the C API."""
        with self._lock:
            if not self._destroy.alive:
                raise RunError("this session is closed. Use it inside its `with` block.")
            if self._busy:
                raise RunError("a callback cannot use the session that is calling it.")
            self._busy = True
            try:
                yield self._context
            finally:
                self._busy = False

    def _run(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        inputs, outputs = ffi.new("rknn_input[]", len(arrays)), ffi.new("rknn_output[]", len(self.outputs))
        buffers = [tensor.to_runtime(array) for tensor, array in zip(self.inputs, arrays, strict=True)]
        results = [np.empty(math.prod(shape), np.float32) for shape in self.output_shapes]
        for slots, side in ((inputs, buffers), (outputs, results)):
            for index, (slot, array) in enumerate(zip(slots, side, strict=True)):
                slot.index, slot.buf, slot.size = index, ffi.from_buffer(array), array.nbytes
        for slot, array, tensor in zip(inputs, buffers, self.inputs, strict=True):
            slot.type = abi.RKNN_TENSOR_UINT8 if array.dtype == np.uint8 else abi.RKNN_TENSOR_FLOAT32
            slot.fmt = tensor.runtime_format
        for slot in outputs:
            slot.want_float = slot.is_prealloc = 1

        with self.context() as context:
            self.runtime.call("rknn_inputs_set", context, len(inputs), inputs)
            self.registration.guarded(self.runtime.call, "rknn_run", context, ffi.NULL)
            self.runtime.call("rknn_outputs_get", context, len(outputs), outputs, ffi.NULL)
            self.runtime.call("rknn_outputs_release", context, len(outputs), outputs)
        return [tensor.from_runtime(result) for tensor, result in zip(self.outputs, results, strict=True)]

    def close(self) -> None:
        """Destroy the context, and raise what a ``destroy`` callback raised. Closing again does nothing."""
        with self._lock:
            if self._destroy.alive:
                with self.context():
                    self._destroy()

    def _query(self, command: int, c_type: str, **fields: int) -> Any:
        answer = ffi.new(c_type, fields)
        self.runtime.call("rknn_query", self._context, command, answer, ffi.sizeof(answer[0]))
        return answer

    def _query_tensor(self, command: int, index: int) -> ModelTensor:
        attr = self._query(command, "rknn_tensor_attr *", index=index)
        return ModelTensor.reported(text_of(attr.name), list(attr.dims)[: attr.n_dims], attr.fmt, attr.type)


def _destroy(runtime: Runtime, context: int, registration: Registration, _data: bytes) -> None:
    registration.guarded(runtime.call, "rknn_destroy", context)


def _read(model: bytes | StrPath) -> tuple[Path | None, bytes]:
    if serialize := getattr(model, "SerializeToString", None):  # an onnx.ModelProto
        model = serialize()
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if path is None and not isinstance(model, bytes | bytearray | memoryview):
        raise InputError(f"a model is bytes or a path, not {model!r:.60}. For an op, use rs.one_node_model.")
    data = read_bytes(path, "Name a model file.") if path else bytes(model)  # type: ignore[arg-type]
    # rknn_init takes a size of 0 to mean that it was given a path.
    if not 0 < len(data) < 2**32:
        raise InputError(f"{path or 'the model'}: is empty, or over 4 GiB. Name a model file.")
    return path, data


@contextlib.contextmanager
def _naming(path: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if path is None or str(path) in str(error):
            raise
        raise InputError(f"{path}: {error}") from None


def _choose_runtime(path: StrPath | None, model: bytes) -> Runtime:
    if not path and not model.startswith(MAGIC):
        path = locate.find_runtime() if model.startswith(_RKNN_MAGICS) else locate.named_runtime()
    return load_runtime(Path(path or standin.library()).expanduser().absolute())


def _model_for(runtime: Runtime, path: Path | None, data: bytes) -> bytes:
    is_rknn = data.startswith(_RKNN_MAGICS)
    if is_rknn and runtime.is_standin:
        raise InputError(
            "the stand-in cannot run a .rknn model. Name Rockchip's librknnrt.so as the runtime."
        )
    if not is_rknn and not runtime.is_standin:
        raise InputError("Rockchip's runtime loads only .rknn models. Make one with: rknn-sobel convert")
    if is_rknn or data.startswith(MAGIC):
        return data
    from rknn_sobel.rknn.standin import from_onnx

    return from_onnx.convert(path or data)

"""``rs.Session``: a model in librknnrt, Rockchip's or the stand-in."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn.ffi import DTYPES, Runtime, abi, ffi, fixed_text, load_runtime, text_of
from rknn_sobel.rknn.registration import Registration
from rknn_sobel.rknn.standin_model import MAGIC, Node, read_nodes
from rknn_sobel.spec import Shape, format_shape, wire

RUNTIME_VARIABLE = "RKNN_SOBEL_RUNTIME"
_RKNN_MAGIC = b"RKNN"
# The real runtime converts these itself. It answers some others with a log line and success.
_INPUT_TYPES = {dtype: code for code, dtype in DTYPES.items() if dtype.name in ("uint8", "float32")}


class Session:
    """``rknn_init`` to ``rknn_destroy``, as a context manager.

    ``model`` is bytes or a path: a ``.rknn`` file for Rockchip's runtime; a stand-in model, or an ONNX
    model made only of custom nodes, for the stand-in. ``runtime`` is the path of ``librknnrt.so``. Without
    it ``RKNN_SOBEL_RUNTIME`` is used, and without that the stand-in. A stand-in model runs nowhere else,
    so the variable does not apply to one. ``device`` picks the stand-in's OpenCL device, by its number or
    part of its name.
    """

    def __init__(
        self,
        model: bytes | str | os.PathLike[str],
        runtime: str | os.PathLike[str] | None = None,
        device: int | str | None = None,
    ) -> None:
        path, data = _read(model)
        if not runtime and not data.startswith(MAGIC):
            runtime = os.environ.get(RUNTIME_VARIABLE)
        with _naming(path):
            if not runtime and data.startswith(_RKNN_MAGIC):
                raise _needs_real_runtime()
        self.runtime = _choose_runtime(runtime)
        with _naming(path):
            data = _model_for(self.runtime, path, data)
            handle = ffi.new("rknn_context *")
            self.runtime.call("rknn_init", handle, ffi.from_buffer(data), len(data), 0, ffi.NULL)
        self.registration = Registration()
        self._lock = threading.RLock()
        self._adopt(handle[0], data)
        if device is not None and self.runtime.is_standin:
            self.runtime.call("rknn_standin_choose_device", handle[0], fixed_text(str(device), "device"))
        #: The model's nodes. Rockchip's runtime does not tell, so there this is empty.
        self.nodes: list[Node] = read_nodes(data) if self.runtime.is_standin else []

        counts = self._query(abi.RKNN_QUERY_IN_OUT_NUM, "rknn_input_output_num *")
        self._inputs = [self._query_tensor(abi.RKNN_QUERY_INPUT_ATTR, i) for i in range(counts.n_input)]
        self._outputs = [self._query_tensor(abi.RKNN_QUERY_OUTPUT_ATTR, i) for i in range(counts.n_output)]
        version = self._query(abi.RKNN_QUERY_SDK_VERSION, "rknn_sdk_version *")
        #: Which runtime this is, in words.
        self.description = (
            "the stand-in runtime"
            if self.runtime.is_standin
            else f"Rockchip's runtime {text_of(version.api_version).partition(' ')[0]} ({self.runtime.path})"
        )

    def _adopt(self, context: int, data: bytes) -> None:
        self._context, self._data = context, data
        self._busy = False
        # The finalizer's arguments keep the callbacks and the model's bytes until the context is gone.
        self._destroy = weakref.finalize(self, _destroy, self.runtime, context, self.registration, data)

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Session in {self.description}{'' if self._destroy.alive else ', closed'}>"

    @property
    def input_shapes(self) -> list[Shape]:
        """The shapes that ``run`` takes: those of the ONNX model."""
        return [_model_shape(attr) for attr in self._inputs]

    @property
    def output_shapes(self) -> list[Shape]:
        return [_dims(attr) for attr in self._outputs]

    @property
    def device_name(self) -> str:
        """The OpenCL device that the stand-in runs GPU ops on. Empty until one is registered."""
        name = ffi.new("char[]", abi.RKNN_MAX_NAME_LEN)
        if self.runtime.is_standin:
            with self.context() as context:
                self.runtime.call("rknn_standin_device_name", context, name, len(name))
        return text_of(name)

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

    def run(self, *arrays: Any) -> list[np.ndarray]:
        """Run the model on an array for each input. The results are new float32 arrays."""
        if len(arrays) != len(self._inputs):
            raise InputError(f"the model takes {len(self._inputs)} input(s), not {len(arrays)}.")
        inputs, outputs = ffi.new("rknn_input[]", len(arrays)), ffi.new("rknn_output[]", len(self._outputs))
        buffers = [_arranged(array, attr) for array, attr in zip(arrays, self._inputs, strict=True)]
        results = [np.empty(shape, np.float32) for shape in self.output_shapes]
        for slots, side in ((inputs, buffers), (outputs, results)):
            for index, (slot, array) in enumerate(zip(slots, side, strict=True)):
                slot.index, slot.buf, slot.size = index, ffi.from_buffer(array), array.nbytes
        for slot, array, attr in zip(inputs, buffers, self._inputs, strict=True):
            slot.type, slot.fmt = _INPUT_TYPES[array.dtype], attr.fmt
        for slot in outputs:
            slot.want_float = slot.is_prealloc = 1

        with self.context() as context:
            self.runtime.call("rknn_inputs_set", context, len(inputs), inputs)
            self.registration.guarded(self.runtime.call, "rknn_run", context, ffi.NULL)
            self.runtime.call("rknn_outputs_get", context, len(outputs), outputs, ffi.NULL)
            self.runtime.call("rknn_outputs_release", context, len(outputs), outputs)
        return results

    def duplicate(self) -> Session:
        """``rknn_dup_context``: a second context with the ops that this one has now.

        The runtime gives both the same tensors for custom ops, so they take turns. Threads that must run
        at once need a ``Session`` each.
        """
        handle, twin = ffi.new("rknn_context *"), copy.copy(self)

        def duplicate(context: int) -> None:
            self.runtime.call("rknn_dup_context", ffi.new("rknn_context *", context), handle)
            twin._adopt(handle[0], self._data)

        with self.context() as context:
            self.registration.guarded(duplicate, context)  # it runs each init again
        return twin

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

    def _query_tensor(self, command: int, index: int) -> Any:
        return self._query(command, "rknn_tensor_attr *", index=index)


def _destroy(runtime: Runtime, context: int, registration: Registration, _data: bytes) -> None:
    registration.guarded(runtime.call, "rknn_destroy", context)


def _read(model: bytes | str | os.PathLike[str]) -> tuple[Path | None, bytes]:
    path = Path(model) if isinstance(model, str | os.PathLike) else None
    if path is None and not isinstance(model, bytes | bytearray | memoryview):
        raise InputError(f"a model is bytes or a path, not {model!r:.60}. For an op, use rs.one_node_model.")
    try:
        data = path.read_bytes() if path else bytes(model)  # type: ignore[arg-type]
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Name a model file.") from None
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


def _needs_real_runtime() -> InputError:
    return InputError(f"a .rknn model needs Rockchip's runtime. Set {RUNTIME_VARIABLE} to its librknnrt.so.")


def _choose_runtime(path: str | os.PathLike[str] | None) -> Runtime:
    if path:
        return load_runtime(Path(path).expanduser().absolute())
    from rknn_sobel.rknn import standin  # a board has no compiler, and needs none

    return load_runtime(standin.library())


def _model_for(runtime: Runtime, path: Path | None, data: bytes) -> bytes:
    is_rknn = data.startswith(_RKNN_MAGIC)
    if not runtime.is_standin:
        if data.startswith(MAGIC) or (path and path.suffix == ".onnx"):
            raise InputError("Rockchip's runtime loads only .rknn models. Make one with: rknn-sobel convert")
        return data
    if is_rknn:
        raise _needs_real_runtime()
    if data.startswith(MAGIC):
        return data
    from rknn_sobel.rknn import standin_onnx

    return standin_onnx.convert(path or data)


def _dims(attr: Any) -> Shape:
    return tuple(attr.dims[0 : attr.n_dims])


def _is_nhwc(attr: Any) -> bool:
    return attr.fmt == abi.RKNN_TENSOR_NHWC and attr.n_dims == 4


def _model_shape(attr: Any) -> Shape:
    dims = _dims(attr)
    return tuple(dims[axis] for axis in wire.TO_PLANAR) if _is_nhwc(attr) else dims


def _arranged(value: Any, attr: Any) -> np.ndarray:
    """The array as the runtime wants it. Rockchip's wants an NCHW model's input as NHWC."""
    array, name = np.atleast_1d(value), text_of(attr.name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"input {name!r} is {array.dtype}, but must hold real numbers.")
    if _is_nhwc(attr) and array.shape == _model_shape(attr):
        array = array.transpose(wire.FROM_PLANAR)
    elif array.shape != _dims(attr):
        shapes = format_shape(array.shape), format_shape(_model_shape(attr))
        raise InputError(f"input {name!r} has shape {shapes[0]}, but the model takes {shapes[1]}.")
    return np.ascontiguousarray(array if array.dtype in _INPUT_TYPES else wire.to_float32(array))

"""One ``rknn_context``: its tensors at each input size, and running it on ready buffers."""

from __future__ import annotations

import contextlib
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rknn_sobel.errors import Error, RunError
from rknn_sobel.rknn.abi import DTYPES, TENSOR_TYPES
from rknn_sobel.rknn.model_tensor import ModelTensor
from rknn_sobel.rknn.runtime.edges import Packed
from rknn_sobel.rknn.runtime.ffi import Runtime, abi, ffi, text_of
from rknn_sobel.rknn.runtime.registration import Registration

_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class Size:
    """A model's tensors at one of its input sizes."""

    inputs: list[ModelTensor]
    outputs: list[ModelTensor]
    #: The dtype in which the runtime holds each output, and that in which it is read.
    held_as: list[np.dtype | None]
    read_as: list[np.dtype]
    #: For ``rknn_set_input_shapes``. None for a model with one size.
    attrs: Any
    #: Each input's plain and native attributes, where the runtime tells the latter.
    forms: list[tuple[Any, Any] | None]


class Context:
    """It is destroyed by ``close``, or when it is collected."""

    def __init__(self, runtime: Runtime, model: bytes, registration: Registration) -> None:
        self.runtime, self._registration = runtime, registration
        handle = ffi.new("rknn_context *")
        runtime.call("rknn_init", handle, ffi.from_buffer(model), len(model), 0, ffi.NULL)
        self._handle, self._lock = handle[0], threading.Lock()
        self._attrs: Any = None
        # The finalizer's arguments keep the callbacks and the model's bytes until the context is gone.
        self._destroy = weakref.finalize(self, _destroy, runtime, self._handle, registration, model)

    @property
    def is_open(self) -> bool:
        return self._destroy.alive

    @contextlib.contextmanager
    def held(self) -> Iterator[int]:
        """The handle, for this thread alone."""
        with self._lock:
            if not self.is_open:
                raise RunError("this session is closed. Use it inside its `with` block.")
            yield self._handle

    def close(self) -> None:
        with self._lock:
            self._destroy()

    def query(self, command: int, c_type: str, **fields: int) -> Any:
        answer = ffi.new(c_type, fields)
        self.runtime.call("rknn_query", self._handle, command, answer, ffi.sizeof(answer[0]))
        return answer

    def sizes(self) -> list[Size]:
        """In the runtime's order."""
        counts = self.query(abi.RKNN_QUERY_IN_OUT_NUM, "rknn_input_output_num *")
        inputs = self._describe(abi.RKNN_QUERY_INPUT_ATTR, counts.n_input)
        ranges = [ffi.new("rknn_input_range *", {"index": index}) for index in range(counts.n_input)]
        query, command = self.runtime.function("rknn_query"), abi.RKNN_QUERY_INPUT_DYNAMIC_RANGE
        if not ranges or any(query(self._handle, command, each, ffi.sizeof(each[0])) for each in ranges):
            size = _size(inputs, self._describe(abi.RKNN_QUERY_OUTPUT_ATTR, counts.n_output), None)
            return [size if self.runtime.is_standin else replace(size, forms=list(map(self._forms, inputs)))]
        sizes = []
        for number in range(ranges[0].shape_number):
            attrs = ffi.new("rknn_tensor_attr[]", [attr[0] for attr in inputs])
            for attr, dims in zip(attrs, ranges, strict=True):
                attr.dims = dims.dyn_range[number]
            self._choose(attrs)
            outputs = self._describe(abi.RKNN_QUERY_CURRENT_OUTPUT_ATTR, counts.n_output)
            sizes.append(_size(attrs, outputs, attrs))
        return sizes

    def run(self, size: Size, buffers: Sequence[np.ndarray]) -> list[np.ndarray]:
        """``buffers`` are what the size's inputs make with ``to_runtime``."""
        results = [np.empty(math.prod(t.shape), d) for t, d in zip(size.outputs, size.read_as, strict=True)]
        inputs, outputs = ffi.new("rknn_input[]", len(buffers)), ffi.new("rknn_output[]", len(results))
        for slots, side in ((inputs, buffers), (outputs, results)):
            for index, (slot, array) in enumerate(zip(slots, side, strict=True)):
                slot.index, slot.buf, slot.size = index, ffi.from_buffer(array), array.nbytes
        for slot, array, tensor, forms in zip(inputs, buffers, size.inputs, size.forms, strict=True):
            slot.type, slot.fmt = TENSOR_TYPES[array.dtype], tensor.runtime_format
            if forms and isinstance(array, Packed):
                slot.pass_through, slot.fmt = 1, forms[1].fmt
        for slot, array in zip(outputs, results, strict=True):
            slot.want_float, slot.is_prealloc = array.dtype == _FLOAT32, 1

        self._registration.check_process()
        with self.held() as handle:
            self._choose(size.attrs)
            self.runtime.call("rknn_inputs_set", handle, len(inputs), inputs)
            self._registration.guarded(self.runtime.call, "rknn_run", handle, ffi.NULL)
            self.runtime.call("rknn_outputs_get", handle, len(outputs), outputs, ffi.NULL)
            self.runtime.call("rknn_outputs_release", handle, len(outputs), outputs)
        return [tensor.from_runtime(result) for tensor, result in zip(size.outputs, results, strict=True)]

    def _choose(self, attrs: Any) -> None:
        if attrs is not self._attrs:
            self._attrs = None
            own = ffi.new("rknn_tensor_attr[]", list(attrs))  # a copy, since contexts share their sizes
            self.runtime.call("rknn_set_input_shapes", self._handle, len(own), own)
            self._attrs = attrs

    def _forms(self, plain: Any) -> tuple[Any, Any] | None:
        with contextlib.suppress(Error):
            return plain, self.query(
                abi.RKNN_QUERY_NATIVE_INPUT_ATTR, "rknn_tensor_attr *", index=plain.index
            )
        return None

    def _describe(self, command: int, count: int) -> list[Any]:
        return [self.query(command, "rknn_tensor_attr *", index=index) for index in range(count)]


def _size(inputs: Any, outputs: Sequence[Any], attrs: Any) -> Size:
    tensors = [
        [ModelTensor.reported(text_of(a.name), list(a.dims)[: a.n_dims], a.fmt, a.type) for a in side]
        for side in (inputs, outputs)
    ]
    held_as = [DTYPES.get(attr.type) for attr in outputs]
    return Size(tensors[0], tensors[1], held_as, [_FLOAT32] * len(outputs), attrs, [None] * len(inputs))


def _destroy(runtime: Runtime, handle: int, registration: Registration, _model: bytes) -> None:
    registration.guarded(runtime.call, "rknn_destroy", handle)

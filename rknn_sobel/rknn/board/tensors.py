"""A model's inputs and outputs, and how an array is fitted to one."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec import wire
from rknn_sobel.spec.signature import Shape, format_shape

_FORMAT_NHWC = 1
_TYPE_FLOAT16 = 1


@dataclass(frozen=True)
class ModelTensor:
    name: str
    shape: Shape
    """As in the ONNX model."""
    channels_last: bool
    """Whether the runtime wants dimension 1 moved to the end, as it does of every 4-D input."""
    is_float16: bool = False

    @classmethod
    def parse(cls, fact: str) -> ModelTensor:
        """From the host program's ``FORMAT TYPE DIMS NAME``."""
        layout, kind, dims, name = fact.split(" ", 3)
        shape = tuple(int(size) for size in dims.split("x"))
        channels_last = int(layout) == _FORMAT_NHWC and len(shape) == 4
        if channels_last:
            shape = tuple(shape[axis] for axis in wire.TO_PLANAR)
        return cls(name, shape, channels_last, int(kind) == _TYPE_FLOAT16)

    def fit(self, array: np.ndarray) -> np.ndarray:
        """The array in this tensor's shape.

        Dimensions of 1 may be missing or extra, and a planar ``[N,C,H,W]`` tensor also takes an image,
        ``[H,W,C]`` or ``[N,H,W,C]``. The tensor's own order wins where both fit.
        """
        if array.dtype.kind not in "biuf":
            raise InputError(f"the model's input '{self.name}' takes numbers, not {array.dtype}.")
        if array.shape == self.shape:
            return array
        interleaved = self._interleaved_shape()
        if interleaved and array.shape in (interleaved, interleaved[1:] if interleaved[0] == 1 else None):
            return array.reshape(interleaved).transpose(wire.TO_PLANAR)
        if _without_ones(array.shape) == _without_ones(self.shape):
            return array.reshape(self.shape)
        raise InputError(
            f"the model's input '{self.name}' is {format_shape(self.shape)}, but the data is "
            f"{format_shape(array.shape)}. Resize the data, or convert the model with another --input-shape."
        )

    def damages(self, array: np.ndarray) -> bool:
        """Whether float16 changes an integer or overflows. That it rounds fractions is to be expected."""
        if not self.is_float16 or np.can_cast(array.dtype, np.float16):
            return False
        with np.errstate(over="ignore"):
            rounded = array.astype(np.float16)
        changed = np.isinf(rounded) != np.isinf(array) if array.dtype.kind == "f" else rounded != array
        return bool(changed.any())

    def to_runtime(self, array: np.ndarray) -> np.ndarray:
        fitted = wire.to_float32(self.fit(array))
        return np.ascontiguousarray(fitted.transpose(wire.FROM_PLANAR) if self.channels_last else fitted)

    def from_runtime(self, values: np.ndarray) -> np.ndarray:
        values = values[: math.prod(self.shape)]
        if self.channels_last:
            return values.reshape(self._interleaved_shape()).transpose(wire.TO_PLANAR)
        return values.reshape(self.shape)

    def _interleaved_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in wire.FROM_PLANAR) if len(self.shape) == 4 else ()


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)

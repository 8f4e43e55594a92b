"""A model's inputs and outputs, and how an array is fitted to one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.abi import FLOAT16, FORMAT_NHWC
from rknn_sobel.spec import wire
from rknn_sobel.spec.layout import FROM_PLANAR, TO_PLANAR
from rknn_sobel.spec.signature import Shape, format_shape


@dataclass(frozen=True)
class ModelTensor:
    name: str
    shape: Shape
    """As in the ONNX model."""
    runtime_format: int
    is_float16: bool = False

    @classmethod
    def reported(cls, name: str, dims: Sequence[int], runtime_format: int, tensor_type: int) -> ModelTensor:
        """From the fields of a ``rknn_tensor_attr``."""
        is_nhwc = runtime_format == FORMAT_NHWC and len(dims) == 4
        shape = tuple(dims[axis] for axis in TO_PLANAR) if is_nhwc else tuple(dims)
        return cls(name, shape, runtime_format, tensor_type == FLOAT16)

    @property
    def channels_last(self) -> bool:
        """Whether the runtime wants dimension 1 moved to the end, as Rockchip's does of every 4-D input."""
        return self.runtime_format == FORMAT_NHWC and len(self.shape) == 4

    def fit(self, array: np.ndarray) -> np.ndarray:
        """The array in this tensor's shape.

        Dimensions of 1 may be missing or extra, and a planar ``[N,C,H,W]`` tensor also takes an image,
        ``[H,W,C]`` or ``[N,H,W,C]``. The tensor's own order wins where both fit.
        """
        if array.dtype.kind not in "biuf":
            raise InputError(f"the model's input '{self.name}' takes real numbers, not {array.dtype}.")
        if array.shape == self.shape:
            return array
        interleaved = self._interleaved_shape()
        if interleaved and array.shape in (interleaved, interleaved[1:] if interleaved[0] == 1 else None):
            return array.reshape(interleaved).transpose(TO_PLANAR)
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
        """Contiguous, in the runtime's order, and float32 unless it is uint8.

        Rockchip's runtime converts those two. It answers some other types with a log line and success.
        """
        fitted = self.fit(array)
        if fitted.dtype not in (np.uint8, np.float32):
            fitted = wire.to_float32(fitted)
        return np.ascontiguousarray(fitted.transpose(FROM_PLANAR) if self.channels_last else fitted)

    def from_runtime(self, values: np.ndarray) -> np.ndarray:
        """The runtime's flat output, in this tensor's shape."""
        values = values[: math.prod(self.shape)]
        if self.channels_last:
            return values.reshape(self._interleaved_shape()).transpose(TO_PLANAR)
        return values.reshape(self.shape)

    def _interleaved_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in FROM_PLANAR) if len(self.shape) == 4 else ()


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)

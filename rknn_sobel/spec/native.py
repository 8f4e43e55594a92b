"""Tensors as the NPU keeps them, and ``compute_native`` gets them. This is the reference for the C."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.spec.signature import Shape, format_shape

SHAPES_ATTR = "rs_shapes"
INT8 = np.dtype("int8")
_PLANE_MULTIPLE = 4


@dataclass(frozen=True)
class Quantization:
    """An int8 ``q`` means ``(q - zero_point) * scale``. Each step rounds as the runtime's own does."""

    scale: float = 1.0
    zero_point: int = 0

    def dequantize(self, codes: np.ndarray, fused: np.ndarray | bool = False) -> np.ndarray:
        """Where ``fused``, the zero point's value is rounded on its own, which may change the last bit."""
        scale, zero_point = np.float32(self.scale), np.float32(self.zero_point)
        at_once = (codes.astype(np.float64) * scale - zero_point * scale).astype(np.float32)
        return np.where(fused, at_once, (codes.astype(np.float32) - zero_point) * scale)

    def quantize(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            # The runtime fuses the product and the sum. float64 holds the product exactly.
            fused = (
                values.astype(np.float64) * float(np.float32(1) / np.float32(self.scale)) + self.zero_point
            )
            return np.clip(np.nan_to_num(np.rint(fused.astype(np.float32))), -128, 127).astype(INT8)


@dataclass(frozen=True)
class NativeTensor:
    """``shape`` is the model's. With a ``block`` it is NC1HWC2, and that is C2; without, it is dense."""

    shape: Shape
    dtype: np.dtype
    block: int = 0

    def __str__(self) -> str:
        return f"{self.dtype} {format_shape(self.shape)}" + (f" in blocks of {self.block}" * bool(self.block))

    @property
    def plane(self) -> int:
        """The pixels from one block of channels to the next: H·W, and padding."""
        pixels = math.prod(self.shape[2:])
        return pixels if pixels == 1 else -(-pixels // _PLANE_MULTIPLE) * _PLANE_MULTIPLE

    @property
    def stored_shape(self) -> Shape:
        if not self.block:
            return self.shape
        return self.shape[0], -(-self.shape[1] // self.block), self.plane, self.block

    @property
    def fused_part(self) -> tuple[int, int]:
        """How many of the first channels and pixels the runtime dequantises in its fused vector code."""
        if self.dtype != INT8 or not self.block:
            return 0, 0
        channels, pixels = self.shape[1], math.prod(self.shape[2:])
        return (channels // 16 * 16, pixels // 4 * 4) if self.block == 16 else (channels, pixels // 8 * 8)

    def store(self, values: np.ndarray, quantization: Quantization, filler: int = 0) -> np.ndarray:
        """float32 ``values`` in this form. Each byte of the spare lanes and the padding is ``filler``."""
        with np.errstate(all="ignore"):
            elements = quantization.quantize(values) if self.dtype == INT8 else values.astype(self.dtype)
        if not self.block:
            return np.ascontiguousarray(elements).reshape(self.shape)
        images, blocks, plane, _ = self.stored_shape
        planes = elements.reshape(images, self.shape[1], -1)
        padded = np.empty((images, blocks * self.block, plane), self.dtype)
        padded.view(np.uint8)[...] = filler
        padded[:, : planes.shape[1], : planes.shape[2]] = planes
        return np.ascontiguousarray(padded.reshape(images, blocks, self.block, plane).swapaxes(2, 3))

    def load(self, stored: np.ndarray, quantization: Quantization) -> np.ndarray:
        """The inverse of ``store``."""
        elements, fused = stored.reshape(self.stored_shape), np.zeros((), bool)
        if self.block:
            planes = elements.swapaxes(2, 3).reshape(self.shape[0], -1, self.plane)
            elements = planes[:, : self.shape[1], : math.prod(self.shape[2:])]
            fused = np.zeros(elements.shape[1:], bool)
            fused[tuple(map(slice, self.fused_part))] = True
        values = quantization.dequantize(elements, fused) if self.dtype == INT8 else elements
        return values.astype(np.float32).reshape(self.shape)


def shapes_attribute(shapes: Sequence[Shape]) -> list[int]:
    """A node's ``SHAPES_ATTR``, from the shapes of its inputs and outputs. A descriptor does not hold C."""
    return [size for shape in shapes for size in (shape if len(shape) == 4 else (0, 0, 0, 0))]

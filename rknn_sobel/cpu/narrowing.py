"""The machine type in which a value is computed and stored: the narrowest that holds its range."""

from __future__ import annotations

import numpy as np

from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Range
from rknn_sobel.graph.ir import FLOAT16, FLOAT32

_INTEGERS = [np.dtype(name) for name in ("uint8", "int8", "int16", "uint16", "int32", "uint32")]


def narrowest(dtype: np.dtype, values: Range, target: Target) -> np.dtype:
    """Without float16 instructions, a float16 is a float32 that is rounded after each step."""
    if dtype == FLOAT16 and not target.native_half:
        return FLOAT32
    if dtype.kind not in "iu":
        return dtype
    return next((kind for kind in _INTEGERS if kind.itemsize < dtype.itemsize and values.fits(kind)), dtype)

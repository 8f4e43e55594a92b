"""From floats to integers, as Halide expressions."""

from __future__ import annotations

import halide as hl
import numpy as np

from rknn_sobel.cpu import floats
from rknn_sobel.cpu.floats import F32, U32
from rknn_sobel.cpu.halide_values import constant, halide_type
from rknn_sobel.graph import Expr, Range
from rknn_sobel.graph.ir import FLOAT32

_SHIFT = 1.5 * 2**23  # adding it leaves a float32's rounded value in the low bits


def before_truncation(whole: Expr, x: hl.Expr, rounded: hl.Expr) -> hl.Expr:
    """Something that truncates to ``whole``, the floor or the ceiling of ``x``, and is cheaper than it."""
    values = whole.args[0].range
    if values.low < 0:
        return rounded
    if whole.op == "floor":
        return x
    exact = Range(0, values.high + 1, step=values.step).fits(FLOAT32)
    return x + floats.number(1 - 2.0**values.step, F32) if exact else rounded


def _shifted(x: hl.Expr, dtype: np.dtype) -> hl.Expr:
    """``x``, saturated to an 8- or 16-bit type, plus ``_SHIFT``."""
    low, high = (float(limit) for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    if low:
        x = hl.select(floats.is_nan(x), 0.0, x)
    x = hl.select(x > low, x, low)
    return hl.select(x < high, x, high) + _SHIFT


def saturate_as_float(x: hl.Expr, dtype: np.dtype) -> hl.Expr:
    """``saturate`` to an 8- or 16-bit type and back, without leaving the floats."""
    return _shifted(x, dtype) - _SHIFT


def saturate(x: hl.Expr, dtype: np.dtype) -> hl.Expr:
    kind, limits = halide_type(dtype), np.iinfo(dtype)
    if dtype.itemsize <= 2:
        return hl.cast(kind, hl.reinterpret(U32, _shifted(x, dtype)))
    x = floats.whole("rint", hl.select(floats.is_nan(x), 0.0, x), Range.of_dtype(FLOAT32), has_rounding=False)
    low, too_big = floats.number(limits.min, F32), x >= floats.number(limits.max + 1, F32)
    fitting = hl.cast(kind, hl.select(too_big, 0.0, x < low, low, x))
    return hl.select(too_big, constant(limits.max, kind), fitting)

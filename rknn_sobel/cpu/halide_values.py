"""Types, constants, indices and operators in Halide."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping

import halide as hl
import numpy as np

from rknn_sobel.cpu import floats
from rknn_sobel.graph.operations import COMPARISONS
from rknn_sobel.spec import Dim

Names = Mapping[str, hl.Expr]  # the value of each size and axis

OPERATORS: dict[str, Callable[..., hl.Expr]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", *COMPARISONS)},
    "div": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "min": hl.min,
    "max": hl.max,
    "abs": hl.abs,
    "sqrt": hl.sqrt,
}


def halide_type(dtype: np.dtype) -> hl.Type:
    if dtype.kind == "b":
        return hl.Bool()
    return {"f": hl.Float, "i": hl.Int, "u": hl.UInt}[dtype.kind](8 * dtype.itemsize)


def index(dim: Dim, names: Names) -> hl.Expr:
    def apply(function: str, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        if function == "reflect":
            period = hl.max(2 * b - 2, 1)
            return hl.clamp(hl.min(a % period, period - a % period), 0, b - 1)
        if function == "clamp":
            return hl.clamp(a, 0, b - 1)
        return a / b if function == "floordiv" else a % b if function == "mod" else OPERATORS[function](a, b)

    return dim.fold(hl.i32, names.__getitem__, apply)


def constant(value: float, kind: hl.Type) -> hl.Expr:
    if kind.is_float():
        return floats.number(value, kind)
    if -(2**31) <= value < 2**31:
        return hl.cast(kind, hl.i32(int(value)))
    high, low = divmod(int(value) % 2**64, 2**32)
    halves = [hl.u64(hl.u32(hl.i32(half - 2**32 * (half >= 2**31)))) for half in (high, low)]
    return hl.cast(kind, halves[0] << 32 | halves[1])


def opaque(x: hl.Expr) -> hl.Expr:
    """Halide's patterns do not look through this, and LLVM removes it."""
    if x.type().is_float():
        return hl.reinterpret(x.type(), opaque(hl.reinterpret(hl.UInt(x.type().bits()), x)))
    return x ^ constant(0, x.type())

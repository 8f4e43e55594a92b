"""Integer and bool operations as Halide expressions, with NumPy's wrap-around and division."""

from __future__ import annotations

from collections.abc import Sequence

import halide as hl
import numpy as np

from rknn_sobel.cpu.halide_values import OPERATORS, constant, halide_type, opaque
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Expr, Range
from rknn_sobel.graph.operations import COMPARISONS

_RING = ("add", "sub", "mul", "neg")


def integer(expr: Expr, args: Sequence[hl.Expr], target: Target) -> hl.Expr:
    op, dtype = expr.op, expr.args[0].dtype
    if op in _RING:  # right modulo the type's size, whatever the operands lose
        held = narrowest(dtype, expr.range, target)
        wraps = not all(values.fits(held) for values in (expr.exact, *(arg.range for arg in expr.args)))
        # Halide's solver negates a negative factor until it is positive, which the least one never is.
        wraps |= op == "mul" and expr.range.low == np.iinfo(held).min < 0
        return ring(op, halide_type(held), *args, wraps=wraps)
    span = expr.args[0].range
    for other in expr.args[1:] if op in COMPARISONS else (expr, *expr.args[1:]):
        span = span.union(other.range)
    if op in ("shl", "shr"):  # the count must stay below the type's width
        span = span.union(Range(0, min(2 ** int(expr.args[1].range.high), Range.of_dtype(dtype).high)))
    kind = halide_type(narrowest(dtype, span, target))
    a, b = hl.cast(kind, args[0]), hl.cast(kind, args[-1])
    unsigned = hl.UInt(kind.bits())
    match op:
        case "not":
            return (
                ~a if span.low < 0 or kind.bits() == 8 * dtype.itemsize else ~hl.cast(halide_type(dtype), a)
            )
        case "abs":
            return hl.cast(kind, opaque(hl.abs(a))) if kind.is_int() else a  # the least one wraps
        case "shl":
            return hl.cast(kind, opaque(hl.cast(unsigned, a) << hl.cast(unsigned, b)))
        case "shr" if kind.bits() == 32 and target.is_x86:
            return opaque(a) >> hl.cast(unsigned, b)  # or a rounding shift costs five instructions more
        case "shr":
            return a >> hl.cast(unsigned, b)
        case "and" if any((arg.range.low, arg.range.high) == (0, 1) for arg in expr.args):
            # As masks: on integers, LLVM's code generator for AVX-512 can loop for ever on this.
            return hl.cast(kind, (hl.u8(a & 1) != 0) & (hl.u8(b & 1) != 0))
        case "floordiv" | "mod":
            return _divide(op, a, b, expr.args[1].range)
    return OPERATORS[op](a, b)


def logical(op: str, args: Sequence[hl.Expr]) -> hl.Expr:
    if op == "not":
        return hl.logical_not(args[0])
    return args[0] != args[1] if op == "xor" else OPERATORS[op](*args)


def ring(op: str, kind: hl.Type, *args: hl.Expr, wraps: bool) -> hl.Expr:
    """Halide takes it that int32 never overflows, and that ``(a + 4) >> 3`` does not in any signed type."""
    work = hl.UInt(kind.bits()) if wraps else kind
    a, b = hl.cast(work, args[0]), hl.cast(work, args[-1])
    result = constant(0, work) - a if op == "neg" else OPERATORS[op](a, b)
    return hl.cast(kind, opaque(result)) if wraps else result


def _divide(op: str, a: hl.Expr, b: hl.Expr, divisor: Range) -> hl.Expr:
    """Halide's remainder is never negative; Python's has the divisor's sign."""
    plain = a / b if op == "floordiv" else a % b
    if divisor.low >= 0:
        return plain
    return hl.select((b < 0) & (a % b != 0), plain - 1 if op == "floordiv" else plain + b, plain)

"""A graph's expressions as Halide's. Each operation works in the narrowest type that its values allow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import halide as hl
import numpy as np

from rknn_sobel.cpu import conversions, floats, halves, integers
from rknn_sobel.cpu.floats import F16, F32, F64, I32
from rknn_sobel.cpu.halide_values import OPERATORS, Names, constant, halide_type, index, opaque
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Expr, Range, walk
from rknn_sobel.graph.ir import FLOAT16
from rknn_sobel.graph.operations import APPROXIMATE, COMPARISONS


class Translator:
    """``leaf`` gives the value of a load, whose operands are translated, or of a parameter."""

    def __init__(self, target: Target, leaf: Callable[[Expr, Names, Sequence[hl.Expr]], hl.Expr]) -> None:
        self.target, self.leaf = target, leaf

    def type_of(self, dtype: np.dtype, values: Range) -> hl.Type:
        return halide_type(narrowest(dtype, values, self.target))

    def translate(self, roots: Sequence[Expr], names: Names) -> list[hl.Expr]:
        done: dict[Expr, hl.Expr] = {}
        for expr in walk(roots):
            value = self._value(expr, done, names)
            wraps = expr.op == "cast" and not (
                expr.args[0].dtype.kind in "iu" and expr.exact.fits(expr.dtype)
            )
            is_settled = expr.dtype.kind in "iu" and not wraps  # narrowing is left to whatever reads it
            done[expr] = value if is_settled else hl.cast(self.type_of(expr.dtype, expr.range), value)
            if _misleads_halide(expr):
                done[expr] = opaque(done[expr])
        return [done[root] for root in roots]

    def stored(self, x: hl.Expr, dtype: np.dtype, kind: hl.Type) -> hl.Expr:
        """A value in a buffer's type, which holds it exactly."""
        return halves.to_bits(x, self.target) if dtype == FLOAT16 and kind == halves.U16 else hl.cast(kind, x)

    def loaded(self, x: hl.Expr, dtype: np.dtype) -> hl.Expr:
        """The reverse of ``stored``."""
        if dtype == FLOAT16 and x.type() == halves.U16:
            return halves.from_bits(x, self.target)
        return x != 0 if dtype.kind == "b" else x

    def combine(self, op: str, dtype: np.dtype, a: hl.Expr, b: hl.Expr) -> hl.Expr:
        """One step of a reduction or a scan: "add", "min" or "max"."""
        anything = Range.of_dtype(dtype)
        if op != "add":
            return _extreme(op, a, b, anything, anything) if dtype.kind == "f" else OPERATORS[op](a, b)
        return (
            self._rounded(a + b, dtype, anything)
            if dtype.kind == "f"
            else integers.ring("add", a.type(), a, b, wraps=True)
        )

    def _value(self, expr: Expr, done: Mapping[Expr, hl.Expr], names: Names) -> hl.Expr:
        args = [done[arg] for arg in expr.args]
        kind = self.type_of(expr.dtype, expr.range)
        match expr.op:
            case "const":
                return constant(expr.value.item(), kind)
            case "load" | "param":
                return self.loaded(self.leaf(expr, names, args), expr.dtype)
            case "index":
                return index(expr.value, names)
            case "holds":
                return index(expr.value, names) >= 0
            case "where":
                return hl.select(args[0], hl.cast(kind, args[1]), hl.cast(kind, args[2]))
            case "saturate":
                return conversions.saturate(args[0], expr.dtype)
            case "cast":
                return self._cast(expr, done)
        if expr.args[0].dtype.kind == "f":
            return self._float(expr, args)
        if expr.args[0].dtype.kind == "b":
            return integers.logical(expr.op, args)
        return integers.integer(expr, args, self.target)

    def _cast(self, expr: Expr, done: Mapping[Expr, hl.Expr]) -> hl.Expr:
        (source,) = expr.args
        x = done[source]
        if expr.dtype.kind != "f":
            if source.op in ("floor", "ceil") and x.type() == F32:
                x = conversions.before_truncation(source, done[source.args[0]], x)
            # Through int32, so that a float that does not fit cannot give bits beyond the type's own.
            narrow = source.dtype.kind == "f" and expr.dtype.itemsize < 4 and x.type() != F16
            return hl.cast(I32, x) if narrow else x
        if source.op == "saturate" and source.dtype.itemsize <= 2:
            x = conversions.saturate_as_float(done[source.args[0]], source.dtype)
        if expr.dtype != FLOAT16 or (self.target.native_half and x.type().bits() <= 16):
            return x
        return self._rounded(
            halves.round_to_odd(x) if x.type() == F64 else hl.cast(F32, x), FLOAT16, expr.exact
        )

    def _rounded(self, x: hl.Expr, dtype: np.dtype, exact: Range) -> hl.Expr:
        if dtype != FLOAT16 or exact.fits(FLOAT16):
            return x
        return hl.cast(F16, x) if self.target.native_half else halves.rounded(x, exact, self.target)

    def _float(self, expr: Expr, args: list[hl.Expr]) -> hl.Expr:
        op, ranges = expr.op, [arg.range for arg in expr.args]
        if op in ("min", "max"):
            return _extreme(op, args[0], args[1], *ranges)
        if op in ("floor", "ceil", "rint"):
            return floats.whole(op, args[0], ranges[0], not self.target.is_armhf)
        if op == "neg":
            return args[0] * constant(-1, args[0].type())
        if op == "ne":
            return hl.logical_not(args[0] == args[1])
        if op == "le" and any(values.nan for values in ranges):  # Halide's is "not greater"
            return (args[0] < args[1]) | (args[0] == args[1])
        if op == "abs" or op in COMPARISONS:
            return OPERATORS[op](*args)
        if op == "div" and ranges[1].low <= 0 <= ranges[1].high:
            # Halide refuses a divisor that it finds to be 0. It leaves this product alone; LLVM drops it.
            args = [args[0], args[1] * constant(1, args[1].type())]
        if op == "fmod":
            return floats.fmod(args[0], args[1], *ranges)
        if op in APPROXIMATE:
            wide = [hl.cast(F32, arg) if arg.type() == F16 else arg for arg in args]
            return self._rounded(floats.approximate(op, *wide), expr.dtype, expr.exact)
        by_constant = op == "mul" and expr.args[1].op == "const" and args[0].type() == F32
        if (
            by_constant
            and expr.dtype == FLOAT16
            and halves.has_spare_bit(expr.exact)
            and not expr.exact.fits(FLOAT16)
        ):
            return halves.rounded_product(args[0], expr.args[1].value.item())
        return self._rounded(OPERATORS[op](*args), expr.dtype, expr.exact)


def _misleads_halide(expr: Expr) -> bool:
    """Whether Halide must not see where this value comes from.

    It merges a cast from a float with any later cast, and the merged one does not wrap around. And it bounds
    a result by its operands' bounds, which leaves out a NaN that arises here.
    """
    computed = [arg for arg in expr.args if arg.op != "const"]
    if expr.op in ("cast", "saturate") and expr.dtype.kind in "iu":
        return expr.args[0].dtype.kind == "f" and (expr.op == "cast" or expr.dtype.itemsize > 2)
    return expr.range.nan and bool(computed) and not any(arg.range.nan for arg in computed)


def _extreme(op: str, a: hl.Expr, b: hl.Expr, first: Range, second: Range) -> hl.Expr:
    if not first.nan and not second.nan:
        return OPERATORS[op](a, b)
    if not second.nan:
        a, b = b, a
    wins = a < b if op == "min" else a > b
    return hl.select(wins | floats.is_nan(a) if first.nan and second.nan else wins, a, b)

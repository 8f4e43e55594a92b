"""A graph's expressions as Halide's. Each operation works in the narrowest type that its values allow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

import halide as hl
import numpy as np

from rknn_sobel.cpu import floats, halves
from rknn_sobel.cpu.carriers import carrier
from rknn_sobel.cpu.floats import F16, F32, F64, I32, U32
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Expr, Range, walk
from rknn_sobel.graph.ir import APPROXIMATE, COMPARISONS, FLOAT16, FLOAT32
from rknn_sobel.spec import Dim

Names = Mapping[str, hl.Expr]  # the value of each size and axis

_OPERATORS: dict[str, Callable[..., hl.Expr]] = {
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
_RING = ("add", "sub", "mul", "neg")
_SHIFT = 1.5 * 2**23  # adding it leaves a float32's rounded value in the low bits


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
        return a / b if function == "floordiv" else a % b if function == "mod" else _OPERATORS[function](a, b)

    return dim.fold(hl.i32, names.__getitem__, apply)


def constant(value: float, kind: hl.Type) -> hl.Expr:
    if kind.is_float():
        return floats.number(value, kind)
    if -(2**31) <= value < 2**31:
        return hl.cast(kind, hl.i32(int(value)))
    high, low = divmod(int(value) % 2**64, 2**32)
    halves = [hl.u64(hl.u32(hl.i32(half - 2**32 * (half >= 2**31)))) for half in (high, low)]
    return hl.cast(kind, halves[0] << 32 | halves[1])


class Translator:
    """``leaf`` gives the value of a load, whose operands are translated, or of a parameter."""

    def __init__(self, target: Target, leaf: Callable[[Expr, Names, Sequence[hl.Expr]], hl.Expr]) -> None:
        self.target, self.leaf = target, leaf

    def type_of(self, dtype: np.dtype, values: Range) -> hl.Type:
        return halide_type(carrier(dtype, values, self.target))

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
                done[expr] = _opaque(done[expr])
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
        """One step of a reduction or a scan: "sum", "min" or "max"."""
        anything = Range.of_dtype(dtype)
        if op != "sum":
            return _extreme(op, a, b, anything, anything) if dtype.kind == "f" else _OPERATORS[op](a, b)
        return (
            self._rounded(a + b, dtype, anything)
            if dtype.kind == "f"
            else _ring("add", a.type(), a, b, wraps=True)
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
                return _saturate(args[0], expr.dtype)
            case "cast":
                return self._cast(expr, done)
        if expr.args[0].dtype.kind == "f":
            return self._float(expr, args)
        if expr.args[0].dtype.kind == "b":
            return _logical(expr.op, args)
        return self._integer(expr, args)

    def _cast(self, expr: Expr, done: Mapping[Expr, hl.Expr]) -> hl.Expr:
        (source,) = expr.args
        x = done[source]
        if expr.dtype.kind != "f":
            if source.op in ("floor", "ceil") and x.type() == F32:
                x = _before_truncation(source, done[source.args[0]], x)
            # Through int32, so that a float that does not fit cannot give bits beyond the type's own.
            narrow = source.dtype.kind == "f" and expr.dtype.itemsize < 4 and x.type() != F16
            return hl.cast(I32, x) if narrow else x
        if source.op == "saturate" and source.dtype.itemsize <= 2:  # no need to leave the floats
            x = _shifted(done[source.args[0]], source.dtype) - _SHIFT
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
            return floats.whole(op, args[0], ranges[0], not self.target.halide.startswith("arm-32"))
        if op == "neg":
            return args[0] * constant(-1, args[0].type())
        if op == "ne":
            return hl.logical_not(args[0] == args[1])
        if op == "le" and any(values.nan for values in ranges):  # Halide's is "not greater"
            return (args[0] < args[1]) | (args[0] == args[1])
        if op == "abs" or op in COMPARISONS:
            return _OPERATORS[op](*args)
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
        return self._rounded(_OPERATORS[op](*args), expr.dtype, expr.exact)

    def _integer(self, expr: Expr, args: list[hl.Expr]) -> hl.Expr:
        op, dtype = expr.op, expr.args[0].dtype
        if op in _RING:  # right modulo the carrier's size, whatever the operands lose
            held = carrier(dtype, expr.range, self.target)
            wraps = not all(values.fits(held) for values in (expr.exact, *(arg.range for arg in expr.args)))
            # Halide's solver negates a negative factor until it is positive, which the least one never is.
            wraps |= op == "mul" and expr.range.low == np.iinfo(held).min < 0
            return _ring(op, halide_type(held), *args, wraps=wraps)
        span = expr.args[0].range
        for other in expr.args[1:] if op in COMPARISONS else (expr, *expr.args[1:]):
            span = span.union(other.range)
        if op in ("shl", "shr"):  # the count must stay below the carrier's width
            span = span.union(Range(0, min(2 ** int(expr.args[1].range.high), Range.of_dtype(dtype).high)))
        kind = self.type_of(dtype, span)
        a, b = hl.cast(kind, args[0]), hl.cast(kind, args[-1])
        unsigned = hl.UInt(kind.bits())
        match op:
            case "not":
                return (
                    ~a
                    if span.low < 0 or kind.bits() == 8 * dtype.itemsize
                    else ~hl.cast(halide_type(dtype), a)
                )
            case "abs":
                return hl.cast(kind, _opaque(hl.abs(a))) if kind.is_int() else a  # the least one wraps
            case "shl":
                return hl.cast(kind, _opaque(hl.cast(unsigned, a) << hl.cast(unsigned, b)))
            case "shr" if kind.bits() == 32 and self.target.halide.startswith("x86"):
                return _opaque(a) >> hl.cast(unsigned, b)  # or a rounding shift costs five instructions more
            case "shr":
                return a >> hl.cast(unsigned, b)
            case "and" if any((arg.range.low, arg.range.high) == (0, 1) for arg in expr.args):
                # As masks: on integers, LLVM's code generator for AVX-512 can loop for ever on this.
                return hl.cast(kind, (hl.u8(a & 1) != 0) & (hl.u8(b & 1) != 0))
            case "floordiv" | "mod":
                return _divide(op, a, b, expr.args[1].range)
        return _OPERATORS[op](a, b)


def _before_truncation(whole: Expr, x: hl.Expr, rounded: hl.Expr) -> hl.Expr:
    """Something that truncates to ``whole``, the floor or the ceiling of ``x``, and is cheaper than it."""
    values = whole.args[0].range
    if values.low < 0:
        return rounded
    if whole.op == "floor":
        return x
    exact = Range(0, values.high + 1, step=values.step).fits(FLOAT32)
    return x + floats.number(1 - 2.0**values.step, F32) if exact else rounded


def _logical(op: str, args: Sequence[hl.Expr]) -> hl.Expr:
    if op == "not":
        return hl.logical_not(args[0])
    return args[0] != args[1] if op == "xor" else _OPERATORS[op](*args)


def _opaque(x: hl.Expr) -> hl.Expr:
    """Halide's patterns do not look through this, and LLVM removes it."""
    if x.type().is_float():
        return hl.reinterpret(x.type(), _opaque(hl.reinterpret(hl.UInt(x.type().bits()), x)))
    return x ^ constant(0, x.type())


def _misleads_halide(expr: Expr) -> bool:
    """Whether Halide must not see where this value comes from.

    It merges a cast from a float with any later cast, and the merged one does not wrap around. And it bounds
    a result by its operands' bounds, which leaves out a NaN that arises here.
    """
    computed = [arg for arg in expr.args if arg.op != "const"]
    if expr.op in ("cast", "saturate") and expr.dtype.kind in "iu":
        return expr.args[0].dtype.kind == "f" and (expr.op == "cast" or expr.dtype.itemsize > 2)
    return expr.range.nan and bool(computed) and not any(arg.range.nan for arg in computed)


def _ring(op: str, kind: hl.Type, *args: hl.Expr, wraps: bool) -> hl.Expr:
    """Halide takes it that int32 never overflows, and that ``(a + 4) >> 3`` does not in any signed type."""
    work = hl.UInt(kind.bits()) if wraps else kind
    a, b = hl.cast(work, args[0]), hl.cast(work, args[-1])
    result = constant(0, work) - a if op == "neg" else _OPERATORS[op](a, b)
    return hl.cast(kind, _opaque(result)) if wraps else result


def _divide(op: str, a: hl.Expr, b: hl.Expr, divisor: Range) -> hl.Expr:
    """Halide's remainder is never negative; Python's has the divisor's sign."""
    plain = a / b if op == "floordiv" else a % b
    if divisor.low >= 0:
        return plain
    return hl.select((b < 0) & (a % b != 0), plain - 1 if op == "floordiv" else plain + b, plain)


def _extreme(op: str, a: hl.Expr, b: hl.Expr, first: Range, second: Range) -> hl.Expr:
    if not first.nan and not second.nan:
        return _OPERATORS[op](a, b)
    if not second.nan:
        a, b = b, a
    wins = a < b if op == "min" else a > b
    return hl.select(wins | floats.is_nan(a) if first.nan and second.nan else wins, a, b)


def _shifted(x: hl.Expr, dtype: np.dtype) -> hl.Expr:
    """``x``, saturated to an 8- or 16-bit type, plus ``_SHIFT``."""
    low, high = (float(limit) for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    if low:
        x = hl.select(floats.is_nan(x), 0.0, x)
    x = hl.select(x > low, x, low)
    return hl.select(x < high, x, high) + _SHIFT


def _saturate(x: hl.Expr, dtype: np.dtype) -> hl.Expr:
    kind, limits = halide_type(dtype), np.iinfo(dtype)
    if dtype.itemsize <= 2:
        return hl.cast(kind, hl.reinterpret(U32, _shifted(x, dtype)))
    x = floats.whole("rint", hl.select(floats.is_nan(x), 0.0, x), Range.of_dtype(FLOAT32), has_rounding=False)
    low, too_big = floats.number(limits.min, F32), x >= floats.number(limits.max + 1, F32)
    fitting = hl.cast(kind, hl.select(too_big, 0.0, x < low, low, x))
    return hl.select(too_big, constant(limits.max, kind), fitting)

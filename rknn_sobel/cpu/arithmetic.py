"""The graph's operations in C. Each works in the narrowest type that its values allow."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from rknn_sobel.codegen.dialects import CPU
from rknn_sobel.codegen.printer import Text, call, choice, infix, negated
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.packing import packed
from rknn_sobel.cpu.targets import Target
from rknn_sobel.cpu.values import Value, element_type, function, literal, mask_for
from rknn_sobel.graph import Expr, Range
from rknn_sobel.graph.ir import FLOAT16, FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.operations import COMPARISONS, PRIMITIVES, ROUNDINGS

NATIVE = PRIMITIVES | {"expm1"}  # and fma, where the target has it

_RING = ("add", "sub", "mul", "neg")
_SMALL_POWERS = (-2, 3, 4)  # as products, these are as accurate as the other functions
_INT8 = np.dtype("int8")
_HALF_STEP, _HALF_OVERFLOW = -24, 65520


class Arithmetic:
    """``name`` puts a value that is used twice into a variable."""

    def __init__(self, target: Target, name: Callable[[Value], Value]) -> None:
        self._target, self._name = target, name

    def kind_of(self, dtype: np.dtype, values: Range) -> np.dtype:
        return _INT8 if dtype.kind == "b" else narrowest(dtype, values, self._target)

    def const(self, expr: Expr) -> Value:
        value = expr.value.item()
        return literal(-value if expr.dtype.kind == "b" else value, self.kind_of(expr.dtype, expr.range))

    def apply(self, expr: Expr, known: Callable[[Expr], Value]) -> Value:
        args = [known(arg) for arg in expr.args]
        lanes = max(1, *(arg.lanes for arg in args))
        kind, source = self.kind_of(expr.dtype, expr.range), expr.args[-1].dtype
        match expr.op:
            case "where":
                kind = args[0].kind if source.kind == "b" else kind
                return select(args[0], args[1].to(kind, lanes), args[2].to(kind, lanes))
            case "cast":
                return self._cast(expr, args[0].to(args[0].kind, lanes), known)
            case "saturate":
                return self._saturate(args[0].to(FLOAT32, lanes), expr.args[0].range, expr.dtype)
            case "reinterpret":
                return args[0].to(source, lanes).bits_as(expr.dtype)
        if source.kind == "b":
            masks = [arg.to(max(args, key=lambda mask: mask.lanes).kind, lanes) for arg in args]
            return (
                masks[0].written(f"~{masks[0].code.within()}")
                if expr.op == "not"
                else binary(expr.op, *masks)
            )
        if source.kind == "f":
            return self._float(expr, [arg.to(self.kind_of(source, expr.range), lanes) for arg in args])
        return self._integer(expr, args, lanes)

    def combine(self, op: str, dtype: np.dtype, a: Value, b: Value) -> Value:
        """One step of a reduction, a scan or a scatter, on values of one type."""
        if dtype.kind != "f":
            return function(f"__builtin_elementwise_{op}", a, b) if op in ("min", "max") else binary(op, a, b)
        anything = Range.of_dtype(dtype)
        if op in ("min", "max"):
            return self._extreme(op, self._name(b), self._name(a), anything, anything)
        return self._rounded(binary(op, a, b), dtype, anything)

    # Integers

    def _integer(self, expr: Expr, args: Sequence[Value], lanes: int) -> Value:
        op, dtype = expr.op, expr.args[0].dtype
        span = expr.range  # a ring's result is right modulo its type's size, whatever the operands lose
        if op not in _RING:
            span = expr.args[0].range
            for other in expr.args[1:] if op in COMPARISONS else (expr, *expr.args[1:]):
                span = span.union(other.range)
        if op in ("shl", "shr"):  # the count must stay below the type's width
            span = span.union(Range(0, min(2 ** int(expr.args[1].range.high), Range.of_dtype(dtype).high)))
        kind = dtype if op == "not" else self.kind_of(dtype, span)
        a, b = args[0].to(kind, lanes), args[-1].to(kind, lanes)
        match op:
            case "neg":
                return a.written(negated(a.code))
            case "not":
                return a.written(f"~{a.code.within()}")
            case "abs" if kind.kind == "u":
                return a
            case "abs" | "min" | "max":
                return function(f"__builtin_elementwise_{op}", *[a, b][: len(args)])
            case "floordiv" | "mod":
                is_plain = min(arg.range.low for arg in expr.args) >= 0
                return self.divide(op, a, b, is_plain, expr.args[1].op == "const")
        return binary(op, a, b)

    def divide(self, op: str, a: Value, b: Value, is_plain: bool, by_constant: bool) -> Value:
        """Python's ``//`` or ``%``. ``is_plain``: neither operand is negative."""
        a, b = self._name(a), self._name(b)
        if not by_constant and a.lanes > 1 and a.kind.itemsize <= 4:  # only floats divide as vectors
            wide = FLOAT32 if a.kind.itemsize <= 2 and not self._target.is_armhf else FLOAT64
            whole = function("rs_floor", binary("div", a.to(wide), b.to(wide)))
            quotient = whole.to(a.kind) if a.kind.itemsize == 4 else whole.to(INT32).to(a.kind)
        else:
            quotient = a.written(infix(a.code, "/", b.code))
            if not is_plain:
                quotient = self._name(quotient)
                rest, zero = self._name(binary("sub", a, binary("mul", quotient, b))), literal(0, a.kind)
                overshot = binary("and", binary("ne", rest, zero), binary("lt", binary("xor", rest, b), zero))
                quotient = binary("add", quotient, overshot)
        return quotient if op == "floordiv" else binary("sub", a, binary("mul", quotient, b))

    # Floats

    def _float(self, expr: Expr, args: Sequence[Value]) -> Value:
        op, a = expr.op, args[0]
        if op in COMPARISONS:
            return binary(op, *args)
        if op in ("min", "max"):
            first, second = expr.args
            if second.axes < first.axes:  # the first is tested for NaN, which may then leave the loop
                return self._extreme(op, args[1], a, second.range, first.range)
            return self._extreme(op, a, args[1], first.range, second.range)
        if op == "neg":
            return a.written(negated(a.code))
        if op == "abs" or (op in ROUNDINGS and a.kind == FLOAT16):
            return function(f"__builtin_elementwise_{op.replace('rint', 'roundeven')}", a)
        if op in ROUNDINGS:
            return function(f"rs_{op}", a)
        if op == "mul" and expr.args[1].op == "const" and self._needs_cheap_rounding(expr.dtype, expr.exact):
            return self._rounded_product(a, expr.args[1].value.item())
        if op in ("add", "sub", "mul", "div"):
            result = binary(op, *args)
        elif op == "pow" and expr.args[1].op == "const" and expr.args[1].value in _SMALL_POWERS:
            result = self._power(a.to(np.promote_types(a.kind, FLOAT32)), int(expr.args[1].value))
        elif op == "sqrt":
            result = function("__builtin_elementwise_sqrt", a)
        else:
            result = function(f"rs_{op}", *(arg.to(np.promote_types(a.kind, FLOAT32)) for arg in args))
        return self._rounded(result, expr.dtype, expr.exact)

    def _power(self, x: Value, exponent: int) -> Value:
        if exponent < 0:
            x = binary("div", literal(1, x.kind).to(x.kind, x.lanes), x)
        x = self._name(x)
        square = self._name(binary("mul", x, x))
        return {2: square, 3: binary("mul", square, x), 4: binary("mul", square, square)}[abs(exponent)]

    def _extreme(self, op: str, a: Value, b: Value, first: Range, second: Range) -> Value:
        if not self._target.is_x86 and not self._target.is_armhf:
            return function(f"__builtin_elementwise_{op}imum", a, b)
        if not second.nan:
            a, b = b, a
        return function(f"rs_{op}imum" if first.nan and second.nan else f"rs_{op}_or_second", a, b)

    def _rounded(self, x: Value, dtype: np.dtype, exact: Range) -> Value:
        """``x`` is at least as wide as ``dtype``. float32 has the bits to be rounded twice."""
        if dtype != FLOAT16 or self._target.native_half:
            return x.to(dtype)
        if self._needs_cheap_rounding(dtype, exact):
            return self._rounded_product(self._name(x), 1)
        return x if exact.fits(FLOAT16) else x.to(FLOAT16).to(FLOAT32)

    def _needs_cheap_rounding(self, dtype: np.dtype, exact: Range) -> bool:
        """Whether values that are to be float16 are within its range, and need 12 to 23 bits."""
        is_inexact = dtype == FLOAT16 and not self._target.native_half and not exact.fits(FLOAT16)
        limit = min(2.0 ** min(exact.step + 23, 16), _HALF_OVERFLOW - 1)
        return is_inexact and exact.step >= _HALF_STEP and exact.magnitude <= limit

    def _rounded_product(self, x: Value, factor: float) -> Value:
        """Adding 8192 times a value pushes all but its top 11 bits out of a float32."""
        large, exact = (literal(float(n * factor), FLOAT32).to(FLOAT32, x.lanes) for n in (8193, -8192))
        return function("rs_fma", x, exact, binary("mul", x, large))

    # Conversions

    def _cast(self, expr: Expr, x: Value, known: Callable[[Expr], Value]) -> Value:
        (source,), kind = expr.args, self.kind_of(expr.dtype, expr.range)
        if source.dtype.kind == "b":
            return select(x, *(literal(number, kind).to(kind, x.lanes) for number in (1, 0)))
        if expr.dtype.kind != "f":
            limits, values = Range.of_dtype(kind), source.range
            is_within = limits.low - 1 < values.low and values.high < limits.high + 1
            if source.dtype.kind == "f" and kind.itemsize <= 2 and is_within:
                return self._from_float(source, kind, x.lanes, known)
            wraps = expr.dtype.itemsize <= 2 and (expr.range.low, expr.range.high) == (
                limits.low,
                limits.high,
            )
            if source.op == "rint" and x.kind == FLOAT32 and self._target.is_x86 and x.lanes >= 4 and wraps:
                # x86's conversion rounds, and gives some integer for any float.
                unrounded = known(source.args[0]).to(FLOAT32, x.lanes)
                return Value(call("rs_nearest", unrounded), INT32, x.lanes).to(kind)
            if source.dtype.kind == "f":
                return self._truncated(x, source.range, expr.dtype).to(kind)
            return x if expr.exact.fits(expr.dtype) else x.to(expr.dtype)  # what reads it may narrow it
        if (
            source.op == "cast"
            and source.args[0].dtype.kind == "f"
            and source.args[0].range.fits(source.dtype)
        ):
            whole = known(source.args[0])  # the integer is skipped, but it has no negative zero
            x = binary("add", whole.to(whole.kind, x.lanes), literal(0, whole.kind))
        elif x.kind.kind != "f" and x.kind.itemsize <= 2 and kind == FLOAT16:
            return x.to(kind)
        elif (
            source.op == "saturate" and source.dtype.itemsize <= 2 and not self._target.is_aarch64
        ):  # without leaving the floats
            x = self._saturated_float(known(source.args[0]).to(FLOAT32, x.lanes), source.dtype)
        if x.kind == np.int64 and kind == FLOAT64 and x.lanes >= 4 and self._target.is_x86:
            return Value(call("rs_to_double", x), FLOAT64, x.lanes)
        if expr.dtype != FLOAT16:
            return x.to(kind)
        single = function("rs_round_to_odd", x) if x.kind == FLOAT64 else x
        return self._rounded(single.to(FLOAT32), FLOAT16, expr.exact)

    def _from_float(self, source: Expr, kind: np.dtype, lanes: int, known: Callable[[Expr], Value]) -> Value:
        """The conversion itself does the rounding, and the clipping to ``kind``, that come before it."""
        limits, rounds = Range.of_dtype(kind), False
        while source.op == "rint" or (
            source.op in ("min", "max")
            and source.args[1].op == "const"
            and source.args[1].value == (limits.low if source.op == "max" else limits.high)
        ):
            rounds, source = rounds or source.op == "rint", source.args[0]
        return self._narrowed(known(source).to(known(source).kind, lanes), source.range, kind, rounds)

    def _narrowed(self, x: Value, values: Range, kind: np.dtype, rounds: bool) -> Value:
        """Saturated to 8 or 16 bits. NaN gives 0."""
        x, limits, wide = self._name(x.to(np.promote_types(x.kind, FLOAT32))), Range.of_dtype(kind), 2**30
        if self._target.is_aarch64 and x.kind == FLOAT32 and x.lanes >= 4:  # whose conversions saturate
            way, whole = "nearest" if rounds else "truncated", INT32 if limits.low else np.dtype("uint32")
            result = Value(call(f"rs_{way}_{element_type(whole)}", x), whole, x.lanes)
            return packed(
                result,
                kind,
                not values.nan and limits.low <= values.low and values.high <= limits.high,
                self._target,
                self._name,
            )
        if values.nan and limits.low:
            x = select(binary("eq", x, x), x, literal(0, x.kind).to(x.kind, x.lanes))
        low, high = values.nan or values.low < -wide, values.high > wide
        x = self._clamped(x, limits.low if low else None, limits.high if high else None)
        result = Value(call("rs_nearest", x), INT32, x.lanes) if rounds else x.to(INT32)
        fits = (low or values.low >= limits.low) and (high or values.high <= limits.high)
        return packed(result, kind, fits, self._target, self._name)

    def _truncated(self, x: Value, values: Range, dtype: np.dtype) -> Value:
        """C leaves it undefined what a float gives that does not fit, so none may reach the conversion."""
        whole = INT32 if dtype.itemsize < 4 else dtype
        x, limits = x.to(np.promote_types(x.kind, FLOAT32)), Range.of_dtype(whole)
        low = limits.low if values.nan or values.low < limits.low else None
        high = float(np.nextafter(x.kind.type(limits.high + 1), x.kind.type(0)))
        return self._clamped(x, low, high if values.high > high else None).to(whole)

    def _clamped(self, x: Value, low: float | None, high: float | None) -> Value:
        """NaN gives ``low``."""
        if low is not None:
            x, limit = self._name(x), literal(float(low), x.kind).to(x.kind, x.lanes)
            x = select(binary("lt", limit, x), x, limit)
        if high is not None:
            x, limit = self._name(x), literal(float(high), x.kind).to(x.kind, x.lanes)
            x = select(binary("lt", x, limit), x, limit)
        return x

    def _saturated_float(self, x: Value, dtype: np.dtype) -> Value:
        limits = Range.of_dtype(dtype)
        if limits.low:
            x = select(binary("eq", x, x), x, literal(0, FLOAT32).to(FLOAT32, x.lanes))
        high = (
            limits.high
            if dtype.itemsize <= 2
            else float(np.nextafter(np.float32(limits.high), np.float32(0)))
        )
        shift = literal(1.5 * 2**23, FLOAT32)  # adding it rounds, and leaves no negative zero
        x = self._clamped(x, limits.low, high)
        return (
            binary("sub", binary("add", x, shift), shift) if dtype.itemsize <= 2 else function("rs_rint", x)
        )

    def _saturate(self, x: Value, values: Range, dtype: np.dtype) -> Value:
        if dtype.itemsize <= 2:
            return self._narrowed(x, values, dtype, rounds=True)
        whole, largest = self._saturated_float(x, dtype), Range.of_dtype(dtype).high
        too_large = binary("le", literal(float(largest), FLOAT32).to(FLOAT32, x.lanes), x)
        return select(too_large, literal(largest, dtype).to(dtype, x.lanes), whole.to(dtype))


def binary(op: str, a: Value, b: Value) -> Value:
    """An operator, in the type of ``a``."""
    b = b.to(a.kind, a.lanes)
    code = infix(a.code, "/", b.code) if op == "div" else CPU.apply(op, a.code, b.code)
    if op not in COMPARISONS:
        return a.written(code)
    mask = Value(code, mask_for(a.kind), a.lanes)
    return mask.written(f"(({mask.c_type})({code}))")  # C's own type for it is a vector of plain char, say


def select(mask: Value, a: Value, b: Value) -> Value:
    return a.written(choice(mask.to(mask_for(a.kind), a.lanes).code, a.code, b.code))


def lane_numbers(lanes: int) -> Value:
    return Value(Text(f"((i32x{lanes}){{{', '.join(map(str, range(lanes)))}}})"), INT32, lanes)

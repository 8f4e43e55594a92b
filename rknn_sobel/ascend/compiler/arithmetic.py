"""Each of the graph's operations, exactly, from the calls that all the chips have.

They have no 8-bit arithmetic, no integer division, no xor, no shift by a tensor, and compare floats only. An
integer that is wider than int32 is held as its low 32 bits, which is enough for some operations.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from rknn_sobel.ascend.compiler.functions import DECOMPOSITIONS
from rknn_sobel.ascend.compiler.program import BITS, FLOAT, HALF, INT16, INT32, MASK, Scalar, Value, Vector
from rknn_sobel.ascend.compiler.vectors import Vectors
from rknn_sobel.graph import Expr, Origin, Range
from rknn_sobel.graph.operations import COMPARISONS, PRIMITIVES, ROUNDINGS

NATIVE = PRIMITIVES - DECOMPOSITIONS.keys()

_BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "min": "Min", "max": "Max"}
_UNARY = {"abs": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Ln"}
_KEEP_LOW_BITS = ("add", "sub", "mul", "neg", "not", "and", "or", "xor", "shl", "where")
_EXACT_IN_FLOAT = 2**24
_DIVIDES_BY_PRODUCT = 2**21  # below this, a product's error is less than half of 1 / divisor


class Arithmetic(Vectors):
    def compute(self, expr: Expr, value_of: Callable[[Expr], Value]) -> Value:
        """The result of an operation. ``value_of`` gives that of any expression under it."""
        check_type(expr)
        args = [value_of(arg) for arg in expr.args]
        keeps_low_bits = expr.op in _KEEP_LOW_BITS or (expr.op == "cast" and expr.dtype.kind in "iu")
        for arg in () if keeps_low_bits else expr.args:
            check_operand(arg, expr.origin)
        result: Value
        if expr.op == "cast":
            result = self._cast(expr, args[0], value_of)
        elif expr.op == "reinterpret":
            if expr.dtype.itemsize > 4:
                raise no_float64(expr.origin)
            result = self.call("CopyBits", expr.dtype.name, self.vector(args[0], expr.args[0].dtype.name))
        elif expr.op in COMPARISONS:
            result = self._comparison(expr, *args)
        elif expr.dtype.kind == "b":
            result = self._logic(expr.op, [self.vector(arg, MASK) for arg in args])
        elif expr.dtype.kind == "f":
            result = self._float(expr, args)
        else:
            result = self.wrapped(self._integer(expr, args).within(expr.exact), expr.dtype)
        return result.within(expr.range)

    def wrapped(self, a: Value, dtype: np.dtype) -> Value:
        """What is left of an integer in ``dtype``."""
        if dtype.itemsize >= 4 or a.range.fits(dtype):
            return a
        is_short = isinstance(a, Vector) and BITS[a.type] <= 16 and a.type != HALF
        type = INT16 if dtype != np.uint16 and (is_short or a.range.fits(INT16)) else INT32
        spare = BITS[type] - 8 * dtype.itemsize
        if dtype.kind == "u":
            a = self.binary("AndBits", type, a, np.iinfo(dtype).max)
        elif spare:
            a = self.shift_right(type, self.binary("Mul", type, a, 1 << spare), spare)
        return a.within(Range.of_dtype(dtype))

    def shift_right(self, type: str, a: Value, bits: int) -> Vector:
        return self.with_scalar("ShiftRight", type, a, Scalar.of(min(bits, BITS[type] - 1)))

    def floor_divide(self, a: Value, b: Value) -> Vector:
        """Of integers. The divisor is not 0 or -1."""
        divisor = b.number if isinstance(b, Scalar) else None
        if divisor is not None and divisor > 0 and divisor.bit_count() == 1:
            return self.shift_right(INT32, a, divisor.bit_length() - 1)
        if divisor is not None and a.range.magnitude < _DIVIDES_BY_PRODUCT:
            # Half a step keeps the quotient away from the whole numbers.
            nudged = self.binary("Add", FLOAT, a, math.copysign(0.5, divisor))
            ratio = self.binary("Mul", FLOAT, nudged, float(np.float32(1 / divisor)))
            return self.cast(ratio, INT32, "FLOOR")
        operands = self.vector(a, INT32), self.vector(b, INT32)
        return self.call("FloorDivide", INT32, *operands, scratch=(INT32, FLOAT, FLOAT))

    def remainder(self, a: Value, b: Value) -> Vector:
        return self.binary("Sub", INT32, a, self.binary("Mul", INT32, self.floor_divide(a, b), b))

    def _cast(self, expr: Expr, a: Value, value_of: Callable[[Expr], Value]) -> Value:
        source, dtype = expr.args[0], expr.dtype
        if dtype.kind == "f":
            if a.range.fits(dtype) or (source.dtype.kind == "f" and source.dtype.itemsize < dtype.itemsize):
                return a
            if isinstance(a, Scalar):  # the scalar unit need not round as NumPy does
                a = self.vector(a, FLOAT if source.dtype.kind == "f" else INT32)
            return self.vector(a, float_type(dtype))
        if source.dtype.kind != "f":
            return self.wrapped(a, dtype)
        if not expr.range.fits(INT32):
            raise too_wide(expr.origin, dtype)
        mode = "TRUNC"
        if source.op in ROUNDINGS:
            mode, source = source.op.upper(), source.args[0]
        type = float_type(source.dtype)
        if type == HALF and dtype.itemsize == 1:
            while _saturation_covers(source, dtype):
                source = source.args[0]
            target = dtype.name
        else:
            is_short = expr.range.fits(INT16) and mode in self.chip.cast_modes(type, INT16)
            target = INT16 if is_short else INT32
        return self.cast(self.vector(value_of(source), type), target, mode)

    def _comparison(self, expr: Expr, a: Value, b: Value) -> Vector:
        mode, dtype = expr.op.upper(), expr.args[0].dtype
        if dtype.kind == "f":
            if mode == "NE" and (a.range.nan or b.range.nan):  # a chip's NE is false for NaN
                return self.call("MaskNot", MASK, self.compare("EQ", float_type(dtype), a, b))
            return self.compare(mode, float_type(dtype), a, b)
        if all(x.range.fits(HALF) and (isinstance(x, Scalar) or BITS[x.type] <= 16) for x in (a, b)):
            return self.compare(mode, HALF, a, b)
        if min(a.range.magnitude, b.range.magnitude) < _EXACT_IN_FLOAT:
            # Rounding cannot take the larger one to the smaller, or past it.
            return self.compare(mode, FLOAT, a, b)
        # A difference may wrap around, but only equal numbers make it 0.
        if mode in ("LT", "LE"):
            a = self.binary("Min" if mode == "LT" else "Max", INT32, a, b)
        difference = self.binary("Sub", INT32, a, b)
        return self.compare("NE" if mode in ("LT", "NE") else "EQ", FLOAT, difference, Scalar.of(0))

    def _logic(self, op: str, masks: Sequence[Vector]) -> Vector:
        def logic(op: str, *operands: Vector) -> Vector:
            return self._logic(op, operands)

        match op:
            case "xor":
                return logic("and", logic("or", *masks), logic("not", logic("and", *masks)))
            case "where":
                condition, a, b = masks
                return logic("or", logic("and", condition, a), logic("and", logic("not", condition), b))
        function = {"and": "MaskAnd", "min": "MaskAnd", "or": "MaskOr", "max": "MaskOr", "not": "MaskNot"}[op]
        return self.call(function, MASK, *masks)

    def _float(self, expr: Expr, args: Sequence[Value]) -> Vector:
        op, type, a = expr.op, float_type(expr.dtype), args[0]
        if op in _BINARY:
            return self.binary(_BINARY[op], type, *args)
        if op in _UNARY:
            return self.unary(_UNARY[op], type, a)
        if op in ROUNDINGS:
            return self.cast(self.vector(a, FLOAT), FLOAT, op.upper())
        match op:
            case "where":
                return self.select(type, *args)
            case "neg":
                return self.binary("Mul", type, a, -1)
            case "tanh":
                wide = self.call("HyperbolicTangent", FLOAT, self.vector(a, FLOAT), scratch=(FLOAT, FLOAT))
                return self.vector(wide, type)
        operands, doublings = [self.vector(arg, FLOAT) for arg in args], str(_doublings(*expr.args))
        return self.call("ExactFmod", FLOAT, *operands, doublings, scratch=(FLOAT, FLOAT, MASK))

    def _integer(self, expr: Expr, args: Sequence[Value]) -> Vector:
        op, type, a, b = expr.op, _integer_type(expr, args), args[0], args[-1]
        count = b.number if isinstance(b, Scalar) else None
        match op:
            case "where":
                return self.select(type, *args)
            case "neg":
                return self.binary("Mul", type, a, -1)
            case "abs" if type in (HALF, FLOAT):
                return self.unary("Abs", type, a)
            case "abs":
                return self.binary("Max", type, a, self.binary("Mul", type, a, -1))
            case "not":
                ones = -1 if expr.dtype.kind == "i" else np.iinfo(expr.dtype).max
                return self.binary("Add", type, self.binary("Mul", type, a, -1), ones)
            case "and" | "or":
                return self.binary(f"{op.title()}Bits", type, a, b)
            case "xor":
                operands = self.vector(a, type), self.vector(b, type)
                either, both = (self.binary(function, type, *operands) for function in ("OrBits", "AndBits"))
                return self.binary("Sub", type, either, both)
            case "shl" if count is not None:  # a chip's own ShiftLeft keeps the sign bit
                return self.binary("Mul", type, a, 1 << count)
            case "shr" if count is not None and isinstance(a, Vector) and a.type == FLOAT and a.is_whole:
                scaled = self.binary("Mul", FLOAT, a, 2.0**-count)
                return self.cast(scaled, INT16 if expr.exact.fits(INT16) else INT32, "FLOOR")
            case "shr" if count is not None:
                return self.shift_right(type, a, count)
            case "shl" | "shr":
                direction, bits = "kLeft" if op == "shl" else "kRight", str(int(b.range.high).bit_length())
                operands = self.vector(a, INT32), self.vector(b, INT32)
                return self.call("ShiftBy", INT32, *operands, direction, bits, scratch=(INT32, INT32))
            case "floordiv":
                return self.floor_divide(a, b)
            case "mod":
                return self.remainder(a, b)
        return self.binary(_BINARY[op], type, a, b)


def float_type(dtype: np.dtype) -> str:
    return HALF if dtype == np.float16 else FLOAT


def check_type(expr: Expr) -> None:
    """A float64 is as good as a float32 only where it is known to be one."""
    if expr.dtype == np.float64 and not expr.exact.fits(FLOAT):
        widened = expr.op == "cast" and expr.args[0].dtype.kind == "f"
        if not widened:
            raise no_float64(expr.origin)


def check_operand(expr: Expr, origin: Origin) -> None:
    """For a use that needs all of an integer's bits."""
    if expr.dtype.kind in "iu" and not expr.range.fits(INT32):
        raise too_wide(origin, expr.dtype)


def no_float64(origin: Origin) -> Exception:
    return origin.refusal("float64", "ascend", "Convert with .astype(np.float32) first")


def too_wide(origin: Origin, dtype: np.dtype) -> Exception:
    what = f"{dtype} that may not fit 32 bits"
    return origin.refusal(what, "ascend", "Use .astype(np.int32) or dtype=np.int32, or clip it first")


def _integer_type(expr: Expr, args: Sequence[Value]) -> str:
    """The type to compute in: one that an operand has already, if that is enough, or else the narrowest."""
    operands = args[1:] if expr.op == "where" else args
    ranges = [expr.exact, *(operand.range for operand in operands)]
    # In floats, a product may be -0, which would show when the integer is cast to a float. A stencil's sums
    # soon outgrow half, and its taps are converted all at once.
    is_tap = any(isinstance(x, Vector) and not x.is_whole for x in operands)
    in_floats = expr.op in ("min", "max", "abs", "where") or (expr.op in ("add", "sub") and not is_tap)
    in_floats |= expr.op == "mul" and not is_tap and all(known.low >= 0 for known in ranges)
    present = [HALF if BITS[x.type] <= 8 else x.type for x in operands if isinstance(x, Vector)]
    for type in (*present, *[HALF] * (expr.op == "where"), INT16):
        is_usable = BITS[type] <= max(16, 8 * expr.dtype.itemsize) and (in_floats or type in (INT16, INT32))
        if is_usable and all(known.fits(type) for known in ranges):
            return type
    is_short = Range.of_dtype(expr.dtype).fits(INT16)
    if in_floats and not is_short and present and INT32 not in present and all(r.fits(FLOAT) for r in ranges):
        return FLOAT  # which is on the way from 16 bits to int32
    return INT16 if is_short else INT32


def _saturation_covers(expr: Expr, dtype: np.dtype) -> bool:
    """Whether ``expr`` only clips to a limit that a Cast to ``dtype`` keeps anyway."""
    if expr.op not in ("min", "max") or expr.args[1].op != "const":
        return False
    limit, limits = expr.args[1].value, np.iinfo(dtype)
    return limit >= limits.max if expr.op == "min" else limit <= limits.min


def _doublings(a: Expr, b: Expr) -> int:
    """How often a divisor can be doubled before it exceeds every finite dividend."""
    stored = a.args[0].dtype if a.op == "cast" and a.args[0].dtype == np.float16 else np.dtype(FLOAT)
    largest = min(a.range.magnitude, float(np.finfo(stored).max))
    least = max(b.range.low, -b.range.high, 2.0**b.range.step)
    return max(math.frexp(largest)[1] - math.frexp(least)[1], 0)

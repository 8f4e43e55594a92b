"""The graph's operations in OpenCL C, exact under fast-math. Ranges say which precautions can be left out."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rknn_sobel.codegen.dialects import OPENCL
from rknn_sobel.codegen.printer import Text, call, choice, infix, negated
from rknn_sobel.graph import Range
from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.operations import COMPARISONS, OPERATIONS, exact_range
from rknn_sobel.opencl.values import Value, c_type, computed_as, literal, width

_HALF_STEP, _LEAST_NORMAL_HALF, _HALF_OVERFLOW = -24, 2.0**-14, 65520
# Floats within 2**-30..2**30 can be multiplied and divided a few times without leaving the normal range.
_MODERATE = 30


@dataclass(frozen=True)
class Arithmetic:
    """With ``signed_zeros``, -0 and 0 are told apart, as they must be if something may divide by them."""

    signed_zeros: bool

    def const(self, scalar: np.generic) -> Value:
        dtype, number = scalar.dtype, scalar.item()
        if dtype.kind != "f" or (np.isfinite(number) and (number or not self.signed_zeros)):
            return literal(number, dtype)
        bits = np.array(number, computed_as(dtype)).view(f"u{computed_as(dtype).itemsize}")
        code = call(f"as_{c_type(dtype)}", f"{int(bits):#x}{'UL' if dtype == FLOAT64 else 'u'} + zero")
        return Value(code, dtype, 1, Range.of_values(scalar))

    def apply(self, op: str, dtype: np.dtype, args: Sequence[Value], *, relaxed: bool = False) -> Value:
        """Any operation that needs no decomposition. ``precision.py`` says which may be ``relaxed``."""
        lanes = max(arg.lanes for arg in args)
        exact = exact_range(op, dtype, [arg.range for arg in args])
        result = Value(Text(""), dtype, lanes, exact.stored_as(dtype))
        if op == "where":
            return _selection(result, _where(args, lanes), args[1:])
        if op in COMPARISONS:
            return result.written(self._compare(op, args[0], args[1], lanes))
        if op == "saturate":
            return result.written(_saturate(args[0], dtype))
        if op == "reinterpret":
            return result.written(_reinterpreted(args[0], result))
        if dtype == BOOL:
            return result.written(_logical(op, [arg.spread(lanes).code for arg in args]))
        if dtype.kind != "f":
            code = _converted(args[0], dtype) if op == "cast" else _integer(op, result, exact, args)
            return result.written(code if exact.fits(dtype) else _wrap(code, dtype))
        if op == "cast":
            return _to_float(result, args[0])
        if op in ("add", "sub", "mul"):
            return self._ring(op, result, exact, args, relaxed)
        if op in ("neg", "abs", "min", "max", "floor", "ceil", "rint"):
            return _selection(result, self._unrounded(op, args, lanes), args)
        code = _function(op, args, lanes, relaxed)
        return result.written(_to_half(code, exact, lanes) if dtype == FLOAT16 and op != "fmod" else code)

    def fenced(self, x: Value) -> Value:
        return x.written(_keep(x.code, x)) if x.dtype.kind == "f" else x

    def _is_ordinary(self, args: Sequence[Value]) -> bool:
        """Whether all that fast-math assumes of floats is true of these."""
        return all(arg.range.finite for arg in args) and not self.signed_zeros

    def _ring(self, op: str, result: Value, exact: Range, args: Sequence[Value], relaxed: bool) -> Value:
        """Sums and products that are exact in any grouping go unfenced."""
        (a, b), held = args, computed_as(result.dtype)
        bound = exact_range(op, held, [_regrouped(a), _regrouped(b)])
        if _is_moderate(bound, 2 * _MODERATE) and bound.fits(held) and not self.signed_zeros:
            code = OPENCL.apply(op, a.code, b.code)
            if exact.fits(result.dtype):
                return replace(result, code=code, regrouped=bound)
        else:
            # Fast-math takes x - x and x * 0 for 0, whatever x is.
            cancels = a.code == b.code and not (relaxed and op == "mul")
            left = _keep(a.code, a) if cancels or a.constant == 0 else _hidden(a)
            code = OPENCL.apply(op, left, _keep(b.code, b) if b.constant == 0 else _hidden(b))
        if result.dtype == FLOAT16 and not exact.fits(FLOAT16):
            return result.written(_to_half(code, exact, result.lanes))
        return result.written(code if relaxed else _keep(code, result))

    def _unrounded(self, op: str, args: Sequence[Value], lanes: int) -> Text:
        x = args[0]
        if op in ("min", "max"):
            operands = [arg.spread(lanes).code for arg in args]
            if self._is_ordinary(args):
                return call(op, *operands)
            return call(f"rs_{op}_{c_type(x.dtype, lanes)}", *operands, "zero")
        operand = _hidden(x) if self.signed_zeros else x.code
        return negated(operand) if op == "neg" else call("fabs" if op == "abs" else op, operand)

    def _compare(self, op: str, a: Value, b: Value, lanes: int) -> Text:
        if a.dtype.kind != "f" or self._is_ordinary([a, b]):
            code = OPENCL.apply(op, a.code, b.code)
        elif op == "ne" and a.code == b.code:
            code = call(f"rs_isnan_{a.c_type}", a.code, "zero")
        else:
            helper = f"{'!rs_eq' if op == 'ne' else 'rs_' + op}_{c_type(a.dtype, lanes)}"
            code = call(helper, a.spread(lanes).code, b.spread(lanes).code, "zero")
        return call(f"convert_int{width(lanes)}", code) if a.dtype.itemsize == 8 else code


def _keep(code: Text, like: Value) -> Text:
    return call(f"rs_keep_{like.c_type}", code, "zero")


def _hidden(x: Value) -> Text:
    return _keep(x.code, x) if x.regrouped else x.code


def _regrouped(x: Value) -> Range:
    return x.regrouped or _either_sign(x.range)


def _either_sign(values: Range) -> Range:
    return replace(values, low=-values.magnitude, high=values.magnitude)


def _is_moderate(values: Range, exponent: int = _MODERATE) -> bool:
    return values.finite and values.step >= -exponent and values.magnitude <= 2.0**exponent


def _selection(result: Value, code: Text, sources: Sequence[Value]) -> Value:
    """A result that the compiler can see through, to ``sources``."""
    if result.dtype.kind != "f":
        return result.written(code)
    bound = functools.reduce(Range.union, map(_regrouped, sources), _either_sign(result.range))
    return replace(result, code=code, regrouped=bound)


def _where(args: Sequence[Value], lanes: int) -> Text:
    condition, a, b = args
    wide_mask = condition.lanes > 1 and a.dtype.itemsize == 8
    mask = call(f"convert_long{lanes}", condition.code) if wide_mask else condition.code
    return choice(mask, a.spread(lanes).code, b.spread(lanes).code)


def _logical(op: str, args: Sequence[Text]) -> Text:
    if op == "not":
        return Text(f"!{args[0].within()}")
    return OPENCL.apply(OPERATIONS[op].on_bool or op, *args)


def _integer(op: str, result: Value, exact: Range, args: Sequence[Value]) -> Text:
    dtype, lanes = result.dtype, result.lanes
    a, b = args[0], args[-1]
    if op == "not":
        if dtype.kind == "u":
            return infix(a.code, "^", literal(Range.of_dtype(dtype).high, dtype).code)
        return Text(f"~{a.code.within()}")
    if op == "abs":
        return call(f"rs_abs_{result.c_type}", a.code)
    if op in ("min", "max"):
        return call(op, a.spread(lanes).code, b.spread(lanes).code)
    if op in ("floordiv", "mod") and min(a.range.low, b.range.low) < 0:
        return call(f"rs_{op}_{result.c_type}", a.spread(lanes).code, b.spread(lanes).code)
    if op == "neg":
        op, a = "sub", literal(0, dtype)
    if op in ("shl", "shr"):
        a = a.spread(lanes)
    held = computed_as(dtype)
    if op in ("add", "sub", "mul") and held.kind == "i" and not exact.fits(held):  # C leaves that undefined
        left, right = (call(f"as_u{x.c_type}", x.code) for x in (a, b))
        return call(f"as_{result.c_type}", OPENCL.apply(op, left, right))
    return OPENCL.apply(op, a.code, b.code)


def _wrap(code: Text, dtype: np.dtype) -> Text:
    """The low bits of an int."""
    if dtype.itemsize >= 4:
        return code
    if dtype.kind == "u":
        return infix(code, "&", Text(hex(np.iinfo(dtype).max)))
    spare = Text(str(32 - 8 * dtype.itemsize))
    return infix(infix(code, "<<", spare), ">>", spare)


def _converted(x: Value, dtype: np.dtype) -> Text:
    code = infix(x.code, "&", Text("1")) if x.dtype == BOOL and x.lanes > 1 else x.code
    return code if c_type(dtype) == c_type(x.dtype) else call(f"convert_{c_type(dtype, x.lanes)}", code)


def _reinterpreted(x: Value, result: Value) -> Text:
    """The compiler must not see the float: it would take its bits for those of a number, or lose its sign."""
    if x.dtype.kind == "f":
        return call(f"as_{result.c_type}", _keep(x.code, x))
    return _keep(call(f"as_{result.c_type}", x.code), result)


def _to_float(result: Value, x: Value) -> Value:
    if x.range.fits(result.dtype) or (x.dtype.kind == "f" and x.dtype.itemsize < result.dtype.itemsize):
        code = _converted(x, result.dtype)
        if code is x.code:
            return replace(result, code=code, regrouped=x.regrouped)
        return _selection(result, code, [x])
    if result.dtype != FLOAT16:
        return result.written(_keep(_converted(x.written(_hidden(x)), result.dtype), result))
    odd = x.dtype == FLOAT64
    code = call(f"rs_round_to_odd{width(x.lanes)}", x.code, "zero") if odd else _converted(x, FLOAT32)
    return result.written(_to_half(code, x.range, x.lanes))


def _to_half(code: Text, exact: Range, lanes: int) -> Text:
    """float32 has more than twice the bits, so rounding to it first changes no sum, product or quotient."""
    never_small = exact.step >= _HALF_STEP or max(exact.low, -exact.high) >= _LEAST_NORMAL_HALF
    normal = never_small and not exact.nan and exact.magnitude < _HALF_OVERFLOW - 1
    return call(f"rs_round{'_normal' if normal else ''}_half{width(lanes)}", code, "zero")


def _saturate(x: Value, dtype: np.dtype) -> Text:
    if computed_as(dtype) == INT32 != dtype:
        limits = (literal(limit, FLOAT32).code for limit in (np.iinfo(dtype).min, np.iinfo(dtype).max))
        return call(f"rs_saturate{width(x.lanes)}", x.code, *limits, "zero")
    number = call(f"rs_nan_to_zero{width(x.lanes)}", x.code, "zero")
    return call(f"convert_{c_type(dtype, x.lanes)}_sat", call("rint", number))


def _function(op: str, args: Sequence[Value], lanes: int, relaxed: bool) -> Text:
    """Division, and the functions of <math.h> that round."""
    x, divisor = args[0], args[-1].constant
    if op == "div" and x.dtype != FLOAT64 and divisor and all(_is_moderate(arg.range) for arg in args):
        numbers = (
            literal(number, FLOAT32).code for number in (divisor, float(np.float32(1) / np.float32(divisor)))
        )
        return call(f"rs_divide_by_constant{width(lanes)}", _hidden(x.spread(lanes)), *numbers, "zero")
    args = [arg.spread(lanes) for arg in args]
    if x.dtype != FLOAT64:
        name = f"estimate_{op}" if relaxed and op in ("div", "sqrt") else op
        codes = (arg.code if relaxed and op == "exp" else _hidden(arg) for arg in args)
        return call(f"rs_{name}_{args[0].c_type}", *codes, "zero")
    operands = [_keep(arg.code, arg) for arg in args]
    if op in ("div", "fmod", "hypot"):
        return call(f"rs_{op}_{args[0].c_type}", *operands, "zero")
    return _keep(call(op, *operands), args[0])  # the flag loosens only the functions on float

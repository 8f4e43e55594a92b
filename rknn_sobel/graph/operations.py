"""The table of scalar operations. The tracer, constant folding, ranges and the interpreter all read it.

A backend lists the operations that it has, and ``passes.decompose`` writes the others in terms of those.
Operands share one dtype, but for the condition of ``where``. Integers wrap around, and floats round to their
dtype at each step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rknn_sobel.graph import ranges
from rknn_sobel.graph.ranges import Range
from rknn_sobel.spec.wire import from_float32


@dataclass(frozen=True)
class Operation:
    """``decomposition`` is NumPy code in other operations. It gets a float16 as a float32."""

    name: str
    kinds: str  # of the operands' dtype, as NumPy's letters
    numpy: Any  # the ufunc, or a function
    range: Callable[..., Range] = ranges.anything  # of the result's dtype and the operands' ranges
    decomposition: Callable[..., Any] | None = None
    on_bool: str | None = None  # the operation that NumPy's function is on booleans
    commutes: bool = False
    exact: bool = True  # or else right within a tolerance
    expensive: bool = False

    def evaluate(self, dtype: np.dtype, *operands: Any) -> Any:
        """``dtype`` is the result's."""
        return self.numpy(np.asarray(*operands), dtype) if self.name in CONVERSIONS else self.numpy(*operands)


def _expm1(x: Any) -> Any:
    half = np.tanh(x / 2)  # keeps the digits that exp(x) - 1 loses near 0
    return np.where(abs(x) < 0.5, 2 * half / (1 - half), np.exp(x) - 1)


def _log1p(x: Any) -> Any:
    rounded = 1 + x
    return np.log(rounded) - np.where(abs(x) < 0.5, (rounded - 1 - x) / rounded, 0)


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(np.where(a == b, 0, -abs(a - b))))


def _hypot(a: Any, b: Any) -> Any:
    """In float64, as the C library computes it for float32."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    return np.where((abs(a) == np.inf) | (abs(b) == np.inf), np.inf, np.sqrt(x * x + y * y).astype(a.dtype))


def _fma(a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` of float32, whose product float64 holds exactly."""
    return (a.astype(np.float64) * b.astype(np.float64) + c.astype(np.float64)).astype(a.dtype)


_HUGE = 2.0**28  # from here on, x * x + 1 is x * x in every dtype


def _asinh(x: Any) -> Any:
    size = abs(x)
    near = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    result = np.where(size < _HUGE, near, np.log(size) + math.log(2))
    return np.where(x < 0, -result, result)


def _acosh(x: Any) -> Any:
    return np.where(x < _HUGE, np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)), np.log(x) + math.log(2))


def _atanh(x: Any) -> Any:
    result = np.log1p(2 * abs(x) / (1 - abs(x))) / 2
    return np.where(x < 0, -result, result)


def _function(name: str, numpy: np.ufunc, decomposition: Callable[..., Any] | None = None) -> Operation:
    """It has no range, since a device's own ``tanh`` need not keep to the true function's bounds."""
    return Operation(name, "f", numpy, decomposition=decomposition, exact=False, expensive=True)


_ROWS = (
    # Never to bool. A float that does not fit the integer type may give any value of it, but nothing worse.
    Operation("cast", "biuf", lambda x, dtype: x.astype(dtype), ranges.cast),
    # float32 to an integer: round to even, saturate, NaN to 0.
    Operation("saturate", "f", from_float32, ranges.any_of_dtype),
    # The same bits: between float32 and int32, or float64 and int64.
    Operation("reinterpret", "if", np.ndarray.view, ranges.any_of_dtype),
    Operation("where", "biuf", np.where, ranges.where),
    Operation("add", "iuf", np.add, ranges.add, on_bool="or", commutes=True),
    Operation("sub", "iuf", np.subtract, ranges.sub),
    Operation("mul", "iuf", np.multiply, ranges.mul, on_bool="and", commutes=True),
    Operation("neg", "iuf", np.negative, ranges.neg),
    Operation("abs", "if", np.absolute, ranges.absolute),
    Operation("min", "iuf", np.minimum, partial(ranges.extreme, min), on_bool="and", commutes=True),
    Operation("max", "iuf", np.maximum, partial(ranges.extreme, max), on_bool="or", commutes=True),
    Operation("lt", "iuf", np.less, ranges.less),
    Operation("le", "iuf", np.less_equal, ranges.less_equal),
    Operation("eq", "iuf", np.equal, ranges.equal, commutes=True),
    Operation("ne", "iuf", np.not_equal, ranges.not_equal, commutes=True),
    Operation("and", "biu", np.bitwise_and, ranges.bitwise_and, commutes=True),
    Operation("or", "biu", np.bitwise_or, ranges.bitwise, commutes=True),
    Operation("xor", "biu", np.bitwise_xor, ranges.bitwise, commutes=True),
    Operation("not", "biu", np.invert, ranges.invert),
    # The count is in 0..bits-1.
    Operation("shl", "iu", np.left_shift, partial(ranges.shift, int.__lshift__)),
    Operation("shr", "iu", np.right_shift, partial(ranges.shift, int.__rshift__)),
    # The divisor is never 0 or -1.
    Operation("floordiv", "iu", np.floor_divide, ranges.floordiv, expensive=True),
    Operation("mod", "iu", np.remainder, ranges.mod, expensive=True),
    Operation("div", "f", np.divide, ranges.div, expensive=True),
    Operation("fmod", "f", np.fmod, ranges.fmod, expensive=True),
    Operation("sqrt", "f", np.sqrt, ranges.sqrt, expensive=True),
    Operation("floor", "f", np.floor, partial(ranges.rounding, np.floor)),
    Operation("ceil", "f", np.ceil, partial(ranges.rounding, np.ceil)),
    Operation("rint", "f", np.rint, partial(ranges.rounding, np.rint)),
    Operation("fma", "f", _fma, ranges.fma, decomposition=_fma),
    Operation("hypot", "f", np.hypot, decomposition=_hypot, expensive=True),
    _function("exp", np.exp),
    _function("log", np.log),
    _function("pow", np.power),
    _function("sin", np.sin),
    _function("cos", np.cos),
    _function("tan", np.tan),
    _function("tanh", np.tanh),
    _function("atan", np.arctan),
    _function("atan2", np.arctan2),
    _function("expm1", np.expm1, _expm1),
    _function("log1p", np.log1p, _log1p),
    _function("logaddexp", np.logaddexp, _logaddexp),
    _function("exp2", np.exp2, lambda x: 2**x),
    _function("log2", np.log2, lambda x: np.log(x) / math.log(2)),
    _function("log10", np.log10, lambda x: np.log(x) / math.log(10)),
    _function("sinh", np.sinh, lambda x: (np.expm1(x) - np.expm1(-x)) / 2),
    _function("cosh", np.cosh, lambda x: (np.exp(x) + np.exp(-x)) / 2),
    _function("asin", np.arcsin, lambda x: np.arctan2(x, np.sqrt((1 - x) * (1 + x)))),
    _function("acos", np.arccos, lambda x: np.arctan2(np.sqrt((1 - x) * (1 + x)), x)),
    _function("asinh", np.arcsinh, _asinh),
    _function("acosh", np.arccosh, _acosh),
    _function("atanh", np.arctanh, _atanh),
)

OPERATIONS = {row.name: row for row in _ROWS}
CONVERSIONS = ("cast", "saturate", "reinterpret")
COMPARISONS = ("lt", "le", "eq", "ne")
ROUNDINGS = ("floor", "ceil", "rint")
APPROXIMATE = frozenset(row.name for row in _ROWS if not row.exact)
# What a backend must have, or refuse.
PRIMITIVES = frozenset(row.name for row in _ROWS if row.decomposition is None)


def exact_range(op: str, dtype: np.dtype, args: Sequence[Range]) -> Range:
    """The range of an operation's result, before it is wrapped or rounded to ``dtype``."""
    return OPERATIONS[op].range(dtype, *args)

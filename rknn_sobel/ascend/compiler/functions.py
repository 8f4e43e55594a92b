"""The functions that the chips have no call for, in operations that they have. All take float32."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph import Range, Table
from rknn_sobel.spec import Dim

_SMALL_POWERS = frozenset(range(-8, 9)) - {0}  # each product adds half an ulp of error
_LEAST_EXPONENT, _EXPONENTS = 126, 130  # as a float32 stores them: from 0.5 up
_MIDDLE_BITS = 7  # times a mantissa, they fit an int32
_MIDDLE = 2**_MIDDLE_BITS - 1
_PRECISION = 256


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    return functools.reduce(lambda total, c: total * x + c, coefficients[-2::-1], coefficients[-1])


@functools.cache
def _turns() -> list[Table]:
    """For each exponent, the fraction of a turn that a step of the mantissa is, in four parts.

    The first is in 2**-32 turns, and two have the next bits. The last is the rest, as a float.
    """

    def arccot(n: int) -> int:
        return sum(
            (-1) ** k * ((1 << _PRECISION) // n ** (2 * k + 1) // (2 * k + 1)) for k in range(_PRECISION // 4)
        )

    turn, low_bits = 8 * (4 * arccot(5) - arccot(239)), 40  # Machin's formula
    bits = 32 + 2 * _MIDDLE_BITS + low_bits
    exponents = range(_LEAST_EXPONENT - 150, _LEAST_EXPONENT - 150 + _EXPONENTS)
    fractions = [(1 << (_PRECISION + bits + exponent)) // turn % (1 << bits) for exponent in exponents]
    parts = {
        "turns_high": np.array([f >> (bits - 32) for f in fractions], np.uint32).view(np.int32),
        "turns_upper": np.array([(f >> (low_bits + _MIDDLE_BITS)) & _MIDDLE for f in fractions], np.int32),
        "turns_lower": np.array([(f >> low_bits) & _MIDDLE for f in fractions], np.int32),
        "turns_low": np.array([f % (1 << low_bits) / 2 ** (bits - 32) for f in fractions], np.float32),
    }
    return [Table(name, x.dtype, (Dim.of(_EXPONENTS),), Range.of_values(x), x) for name, x in parts.items()]


def _reduced(x: Any) -> tuple[Any, Any]:
    """``abs(x)`` as quarter turns and a rest. Integers wrap as turns do, so any size is right."""
    size = abs(x)
    bits = size.view(np.int32)
    row = np.minimum(np.maximum((bits >> 23) - _LEAST_EXPONENT, 0), _EXPONENTS - 1)
    high, upper, lower, low = map(row.look_up, _turns())
    mantissa = (bits & 0x7FFFFF) + 0x800000
    least = mantissa * lower
    more = mantissa * upper + (least >> _MIDDLE_BITS)
    phase = mantissa * high + (more >> _MIDDLE_BITS)
    dropped = ((more & _MIDDLE) << _MIDDLE_BITS) + (least & _MIDDLE)
    fine = dropped.astype(np.float32) / 4**_MIDDLE_BITS + mantissa.astype(np.float32) * low
    quarters = (phase + (1 << 29)) >> 30
    rest = ((phase - (quarters << 30)).astype(np.float32) + fine) * (2 * math.pi / 2**32)
    is_small = size < math.pi / 4
    return np.where(is_small, 0, quarters), np.where(is_small, size, rest + (size - size))  # inf gives NaN


def _sine(quarters: Any, rest: Any) -> Any:
    square = rest * rest
    terms = [(-1) ** (n // 2) / math.factorial(n) for n in range(11)]
    sine = rest + rest * square * _polynomial(square, terms[3::2])
    value = np.where((quarters & 1) == 0, sine, _polynomial(square, terms[::2]))
    return np.where((quarters & 2) == 0, value, -value)


def _odd(x: Any, value: Any) -> Any:
    return np.where(x < 0, -value, value)


def _sin(x: Any) -> Any:
    return _odd(x, _sine(*_reduced(x)))


def _cos(x: Any) -> Any:
    quarters, rest = _reduced(x)
    return _sine(quarters + 1, rest)


def _atan_within_one(x: Any) -> Any:
    """Of 0..1. Past tan(pi / 8) it is measured from 1, so that Taylor's series is short."""
    is_far = x > math.sqrt(2) - 1
    near = np.where(is_far, (x - 1) / (x + 1), x)
    square = near * near
    angle = near + near * square * _polynomial(square, [(-1) ** n / (2 * n + 1) for n in range(1, 9)])
    return np.where(is_far, angle + math.pi / 4, angle)


def _atan(x: Any) -> Any:
    angle = _atan_within_one(np.minimum(abs(x), 1 / abs(x)))
    return _odd(x, np.where(abs(x) > 1, math.pi / 2 - angle, angle))


def _has_sign(x: Any) -> Any:
    return x.view(np.int32).astype(np.float32) < 0


def _atan2(y: Any, x: Any) -> Any:
    least, most = np.minimum(abs(x), abs(y)), np.maximum(abs(x), abs(y))
    angle = _atan_within_one(np.where(most == 0, 0, np.where(least == most, 1, least / most)))
    angle = np.where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = np.where(_has_sign(x), math.pi - angle, angle)
    return np.where(_has_sign(y), -angle, angle)


def _hypot(a: Any, b: Any) -> Any:
    least, most = np.minimum(abs(a), abs(b)), np.maximum(abs(a), abs(b))
    ratio = np.where(most == 0, 0, least / most)
    return np.where((abs(a) == np.inf) | (abs(b) == np.inf), np.inf, most * np.sqrt(1 + ratio * ratio))


def _power(a: Any, b: Any) -> Any:
    if (exponent := b.constant) in _SMALL_POWERS:
        return functools.reduce(operator.mul, [a if exponent > 0 else 1 / a] * abs(int(exponent)))
    size = np.where((b == 0) | (abs(a) == 1), 1, np.exp(b * np.log(abs(a))))
    size, is_whole = np.where(b == 1, abs(a), size), np.floor(b) == b
    signed = np.where(_has_sign(a) & is_whole & (np.floor(b / 2) * 2 != b), -size, size)
    return np.where((a < 0) & (a > -np.inf) & ~is_whole, np.nan, signed)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: np.sin(x) / np.cos(x),
    "atan": _atan,
    "atan2": _atan2,
    "hypot": _hypot,
    "pow": _power,
}

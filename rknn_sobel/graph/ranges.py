"""Value ranges: what lets a backend pick narrow types, and skip or cheapen rounding."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_FINEST = -1074  # float64's least step, as a power of two


@dataclass(frozen=True)
class Range:
    """Values lie in ``low..high`` or, if ``nan``, are NaN. Finite ones are multiples of ``2**step``."""

    low: float
    high: float
    nan: bool = False
    step: int = 0

    @staticmethod
    @functools.cache
    def of_dtype(dtype: np.dtype) -> Range:
        if dtype.kind == "f":
            return Range(-math.inf, math.inf, True, _least_step(dtype))
        return Range(0, 1) if dtype.kind == "b" else Range(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    @staticmethod
    def of_values(values: Any) -> Range:
        array = np.asarray(values)
        if array.dtype.kind != "f":
            return Range(int(array.min()), int(array.max()))
        numbers = np.unique(array[~np.isnan(array)]).tolist() or [0.0]
        steps = [_step_of(number) for number in numbers if number and math.isfinite(number)]
        return Range(numbers[0], numbers[-1], bool(np.isnan(array).any()), min(steps, default=0))

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def finite(self) -> bool:
        return not self.nan and self.magnitude < math.inf

    def fits(self, dtype: Any) -> bool:
        """Whether ``dtype`` holds every value exactly."""
        dtype = np.dtype(dtype)
        if dtype.kind != "f":
            limits = Range.of_dtype(dtype)
            return not self.nan and self.step >= 0 and limits.low <= self.low and self.high <= limits.high
        info = np.finfo(dtype)
        return (
            self.step >= _least_step(dtype)
            and self.magnitude <= float(info.max)
            and self.magnitude <= 2 ** (self.step + info.nmant + 1)
        )

    def union(self, other: Range) -> Range:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Range(low, high, self.nan or other.nan, min(self.step, other.step))

    def stored_as(self, dtype: np.dtype) -> Range:
        """The range after wrapping or rounding to ``dtype``."""
        if dtype.kind != "f":
            return Range(int(self.low), int(self.high)) if self.fits(dtype) else Range.of_dtype(dtype)
        with np.errstate(
            all="ignore"
        ):  # rounding is monotonic, so the rounded bounds bound the rounded values
            low, high = (float(dtype.type(bound)) for bound in (self.low, self.high))
        return Range(low, high, self.nan, max(self.step, _least_step(dtype)))


ANYTHING = Range(-math.inf, math.inf, True, _FINEST)


def _least_step(dtype: np.dtype) -> int:
    info = np.finfo(dtype)
    return int(info.minexp - info.nmant)


def _step_of(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return (numerator & -numerator).bit_length() - denominator.bit_length()


def _spanning(values: Iterable[float], nan: bool = False, step: int = 0) -> Range:
    corners = list(values)
    if any(corner != corner for corner in corners):
        return ANYTHING
    return Range(min(corners), max(corners), nan, max(step, _FINEST))


def exact_range(op: str, dtype: np.dtype, args: Sequence[Range]) -> Range:
    """The range of an operation's result, before it is wrapped or rounded to ``dtype``."""
    a, b = args[0], args[-1]
    nan = a.nan or b.nan
    match op:
        case "cast" if dtype.kind == "f":
            return a
        case "cast":
            return Range(math.trunc(a.low), math.trunc(a.high)) if a.finite else ANYTHING
        case "saturate":
            return Range.of_dtype(dtype)
        case "where":
            return args[1].union(args[2])
        case "neg":
            return Range(-a.high, -a.low, nan, a.step)
        case "abs":
            return Range(max(a.low, -a.high, 0), a.magnitude, nan, a.step)
        case "min" | "max":
            pick = min if op == "min" else max
            return Range(pick(a.low, b.low), pick(a.high, b.high), nan, min(a.step, b.step))
        case "add" | "sub":
            low, high = (b.low, b.high) if op == "add" else (-b.high, -b.low)
            nan |= (a.high, low) == (math.inf, -math.inf) or (a.low, high) == (-math.inf, math.inf)
            return _spanning([a.low + low, a.high + high], nan, min(a.step, b.step))
        case "mul":
            products = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
            return _spanning(products, not (a.finite and b.finite), a.step + b.step)
    if op in ("lt", "le", "eq", "ne"):
        return _comparison(op, a, b)
    return _float_range(op, a, b) if dtype.kind == "f" else _integer_range(op, dtype, a, b)


def _comparison(op: str, a: Range, b: Range) -> Range:
    if op == "ne":
        equal = _comparison("eq", a, b)
        return Range(1 - equal.high, 1 - equal.low)
    always, never = {
        "lt": (a.high < b.low, a.low >= b.high),
        "le": (a.high <= b.low, a.low > b.high),
        "eq": (a.low == a.high == b.low == b.high, a.high < b.low or a.low > b.high),
    }[op]
    return Range(int(always and not a.nan and not b.nan), int(not never))


def _float_range(op: str, a: Range, b: Range) -> Range:
    if op in ("floor", "ceil", "rint"):
        low, high = (float(getattr(np, op)(bound)) for bound in (a.low, a.high))
        return Range(low, high, a.nan, max(a.step, 0))
    if op == "div" and b.finite and (b.low > 0 or b.high < 0):
        by_power_of_two = b.low == b.high and math.frexp(b.magnitude)[0] == 0.5
        quotients = [x / y for x in (a.low, a.high) for y in (b.low, b.high)]
        return _spanning(quotients, a.nan, a.step - b.step if by_power_of_two else _FINEST)
    if op == "sqrt" and a.high >= 0:
        return Range(math.sqrt(max(a.low, 0)), math.sqrt(a.high), a.nan or a.low < 0, _FINEST)
    if op == "fmod" and a.finite and b.finite and (b.low > 0 or b.high < 0):
        low, high = max(min(a.low, 0), -b.magnitude), min(max(a.high, 0), b.magnitude)
        return Range(low, high, False, min(a.step, b.step))
    return ANYTHING  # a device's own exp or tanh need not keep to the true function's bounds


def _integer_range(op: str, dtype: np.dtype, a: Range, b: Range) -> Range:
    a_low, a_high, b_low, b_high = int(a.low), int(a.high), int(b.low), int(b.high)
    if op == "not":
        top = -1 if dtype.kind == "i" else int(Range.of_dtype(dtype).high)
        return Range(top - a_high, top - a_low)
    if op in ("shl", "shr"):
        counts = [min(max(count, 0), 8 * dtype.itemsize - 1) for count in (b_low, b_high)]
        return _spanning(x << n if op == "shl" else x >> n for x in (a_low, a_high) for n in counts)
    if op == "floordiv":
        divisors = [d for d in (b_low, -2, 1, b_high) if b_low <= d <= b_high and d not in (0, -1)] or [1]
        return _spanning(x // d for x, d in itertools.product((a_low, a_high), divisors))
    if op == "mod":
        high = max(b_high - 1, 0)
        return Range(min(b_low + 1, 0), min(high, a_high) if a_low >= 0 else high)
    if op == "and" and (a_low >= 0 or b_low >= 0):
        return Range(0, min(high for low, high in ((a_low, a_high), (b_low, b_high)) if low >= 0))
    bits = max((~bound if bound < 0 else bound).bit_length() for bound in (a_low, a_high, b_low, b_high))
    return Range(-(1 << bits) if min(a_low, b_low) < 0 else 0, (1 << bits) - 1)

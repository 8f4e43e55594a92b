"""Value ranges: what lets a backend pick narrow types, and skip or cheapen rounding."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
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


# The operations' rules. Each gives the range of a result before it is wrapped or rounded to its dtype.


def anything(dtype: np.dtype, *args: Range) -> Range:
    return ANYTHING


def cast(dtype: np.dtype, a: Range) -> Range:
    return a if dtype.kind == "f" else Range(math.trunc(a.low), math.trunc(a.high)) if a.finite else ANYTHING


def fma(dtype: np.dtype, a: Range, b: Range, c: Range) -> Range:
    return add(dtype, mul(dtype, a, b), c)


def any_of_dtype(dtype: np.dtype, a: Range) -> Range:
    return Range.of_dtype(dtype)


def where(dtype: np.dtype, condition: Range, a: Range, b: Range) -> Range:
    return a.union(b)


def neg(dtype: np.dtype, a: Range) -> Range:
    return Range(-a.high, -a.low, a.nan, a.step)


def absolute(dtype: np.dtype, a: Range) -> Range:
    return Range(max(a.low, -a.high, 0), a.magnitude, a.nan, a.step)


def extreme(pick: Callable[[float, float], float], dtype: np.dtype, a: Range, b: Range) -> Range:
    return Range(pick(a.low, b.low), pick(a.high, b.high), a.nan or b.nan, min(a.step, b.step))


def add(dtype: np.dtype, a: Range, b: Range) -> Range:
    cancels = (a.high, b.low) == (math.inf, -math.inf) or (a.low, b.high) == (-math.inf, math.inf)
    return _spanning([a.low + b.low, a.high + b.high], a.nan or b.nan or cancels, min(a.step, b.step))


def total(a: Range, count: int) -> Range:
    """Of a sum of up to so many values, and of each step toward it, if none is rounded."""
    if not a.finite:
        return ANYTHING
    count = min(count, 2**31 - 1)  # which no array exceeds
    return Range(min(a.low, 0) * count, max(a.high, 0) * count, False, a.step)


def sub(dtype: np.dtype, a: Range, b: Range) -> Range:
    return add(dtype, a, neg(dtype, b))


def mul(dtype: np.dtype, a: Range, b: Range) -> Range:
    products = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return _spanning(products, not (a.finite and b.finite), a.step + b.step)


def _truth(a: Range, b: Range, *, always: bool, never: bool) -> Range:
    return Range(int(always and not a.nan and not b.nan), int(not never))


def less(dtype: np.dtype, a: Range, b: Range) -> Range:
    return _truth(a, b, always=a.high < b.low, never=a.low >= b.high)


def less_equal(dtype: np.dtype, a: Range, b: Range) -> Range:
    return _truth(a, b, always=a.high <= b.low, never=a.low > b.high)


def equal(dtype: np.dtype, a: Range, b: Range) -> Range:
    return _truth(a, b, always=a.low == a.high == b.low == b.high, never=a.high < b.low or a.low > b.high)


def not_equal(dtype: np.dtype, a: Range, b: Range) -> Range:
    return invert(dtype, equal(dtype, a, b))


def rounding(function: Callable[[float], float], dtype: np.dtype, a: Range) -> Range:
    return Range(float(function(a.low)), float(function(a.high)), a.nan, max(a.step, 0))


def div(dtype: np.dtype, a: Range, b: Range) -> Range:
    if not b.finite or b.low <= 0 <= b.high:
        return ANYTHING
    by_power_of_two = b.low == b.high and math.frexp(b.magnitude)[0] == 0.5
    quotients = [x / y for x in (a.low, a.high) for y in (b.low, b.high)]
    return _spanning(quotients, a.nan, a.step - b.step if by_power_of_two else _FINEST)


def sqrt(dtype: np.dtype, a: Range) -> Range:
    if a.high < 0:
        return ANYTHING
    return Range(math.sqrt(max(a.low, 0)), math.sqrt(a.high), a.nan or a.low < 0, _FINEST)


def fmod(dtype: np.dtype, a: Range, b: Range) -> Range:
    if not (a.finite and b.finite) or b.low <= 0 <= b.high:
        return ANYTHING
    low, high = max(min(a.low, 0), -b.magnitude), min(max(a.high, 0), b.magnitude)
    return Range(low, high, False, min(a.step, b.step))


def invert(dtype: np.dtype, a: Range) -> Range:
    top = -1 if dtype.kind == "i" else Range.of_dtype(dtype).high
    return Range(top - a.high, top - a.low)


def shift(function: Callable[[int, int], int], dtype: np.dtype, a: Range, b: Range) -> Range:
    counts = [min(max(int(count), 0), 8 * dtype.itemsize - 1) for count in (b.low, b.high)]
    return _spanning(function(int(x), count) for x in (a.low, a.high) for count in counts)


def floordiv(dtype: np.dtype, a: Range, b: Range) -> Range:
    divisors = [d for d in (b.low, -2, 1, b.high) if b.low <= d <= b.high and d not in (0, -1)] or [1]
    return _spanning(x // d for x, d in itertools.product((a.low, a.high), divisors))


def mod(dtype: np.dtype, a: Range, b: Range) -> Range:
    high = max(b.high - 1, 0)
    return Range(min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high)


def bitwise(dtype: np.dtype, a: Range, b: Range) -> Range:
    bits = max(int(max(-1 - x.low, x.high)).bit_length() for x in (a, b))
    return Range(-(1 << bits) if min(a.low, b.low) < 0 else 0, (1 << bits) - 1)


def bitwise_and(dtype: np.dtype, a: Range, b: Range) -> Range:
    masks = [x.high for x in (a, b) if x.low >= 0]
    return Range(0, min(masks)) if masks else bitwise(dtype, a, b)

"""Discrete Fourier transforms of a few values, written out. Each is a pair: real and imaginary."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

Pair = tuple[Any, Any]


def times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def transform(values: Sequence[Pair]) -> list[Pair]:
    """Of 1, 2, 4 or 8 values, or of an odd number."""
    count = len(values)
    if count % 2:
        return _odd(values)
    halves = zip(transform(values[::2]), transform(values[1::2]), strict=True)
    pairs = [_turned(even, odd, 8 * at // count) for at, (even, odd) in enumerate(halves)]
    return [pair[side] for side in (0, 1) for pair in pairs]


def _turned(a: Pair, b: Pair, eighths: int) -> tuple[Pair, Pair]:
    """``a`` plus and minus ``b``, once that is turned clockwise by up to three eighths of a circle."""
    if eighths % 2:
        b = (b[0] + b[1]) * math.sqrt(0.5), (b[1] - b[0]) * math.sqrt(0.5)
    if eighths >= 2:
        return (a[0] + b[1], a[1] - b[0]), (a[0] - b[1], a[1] + b[0])
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def _odd(values: Sequence[Pair]) -> list[Pair]:
    """Values ``j`` and ``-j`` share a cosine, and so do results ``k`` and ``-k``."""
    count, steps = len(values), range(1, len(values) // 2 + 1)
    sums = [[values[j][part] + values[-j][part] for j in steps] for part in (0, 1)]
    gaps = [[values[j][part] - values[-j][part] for j in steps] for part in (0, 1)]
    results = [(sum(sums[0], values[0][0]), sum(sums[1], values[0][1]))] * count
    for k in steps:
        angles = [2 * math.pi * j * k / count for j in steps]
        even = [values[0][part] + _weighted(sums[part], [*map(math.cos, angles)]) for part in (0, 1)]
        odd = [_weighted(gaps[part], [*map(math.sin, angles)]) for part in (0, 1)]
        results[k], results[-k] = _turned((even[0], even[1]), (odd[0], odd[1]), 2)
    return results


def _weighted(values: Sequence[Any], weights: Sequence[float]) -> Any:
    first, *others = (value * weight for value, weight in zip(values, weights, strict=True))
    return sum(others, first)

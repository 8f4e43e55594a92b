"""``ranges=``: the values that an input takes. Only test data follows them; generated code never does."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rknn_sobel.errors import SpecError
from rknn_sobel.spec.signature import Shape, TensorSpec

Bounds = tuple[float, float]  # both are included


def checked(ranges: Any, inputs: Sequence[TensorSpec]) -> dict[str, Bounds]:
    """The ranges in plain Python numbers, if each is valid for its input."""
    if not isinstance(ranges, Mapping):
        raise SpecError(f"ranges= maps inputs to (low, high). Write ranges={{{inputs[0].name!r}: (0, 1)}}.")
    tensors = {tensor.name: tensor for tensor in inputs}
    if unknown := [name for name in ranges if name not in tensors]:
        raise SpecError(f"ranges= names {unknown[0]!r}, which is no input. Use {', '.join(tensors)}.")
    return {name: _checked_pair(tensors[name], pair) for name, pair in ranges.items()}


def _checked_pair(tensor: TensorSpec, pair: Any) -> Bounds:
    ends: Any = pair.tolist() if isinstance(pair, np.ndarray) else pair
    given = f"the range of {tensor.name}, {ends!r:.60},"
    if not isinstance(ends, tuple | list) or [isinstance(end, numbers.Real) for end in ends] != [True, True]:
        raise SpecError(f"{given} is not two numbers. Write (low, high).")
    low, high = (int(end) if isinstance(end, numbers.Integral) else float(end) for end in ends)
    least, most = limits(tensor.dtype)
    if not (least <= low <= most and least <= high <= most):
        raise SpecError(f"{given} does not fit {tensor.dtype}. Give finite ends from {least} to {most}.")
    if low > high:
        raise SpecError(f"{given} is empty. Put the low end first.")
    if tensor.dtype.kind != "f" and math.ceil(low) > math.floor(high):
        raise SpecError(f"{given} holds no {tensor.dtype}. Give whole numbers.")
    return low, high


def limits(dtype: np.dtype) -> Bounds:
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def in_dtype(bounds: Bounds, dtype: np.dtype) -> Bounds:
    """The least and the greatest value of the dtype inside: float32's nearest to 0.1 is above it."""
    least, most = limits(dtype)
    low, high = (min(max(end, least), most) for end in bounds)
    if dtype.kind != "f":
        return math.ceil(low), max(math.ceil(low), math.floor(high))
    first, last = dtype.type(low), dtype.type(high)
    first = first if float(first) >= low else np.nextafter(first, dtype.type(np.inf))
    last = last if float(last) <= high else np.nextafter(last, dtype.type(-np.inf))
    return (float(first), float(last)) if first <= last else (float(dtype.type(low)),) * 2


def draw(generator: np.random.Generator, shape: Shape, dtype: np.dtype, bounds: Bounds) -> np.ndarray:
    """Uniform values from as much of the bounds as the dtype holds."""
    if dtype.kind == "f":
        return stretch(generator.random(shape), dtype, bounds)
    low, high = in_dtype(bounds, dtype)
    return np.asarray(generator.integers(int(low), int(high), shape, dtype, endpoint=True))


def stretch(shares: Any, dtype: np.dtype, bounds: Bounds) -> np.ndarray:
    """Values from 0 to 1, moved to the bounds."""
    low, high = in_dtype(bounds, dtype)
    values = np.clip(float(low) * (1 - shares) + float(high) * shares, low, high)
    if dtype.kind == "f":
        return np.asarray(values).astype(dtype)
    whole = np.minimum(np.rint(values), np.nextafter(2.0**63, 0)).astype(np.int64)
    return np.asarray(np.clip(whole, low, high)).astype(dtype)

"""Arrays on their way between the two interpreters: whole, or as a summary."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np

_IN_A_SUMMARY = 64


def load_arrays(path: str | Path) -> list[np.ndarray]:
    """What ``np.savez(path, *arrays)`` wrote."""
    with np.load(path, allow_pickle=False) as saved:
        return [saved[f"arr_{position}"] for position in range(len(saved.files))]


def some_values(array: np.ndarray, count: int) -> np.ndarray:
    """At most ``count`` values, from places that depend on the array's size alone."""
    return array.flat[_places(array.size, count)]


@functools.cache
def _places(size: int, count: int) -> np.ndarray:
    """Random, since a stride would see one channel or one column."""
    return np.arange(size) if size <= count else np.sort(np.random.default_rng(0).integers(0, size, count))


def summary(array: np.ndarray) -> dict[str, Any]:
    """Its shape, the range of its finite values, and a few of them."""
    finite = np.isfinite(array)
    values = array if finite.all() else array[finite]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    some = some_values(array, _IN_A_SUMMARY).astype(np.float64).tolist()
    return {"shape": array.shape, "is_float": array.dtype.kind == "f", "low": low, "high": high, "some": some}

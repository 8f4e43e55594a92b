"""Searching a sorted table, and turning flat indices into coordinates and back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.tensors import Counter, Node
from rknn_sobel.graph.tracer import ufuncs
from rknn_sobel.graph.tracer.array import Array, as_array, as_node, call, is_symbolic
from rknn_sobel.graph.tracer.bounds import range_of
from rknn_sobel.graph.tracer.functions import methods, numpy
from rknn_sobel.graph.tracer.state import Refusal, agree, current, node, require, stored
from rknn_sobel.spec import Dim

_LONGEST_SCANNED = 16  # comparing with each entry needs no gather
_MOST_DIGITS = 7


def _comparable(table: Any, values: Array, side: str) -> tuple[Array, Array]:
    """Both in one dtype. A constant float64 table is rounded so that float32 values fall as they would."""
    is_narrow = values.dtype.itemsize <= 2 or values.dtype == FLOAT32
    if not is_symbolic(table) and is_narrow and np.result_type(np.asarray(table), values.dtype) == FLOAT64:
        exact = np.asarray(table, FLOAT64)
        with np.errstate(over="ignore", under="ignore"):
            near = exact.astype(FLOAT32)
            is_past, toward = (near < exact, np.inf) if side == "right" else (near > exact, -np.inf)
            table = np.where(is_past, np.nextafter(near, np.float32(toward)), near)
    entries = as_array(table)
    dtype = np.result_type(entries.dtype, values.dtype, np.uint8)
    return entries.astype(dtype), values.astype(dtype)


def _search(table: Any, values: Array, side: str) -> Array:
    """How many of the sorted entries come before each value, as int32. NaN sorts last."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    entries, values = _comparable(table, values, side)
    if entries.ndim != 1:
        raise ValueError("the table must have one dimension")
    length = entries.shape[0]

    def is_before(entry: Array) -> Array:
        if side == "right":
            return (entry <= values) | (values != values)
        return (entry < values) | ((values != values) & (entry == entry))

    count = call("zeros", (), INT32)
    if isinstance(length, int) and length <= _LONGEST_SCANNED:
        return sum((is_before(entries[at]) for at in range(length)), count)
    if isinstance(length, int):
        while length > 1:
            half = length // 2
            count, length = count + is_before(entries[count + (half - 1)]) * np.int32(half), length - half
        return count + is_before(entries[count])
    (size,) = entries.node.shape
    require(16**_MOST_DIGITS - 1 - size, "the table is too long")
    digits = sum((Dim.apply("min", size // 16**digit, 1) for digit in range(_MOST_DIGITS)), Dim.of(0))

    def with_digit(found: Node, done: Dim) -> Node:
        """Each round finds one hexadecimal digit, so that a short table takes few."""
        count = Array(found)
        unit = 1 << Array(node("index", INT32, (), value=4 * (digits - 1 - done)))
        for step in (8 * unit, 4 * unit, 2 * unit, unit):
            last = count + (step - 1)
            count = call("where", (last < length) & is_before(entries[last]), count + step, count)
        return count.node

    return Array(_repeated(digits, call("zeros", values.shape, INT32).node, with_digit))


def _repeated(count: Dim, first: Node, step: Callable[[Node, Dim], Node]) -> Node:
    """A loop of the graph, which carries one array. ``step`` gets that, and how many rounds are done."""
    state = current()
    counter = Counter(f"{intervals.COUNTER}{next(state.counters)}", count)
    x = node("state", first.dtype, first.shape, [first], counter)
    state.loops, state.spans[counter.name] = (*state.loops, counter), count
    x.value = node("carry", x.dtype, x.shape, [x, stored(step(x, Dim.of(counter.name)))])
    state.loops = state.loops[:-1]
    return x.value


@numpy("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Node:
    table = a if sorter is None else call("take", a, sorter)
    return as_node(_search(table, as_array(v), side), ufuncs.INT64)


@numpy("digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    side = "left" if right else "right"
    edges = as_array(bins) if is_symbolic(bins) else np.asarray(bins)
    is_falling = edges[0] > edges[-1]
    found = Array(searchsorted(np.where(is_falling, edges[::-1], edges), x, side))
    return call("where", is_falling, edges.shape[0] - found, found)


@numpy("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Node:
    """NumPy's steps, in float64."""
    given = as_array(x)
    if given.dtype.itemsize == 1 and not is_symbolic([xp, fp, left, right]):
        curve = np.interp(np.arange(256).astype(given.dtype), xp, fp, left, right)
        return call("take", curve, given.astype("uint8")).node
    at, knots, heights = (as_array(item).astype(FLOAT64) for item in (x, xp, fp))
    if knots.ndim != 1 or heights.ndim != 1:
        raise ValueError("xp and fp must have one dimension")
    agree(*knots.node.shape, *heights.node.shape)
    found = _search(xp, given if given.dtype.kind == "f" else at, "right")
    first = np.maximum(found - 1, 0)
    x0, y0 = knots[first], heights[first]
    x1, y1 = (line[np.minimum(found, knots.shape[0] - 1)] for line in (knots, heights))
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (at - x0) + y0
    if not (range_of(knots.node).finite and range_of(heights.node).finite):
        y = np.where(y == y, y, slope * (at - x1) + y1)
        y = np.where((y != y) & (y0 == y1), y0, y)
    y = np.where((at == x0) | (found == knots.shape[0]), y0, y)
    y = np.where(at < knots[0], heights[0] if left is None else as_array(left).astype(FLOAT64), y)
    y = y if right is None else np.where(at > knots[-1], as_array(right).astype(FLOAT64), y)
    # With a single knot NumPy only compares, and so NaN gives that knot's height.
    return as_node(np.where((at != at) & (as_array(knots.shape[0]) > 1), at, y))


def _sizes(shape: Any, order: str) -> list[Any]:
    if order not in ("C", "F"):
        raise ValueError("order must be 'C' or 'F'")
    sizes = list(shape) if isinstance(shape, tuple | list | np.ndarray) else [shape]
    return sizes if order == "C" else sizes[::-1]


@numpy("unravel_index")
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Array, ...]:
    """Where NumPy would raise, the index is clamped."""
    sizes = _sizes(shape, order)
    last = functools.reduce(lambda a, b: a * b, sizes) - 1
    rest, coordinates = call("clip", as_array(indices).astype(ufuncs.INT64), 0, last), []
    for size in sizes[:0:-1]:
        coordinates.append(rest % size)
        rest = rest // size
    return (rest, *coordinates[::-1]) if order == "C" else (*coordinates, rest)


@numpy("ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    """Where NumPy would raise, each index is clamped."""
    if not isinstance(mode, str):
        raise Refusal("np.ravel_multi_index with a mode for each axis")
    flat: Any = 0
    for item, size in zip(_sizes(list(multi_index), order), _sizes(dims, order), strict=True):
        at = as_array(item).astype(ufuncs.INT64)
        flat = flat * size + (at % size if mode == "wrap" else call("clip", at, 0, size - 1))
    return flat


methods("searchsorted")

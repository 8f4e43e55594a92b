"""``np.bincount``, ``np.histogram`` and ``np.histogram2d``."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.tensors import Node
from rknn_sobel.graph.tracer import indexing, numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.array import Array, as_array, as_node, call, is_symbolic, operand
from rknn_sobel.graph.tracer.bounds import range_of
from rknn_sobel.graph.tracer.functions import numpy
from rknn_sobel.graph.tracer.state import NeedsPlan, Refusal, agree, current
from rknn_sobel.spec import Dim


def _counted(bins: Node, length: Dim, weights: Node | None, room: Dim | None = None) -> Node:
    """The total of each bin below ``length``, in an array of ``room`` elements. Other bins are dropped."""
    values = ufuncs.cast(1, INT32) if weights is None else weights  # no array has 2**31 elements
    start = shapes.broadcast(ufuncs.cast(0, values.dtype), (room or length,))
    places = indexing.place_of([bins], [length], wraps=False)
    return indexing.scatter_flat(start, places, values, "add", is_unique=False)


@numpy("bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Node:
    bins, length = as_node(x), numbers.as_dim(minlength)
    if len(bins.shape) != 1 or bins.dtype.kind == "f":
        raise ValueError("np.bincount takes integers in one dimension")
    if weights is not None:
        weights = as_node(weights, FLOAT64)
        agree(*bins.shape, *weights.shape)
    if intervals.interval(length)[0] < 1:
        raise Refusal("np.bincount with no minlength, whose length depends on the data (give it one),")
    is_open = range_of(bins).high >= intervals.interval(length)[0]
    room = current().open_lengths.at_least(length, current().origin()) if is_open else length
    totals = _counted(bins, length, weights, room)
    return ufuncs.cast(totals, ufuncs.INT64) if weights is None else totals


def close_lengths(graph: Graph) -> None:
    """If some length was left open, either refuse it or trace again without."""
    lengths = current().open_lengths
    if origin := lengths.first_harmful(graph):
        refusal = Refusal("np.bincount, whose length depends on the data (cut it with [:minlength]),")
        refusal.origin = origin
        raise refusal
    if lengths.origins:
        lengths.are_harmless = True
        raise NeedsPlan


def _even_edges(x: Array, count: int, limits: Any) -> tuple[Any, Any, Any]:
    """The least and the greatest value that count, and the edges, in NumPy's dtypes."""
    if limits is not None and not any(isinstance(limit, Array) for limit in limits):
        first, last = (float(limit) if is_symbolic(limit) else limit for limit in limits)
        edges = np.histogram_bin_edges(np.empty(0, x.dtype), count, (first, last))
        return (first, last, edges) if first != last else (first - 0.5, last + 0.5, edges)
    first, last = (x.min(), x.max()) if limits is None else limits
    margin = call("where", first == last, 0.5, 0).astype(
        ufuncs.result_type(*map(operand, (first, last)), 0.5)
    )
    first, last = first - margin, last + margin
    steps = np.arange(count + 1, dtype=margin.dtype)
    step = (last - first) / count
    edges = np.where(step == 0, steps / count * (last - first), steps * step) + first
    edges = np.where(np.arange(count + 1) == count, last, edges)
    return first, last, edges.astype(np.result_type(edges.dtype, x.dtype))


def _even_bins(x: Any, first: Any, last: Any, edges: Any) -> Any:
    """As in NumPy, arithmetic comes within one bin, and the edges decide. Outside them it is -1."""
    count, is_inside = len(edges) - 1, (x >= first) & (x <= last)
    x, wide = x.astype(edges.dtype), np.promote_types(edges.dtype, FLOAT32)
    share = (x.astype(wide) - edges[0]) / (edges[-1].astype(wide) - edges[0])
    guess = np.minimum(np.fmax(share * count, 0), count - 1).astype(INT32)
    guess = np.maximum(guess - (x < _take(edges, guess)), 0)
    return np.where(is_inside, np.minimum(guess + (x >= _take(edges, guess + 1)), count - 1), -1)


def _take(table: Any, at: Any) -> Any:
    return call("take", table, at) if isinstance(at, Array) else table[at]


def _uneven_bins(x: Any, edges: Any) -> Any:
    return np.where(x <= edges[-1], np.searchsorted(edges[:-1], x, "right") - 1, -1)


def _is_count(bins: Any) -> bool:
    if isinstance(bins, str):
        raise Refusal(f"np.histogram with bins={bins!r}, whose number depends on the data,")
    return not isinstance(bins, Array | np.ndarray | list | tuple | range)


def _given_edges(bins: Any) -> Any:
    return as_array(bins) if is_symbolic(bins) else np.histogram_bin_edges(np.empty(0), bins)


@numpy("histogram")
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Any]:
    x = as_array(a)
    x = x.astype("uint8") if x.dtype.kind == "b" else x
    if is_even := _is_count(bins):
        first, last, edges = _even_edges(x, operator.index(bins), range)
    else:
        edges = _given_edges(bins)
    values: Any = x
    amounts, dtype = None, ufuncs.INT64
    if weights is not None:
        amounts, dtype = shapes.broadcast(as_node(weights), x.node.shape), as_node(weights).dtype
        if dtype.kind == "b":
            raise Refusal("np.histogram with weights of bool (cast them with astype first)")
        amounts = ufuncs.cast(amounts, FLOAT64) if dtype.kind == "f" else amounts
    if x.dtype.itemsize == 1:  # count each of the 256 values, and find the bins of those alone
        amounts = _counted(as_node(x, "uint8"), Dim.of(256), amounts)
        values = np.arange(256).astype(x.dtype)
        values = as_array(values) if isinstance(edges, Array) else values
    places = _even_bins(values, first, last, edges) if is_even else _uneven_bins(values, edges)
    length = as_node(edges).shape[0] - 1
    if isinstance(places, Array) or places.tolist() != np.arange(length.offset).tolist():
        amounts = _counted(as_node(places), length, amounts)
    counts, edges = Array(as_node(amounts, dtype)), as_array(edges)
    return counts / call("diff", edges).astype(FLOAT64) / counts.sum() if density else counts, edges


@numpy("histogram2d")
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    """Here NumPy searches the edges even where they are evenly spaced, and counts in float64."""
    dtype = np.result_type(as_node(x).dtype, as_node(y).dtype)
    pair = [bins, bins] if _is_count(bins) or len(bins) != 2 else bins
    places, edges = [], []
    for given, own, limits in zip((x, y), pair, (None, None) if range is None else range, strict=True):
        values = as_array(given).astype(dtype)
        if not _is_count(own):
            edges.append(_given_edges(own))
        elif limits is None:
            edges.append(_even_edges(values, operator.index(own), None)[2])
        else:
            edges.append(np.histogram_bin_edges(np.empty(0), own, (float(limits[0]), float(limits[1]))))
        places.append(as_node(_uneven_bins(values, edges[-1])))
    shape = [as_node(line).shape[0] - 1 for line in edges]
    amounts = ufuncs.cast(1, INT32) if weights is None else as_node(weights, FLOAT64)
    start = shapes.broadcast(ufuncs.cast(0, amounts.dtype), tuple(shape))
    flat = indexing.place_of(places, shape, wraps=False)
    counts = indexing.scatter_flat(start, flat, amounts, "add", is_unique=False)
    return Array(ufuncs.cast(counts, FLOAT64)), *map(as_array, edges)

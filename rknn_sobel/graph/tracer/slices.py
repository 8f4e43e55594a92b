"""Assigning to a slice in a loop, at the cost of the slice and not of the array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rknn_sobel.graph.ir import INT32
from rknn_sobel.graph.tensors import Node, counters_in, positions
from rknn_sobel.graph.tracer import indexing, shapes, ufuncs
from rknn_sobel.graph.tracer.state import current, node, stored
from rknn_sobel.spec import Dim


def write(x: Node, key: Sequence[Any], value: Node) -> Node:
    """As ``indexing.write``, which makes the whole array anew, and so fuses with what reads it."""
    if not current().loops or any(isinstance(item, Node) for item in key):
        return indexing.write(x, key, value)
    region = indexing.read(x, key)
    if region is x or shapes.ZERO in region.shape:
        return indexing.write(x, key, value)
    if x.op not in ("state", "scatter", "carry") and not counters_in(region.value):
        return indexing.write(x, key, value)
    if (extra := len(value.shape) - len(region.shape)) > 0:
        value = shapes.reshape(value, value.shape[extra:])
    return _scatter(x, region.shape, region.value, value)


def write_row(x: Node, row: Dim, value: Node) -> Node:
    """``x[row] = value``, where the caller sees to it that there is such a row."""
    return _scatter(x, value.shape, [row, *positions(len(value.shape))], value)


def _scatter(x: Node, shape: Sequence[Dim], index: Sequence[Dim], value: Node) -> Node:
    offset = shapes.ZERO
    for size, item in zip(x.shape, index, strict=True):
        offset = offset * size + item
    place = node("index", INT32, shape, value=offset)
    return node(
        "scatter", x.dtype, x.shape, [x, place, shapes.broadcast(stored(value), place.shape)], (None, True)
    )


def choose(condition: Node, a: Node, b: Node) -> Node:
    """``a`` if the scalar holds, else ``b``. If one is the other with slices assigned, no copy is made."""
    if a is b:
        return a
    for changed, base, is_chosen in ((a, b, True), (b, a, False)):
        updates = []
        while changed is not base and changed.op == "scatter":
            updates.append(changed)
            changed = changed.args[0]
        if changed is base:
            for update in reversed(updates):
                _, place, value = update.args
                place = ufuncs.where(condition, *((place, -1) if is_chosen else (-1, place)))
                base = node("scatter", a.dtype, a.shape, [base, place, value], update.value)
            return base
    return ufuncs.where(condition, a, b)

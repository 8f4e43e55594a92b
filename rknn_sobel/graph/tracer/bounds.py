"""The values that a node can take, for the choices that are made while tracing: a key's width, say."""

from __future__ import annotations

import functools
import weakref

from rknn_sobel.graph import intervals, ranges
from rknn_sobel.graph.ir import BOOL
from rknn_sobel.graph.operations import OPERATIONS, exact_range
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.spec import Dim

_KNOWN: weakref.WeakKeyDictionary[Node, Range] = weakref.WeakKeyDictionary()
_MOVES = ("view", "gather", "stored")


def range_of(x: Node) -> Range:
    waiting = [x]
    while waiting:
        if unknown := [arg for arg in waiting[-1].args if arg not in _KNOWN]:
            waiting += unknown
        elif (last := waiting.pop()) not in _KNOWN:
            _KNOWN[last] = _range(last, [_KNOWN[arg] for arg in last.args])
    return _KNOWN[x]


def extents_of(x: Node) -> dict[str, Dim]:
    """Of the positions and the counters that a ``Dim`` in ``x`` may name."""
    axes = {str(position(axis)): size for axis, size in enumerate(x.shape)}
    return axes | {counter.name: counter.count for counter in x.loops}


def _range(x: Node, args: list[Range]) -> Range:
    if x.dtype == BOOL or any(size.constant == 0 for size in x.shape):
        return Range.of_dtype(x.dtype)
    if x.op in ("const", "table"):
        return Range.of_values(x.value)
    if x.op == "index":
        return Range(*intervals.interval(x.value, extents_of(x))).stored_as(x.dtype)
    if x.op == "sort" and x.value:
        return Range(0, intervals.interval(x.shape[-1])[1] - 1)
    if x.op in (*_MOVES, "sort") or (x.op in ("reduce", "scan") and x.value[0] in ("min", "max")):
        return args[0]
    if x.op in ("reduce", "scan") and x.value[0] == "add" and x.dtype.kind != "f":
        axes = x.value[1] if x.op == "reduce" else [x.value[1]]
        count = intervals.interval(Dim.product(x.args[0].shape[axis] for axis in axes))[1]
        return ranges.total(args[0], count).stored_as(x.dtype)
    if x.op == "stack":
        return functools.reduce(Range.union, args)
    if x.op in OPERATIONS:
        return exact_range(x.op, x.dtype, args).stored_as(x.dtype)
    return Range.of_dtype(x.dtype)

"""What the tracer records: operations on whole arrays, before they are lowered to stages."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rknn_sobel.graph.intervals import COUNTER
from rknn_sobel.graph.ir import Origin
from rknn_sobel.spec import Dim

Dims = tuple[Dim, ...]


@functools.cache
def position(axis: int) -> Dim:
    """Where an element lies along one axis of the node at hand."""
    return Dim.of(f"@{axis}")


def positions(rank: int) -> list[Dim]:
    return [position(axis) for axis in range(rank)]


@dataclass(frozen=True)
class Counter:
    """A loop. In a ``Dim``, ``name`` runs from 0 to ``count - 1``. It starts with "_t", and is unique."""

    name: str
    count: Dim


# The nodes that are always stages.
STAGED = ("reduce", "scan", "stored", "scatter", "sort", "state", "carry")


@dataclass(eq=False, repr=False)
class Node:
    """An array. ``op`` is a row of ``operations``, whose operands have this shape, or:

    - "input" (``value``: its name), "table" (an array), "const" (a scalar) or "param" (a ``Scalar``);
    - "index" or "holds" (``value``: a ``Dim`` of positions);
    - "view": ``args[0]`` at the index in ``value``, a ``Dim`` of positions for each of its axes;
    - "gather": the same, but an int in ``value`` says which of ``args`` holds the index;
    - "stack": ``args`` side by side along the new axis ``value``, for a backend to unroll;
    - "reduce" (``value``: the operation, and the axes, which are dropped);
    - "scan" (the operation and the axis);
    - "stored": ``args[0]``, as a stage of its own;
    - "scatter": ``args`` are the start, and the places and values, which share a shape. ``value`` is the
      operation, whether the places are unique, and any axes that are apart: see ``stages.Scatter``;
    - "sort" (``value``: whether it gives places): see ``stages.Sort``;
    - "state": made before its loop, from ``args[0]``. ``value`` is the ``Counter``, and then the "carry",
      which is made last in the loop, whose ``args`` are the state and its next value, a stage of that loop.

    ``loops`` are those in whose every round it is computed. Outside them only a "carry" may be used.
    """

    op: str
    dtype: np.dtype
    shape: Dims
    args: tuple[Node, ...]
    value: Any
    origin: Origin
    name: str | None = None
    loops: tuple[Counter, ...] = ()
    square: Node | None = None  # if there is a cheaper way to it than this times itself
    outermost: int = 0  # the axis that is best stored first, which element-wise steps pass on
    serial: int = field(default_factory=itertools.count().__next__)


def counters_in(dims: Iterable[Dim]) -> set[str]:
    return {name for dim in dims for name in dim.names if name.startswith(COUNTER)}


def scope(x: Node) -> tuple[Counter, ...]:
    """The loops inside which a node may be used."""
    if x.op == "state":
        return x.value.loops if isinstance(x.value, Node) else (*x.loops, x.value)
    return x.loops[:-1] if x.op == "carry" else x.loops


def is_same(first: Node, second: Node) -> bool:
    """Whether two nodes are provably equal, as they are when a spec writes one expression twice."""
    waiting, seen = [(first, second)], set()
    while waiting:
        a, b = pair = waiting.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if (a.op, a.dtype, a.shape, len(a.args)) != (b.op, b.dtype, b.shape, len(b.args)) or a.op == "state":
            return False
        if not (np.array_equal(a.value, b.value) if a.op == "table" else repr(a.value) == repr(b.value)):
            return False
        waiting += zip(a.args, b.args, strict=True)
    return True

"""What the tracer records: operations on whole arrays, before they are lowered to stages."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import Origin
from rknn_sobel.spec import Dim

Dims = tuple[Dim, ...]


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
    - "state": made before its loop, from ``args[0]``. ``value`` becomes its "carry", which is made last in
      the loop, whose ``args`` are the state and its next value, a stage of that loop.

    ``loops`` are those in which it was made. Outside them only a "carry" may be used.
    """

    op: str
    dtype: np.dtype
    shape: Dims
    args: tuple[Node, ...]
    value: Any
    origin: Origin
    name: str | None = None
    loops: tuple[Counter, ...] = ()
    serial: int = field(default_factory=itertools.count().__next__)


def is_same(a: Node, b: Node) -> bool:
    """Whether two nodes are provably equal, as they are when a spec writes one expression twice."""
    if a is b:
        return True
    alike = (a.op, a.dtype, a.shape, len(a.args)) == (b.op, b.dtype, b.shape, len(b.args))
    same_value = (
        np.array_equal(a.value, b.value) if alike and a.op == "table" else repr(a.value) == repr(b.value)
    )
    return alike and same_value and all(map(is_same, a.args, b.args))

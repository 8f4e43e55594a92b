"""Diagonals, and the products of vectors and small matrices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rknn_sobel.graph.tensors import Node, position, positions
from rknn_sobel.graph.tracer import numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.array import FUNCTIONS, Array, as_array, as_node, call
from rknn_sobel.graph.tracer.functions import methods, numpy
from rknn_sobel.graph.tracer.state import Refusal, agree, require
from rknn_sobel.spec import Dim


@numpy("diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    def derive(x: Node) -> Node:
        *others, rows, columns = x.shape
        *index, at = positions(len(others) + 1)
        row, column = (Dim.apply("max", sign * numbers.as_dim(offset), 0) for sign in (-1, 1))
        require((length := Dim.apply("min", rows - row, columns - column)) - 1, "the diagonal is empty")
        return shapes.view(x, [*others, length], [*index, at + row, at + column])

    return call("moveaxis", a, (axis1, axis2), (-2, -1)).viewed(derive)


@numpy("diag")
def diag(v: Any, k: Any = 0) -> Any:
    x = as_node(v)
    if len(x.shape) != 1:
        return diagonal(v, k)
    shift = int(k)
    size, gap = x.shape[0] + abs(shift), position(1) - position(0) - shift
    spread = shapes.view(x, [size, size], [Dim.apply("clamp", position(int(shift < 0)), x.shape[0])])
    return shapes.choose([gap, -gap], spread, ufuncs.cast(0, x.dtype))


@numpy("trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Array:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@numpy("cross", "linalg.cross")
def cross(a: Any, b: Any, *, axis: Any = -1) -> Array:
    u, v = (call("moveaxis", vectors, axis, -1) for vectors in (a, b))
    if 2 in (u.node.shape[-1].constant, v.node.shape[-1].constant):
        raise Refusal("np.cross of vectors of two elements, which NumPy has deprecated,")
    functools.reduce(agree, (u.node.shape[-1], v.node.shape[-1], Dim.of(3)))
    parts = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return call("stack", parts, axis)


@numpy("kron")
def kron(a: Any, b: Any) -> Node:
    left, right = as_node(a), as_node(b)
    rank = max(len(left.shape), len(right.shape))
    left, right = (shapes.expand(x, range(rank - len(x.shape))) for x in (left, right))
    shape = [m * n for m, n in zip(left.shape, right.shape, strict=True)]
    blocks = shapes.view(left, shape, [position(axis) // n for axis, n in enumerate(right.shape)])
    tiles = shapes.view(right, shape, [position(axis) % n for axis, n in enumerate(right.shape)])
    return ufuncs.apply("mul", blocks, tiles)


def _outer(name: str, a: Any, b: Any) -> Any:
    right = as_array(b)
    return getattr(np, name)(as_array(a)[(..., *[None] * right.ndim)], right)


_OUTER = ("add", "subtract", "multiply", "divide", "minimum", "maximum", "equal", "less", "greater", "hypot")
FUNCTIONS.update(
    {f"{name}.outer": functools.partial(_outer, name) for name in _OUTER},
    vdot=lambda a, b: call("ravel", a) @ call("ravel", b),
    identity=lambda n, dtype=np.float64: call("eye", n, dtype=dtype),
)
methods("diagonal", "trace")

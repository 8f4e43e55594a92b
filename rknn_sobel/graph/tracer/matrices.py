"""Diagonals, products of vectors, and the inverses of small matrices."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import FLOAT32, FLOAT64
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
    matrix_transpose=lambda x: call("swapaxes", x, -1, -2),
    diag_indices=lambda n, ndim=2: (call("arange", n),) * ndim,
    identity=lambda n, dtype=np.float64: call("eye", n, dtype=dtype),
)
methods("diagonal", "trace")


# Linear algebra, by cofactors in float64, for the small matrices of geometry and tracking

_LARGEST_MATRIX = 4


def _entries(a: Any, name: str) -> list[list[Array]]:
    x = as_array(a)
    size = agree(*x.node.shape[-2:]).constant
    if size is None or size > _LARGEST_MATRIX:
        raise Refusal(f"np.linalg.{name} of anything but a fixed size of up to {_LARGEST_MATRIX}")
    return [[x[..., row, column].astype(FLOAT64) for column in range(size)] for row in range(size)]


def _cofactor(rows: list[list[Array]], row: int, column: int) -> Any:
    minor = _determinant([line[:column] + line[column + 1 :] for line in rows[:row] + rows[row + 1 :]])
    return -minor if (row + column) % 2 else minor


def _determinant(rows: list[list[Array]]) -> Any:
    terms = [entry * _cofactor(rows, 0, at) for at, entry in enumerate(rows[0])] if rows else [1.0]
    return functools.reduce(operator.add, terms)


def _inverse(a: Any, name: str) -> Array:
    rows = _entries(a, name)
    scale, places = 1 / _determinant(rows), range(len(rows))
    lines = [shapes.stack([(_cofactor(rows, j, i) * scale).node for j in places], scale.ndim) for i in places]
    return Array(shapes.stack(lines, scale.ndim))


def _precision(*arrays: Any) -> np.dtype:
    return FLOAT32 if all(as_node(a).dtype == FLOAT32 for a in arrays) else FLOAT64


FUNCTIONS.update(
    {
        "linalg.det": lambda a: _determinant(_entries(a, "det")).astype(_precision(a)),
        "linalg.inv": lambda a: _inverse(a, "inv").astype(_precision(a)),
        "linalg.solve": lambda a, b: (_inverse(a, "solve") @ b).astype(_precision(a, b)),
    }
)

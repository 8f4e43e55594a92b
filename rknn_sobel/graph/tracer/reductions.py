"""Sums, extremes and scans. A short, fixed axis is unrolled, which keeps such a spec in tier 1."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.graph.tracer import numbers, shapes
from rknn_sobel.graph.tracer.state import Refusal, node
from rknn_sobel.graph.tracer.ufuncs import INT64, UFUNCS, cast, compare, true_divide, where
from rknn_sobel.spec import Dim

_MOST_UNROLLED = 64
_LANES = 8
_STEPS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}  # other kinds name a ufunc


def _accumulator(x: Node, dtype: Any) -> np.dtype:
    if dtype is not None:
        return np.dtype(dtype)
    return x.dtype if x.dtype.kind == "f" else np.dtype("uint64") if x.dtype.kind == "u" else INT64


def reduce(kind: str, x: Node, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Node:
    axes = sorted(shapes.axes_of(axis, len(x.shape)))
    dtype = _accumulator(x, dtype) if kind in ("sum", "prod") else x.dtype
    x = cast(x, dtype)
    count = Dim.product(x.shape[axis] for axis in axes).constant
    unrolled = count is not None and count <= _MOST_UNROLLED
    if dtype == FLOAT16 and kind in ("sum", "prod") and (len(x.shape) - 1 in axes or not unrolled):
        x = cast(x, FLOAT32)  # as NumPy does along the last axis
    if unrolled:
        result = _unrolled(kind, x, axes)
    elif kind not in ("sum", "min", "max"):
        raise Refusal(f"np.{_STEPS.get(kind, kind)}.reduce along a long axis")
    else:
        if dtype == BOOL:
            x, kind = cast(x, "uint8"), "min" if kind == "min" else "max"
        shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
        result = node("reduce", x.dtype, shape, [x], ("add" if kind == "sum" else kind, tuple(axes)))
    result = cast(result, dtype)
    return shapes.expand(result, axes) if keepdims else result


def _unrolled(kind: str, x: Node, axes: Sequence[int]) -> Node:
    items = shapes.unstack(x, axes)
    if not items:
        raise Refusal("reducing an empty axis")
    is_innermost = list(axes) == list(range(len(x.shape) - len(axes), len(x.shape)))
    if kind == "sum" and x.dtype.kind == "f" and is_innermost and len(items) >= _LANES:
        return _sum_in_lanes(items)
    return functools.reduce(UFUNCS[_STEPS.get(kind, kind)], items)


def _sum_in_lanes(items: Sequence[Node]) -> Node:
    """NumPy's order for adjacent floats, and so its bytes: eight running sums, a tree of them, the rest."""
    add, whole = UFUNCS["add"], len(items) - len(items) % _LANES
    sums = [functools.reduce(add, items[lane:whole:_LANES]) for lane in range(_LANES)]
    while len(sums) > 1:
        sums = list(map(add, sums[::2], sums[1::2]))
    return functools.reduce(add, items[whole:], sums[0])


def _count(x: Node, axis: Any) -> Any:
    return numbers.size(Dim.product(x.shape[a] for a in shapes.axes_of(axis, len(x.shape))))


def mean(x: Node, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Node:
    result = np.dtype(dtype or (x.dtype if x.dtype.kind == "f" else FLOAT64))
    total = reduce("sum", x, axis, FLOAT32 if dtype is None and result == FLOAT16 else result, keepdims)
    return cast(true_divide(total, _count(x, axis)), result)


def variance(x: Node, axis: Any = None, dtype: Any = None, ddof: Any = 0, keepdims: bool = False) -> Node:
    deviation = UFUNCS["subtract"](x, mean(x, axis, dtype, keepdims=True))
    total = reduce("sum", UFUNCS["square"](deviation), axis, dtype, keepdims)
    return true_divide(total, _count(x, axis) - ddof)


def place_of(kind: str, x: Node, axis: Any = None, keepdims: bool = False) -> Node:
    """``argmin`` or ``argmax``: the first place of the extreme, or of a NaN."""
    if axis is None:
        flat = place_of(kind, shapes.reshape(x, [Dim.of(-1)]), 0)
        return shapes.expand(flat, range(len(x.shape))) if keepdims else flat
    axis = shapes.axis_of(axis, len(x.shape))
    found = UFUNCS["logical_or"](compare("eq", x, reduce(kind, x, axis, keepdims=True)), compare("ne", x, x))
    places = where(
        found, node("index", INT32, x.shape, value=position(axis)), numbers.size(x.shape[axis] - 1)
    )
    return cast(reduce("min", places, axis, keepdims=keepdims), INT64)


def cumsum(x: Node, axis: Any = None, dtype: Any = None) -> Node:
    if axis is None:
        x, axis = shapes.reshape(x, [Dim.of(-1)]), 0
    x = cast(x, _accumulator(x, dtype))
    if x.dtype == BOOL:
        raise Refusal("np.cumsum with dtype=bool")
    return node("scan", x.dtype, x.shape, [x], ("add", shapes.axis_of(axis, len(x.shape))))


def matmul(a: Node, b: Node) -> Node:
    """Floats are summed in order, where NumPy's BLAS may fuse or reorder: such a spec needs a tolerance."""
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b = (cast(x, FLOAT32 if dtype == FLOAT16 else dtype) for x in (a, b))
    if len(b.shape) > 1:
        a = shapes.expand(a, [len(a.shape)])
        b = shapes.expand(b, [len(b.shape) - 2]) if len(a.shape) > 2 else b
    return cast(reduce("sum", UFUNCS["multiply"](a, b), -2 if len(b.shape) > 1 else -1, a.dtype), dtype)

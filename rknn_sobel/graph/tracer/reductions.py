"""Sums, extremes and scans. A short, fixed axis is unrolled, which keeps such a spec in tier 1."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals, ranges
from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.graph.tracer import numbers, shapes, windows
from rknn_sobel.graph.tracer.bounds import range_of
from rknn_sobel.graph.tracer.state import Refusal, node
from rknn_sobel.graph.tracer.ufuncs import INT64, UFUNCS, cast, compare, true_divide, where
from rknn_sobel.spec import Dim

INT16 = np.dtype("int16")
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
    result = cast(_reduced(kind, cast(x, dtype), axes), dtype)
    return shapes.expand(result, axes) if keepdims else result


def _reduced(kind: str, x: Node, axes: Sequence[int]) -> Node:
    """In any dtype that gives the same values."""
    count = Dim.product(x.shape[axis] for axis in axes)
    unrolled = count.constant is not None and count.constant <= _MOST_UNROLLED
    is_float = x.dtype.kind == "f" and kind in ("sum", "prod")
    if x.dtype == FLOAT16 and is_float and (len(x.shape) - 1 in axes or not unrolled):
        x = cast(x, FLOAT32)  # as NumPy does along the last axis
    is_exact = not is_float or (kind == "sum" and _total(x, count).fits(x.dtype))
    is_sum = kind == "sum" and x.dtype != BOOL
    if kind in ("min", "max") or (is_sum and (is_exact or not unrolled)):  # a long float sum has no set order
        widen = functools.partial(_just_wide_enough, x.dtype, is_exact) if is_sum else None
        if found := windows.separated(x, axes, UFUNCS[_STEPS[kind]], widen):
            return _reduced(kind, cast(found[0], x.dtype), found[1]) if found[1] else found[0]
    if is_sum and is_exact and (x.dtype == FLOAT64 or not unrolled):
        x = _as_integers(x, count, (INT32, INT64))
    if unrolled:
        return _unrolled(kind, x, axes)
    if kind not in _STEPS:
        raise Refusal(f"np.{kind}.reduce along a long axis")
    x, op = _for_stage(kind, x)
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return node("reduce", x.dtype, shape, [x], (op, tuple(axes)))


def _for_stage(kind: str, x: Node) -> tuple[Node, str]:
    """The operand and the operation of a stage, which takes no booleans."""
    if x.dtype == BOOL:
        return cast(x, "uint8"), "min" if kind in ("min", "prod") else "max"
    return x, {"sum": "add", "prod": "mul"}.get(kind, kind)


def _total(x: Node, count: Dim) -> Range:
    return ranges.total(range_of(x), intervals.interval(count)[1])


def _as_integers(x: Node, count: Dim, dtypes: Sequence[np.dtype]) -> Node:
    """``x`` in the first of these dtypes that holds its sums. An integer is never made wider."""
    fitting = (dtype for dtype in dtypes if _total(x, count).fits(dtype))
    dtype = next(fitting, x.dtype)
    return cast(x, dtype) if dtype.itemsize < x.dtype.itemsize + (x.dtype.kind == "f") else x


def _just_wide_enough(dtype: np.dtype, is_exact: bool, x: Node, count: int) -> Node:
    x = cast(x, dtype)
    return _as_integers(x, Dim.of(count), (INT16, INT32)) if is_exact else x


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
    if x.dtype == BOOL:  # the extreme is known, so one pass finds it. If it is absent, all are equal
        index, size = node("index", INT32, x.shape, value=position(axis)), numbers.size(x.shape[axis])
        first = reduce(
            "min", where(x, *(index, size)[:: 1 if kind == "max" else -1]), axis, keepdims=keepdims
        )
        return cast(where(compare("lt", first, size), first, 0), INT64)
    found = UFUNCS["logical_or"](compare("eq", x, reduce(kind, x, axis, keepdims=True)), compare("ne", x, x))
    places = where(
        found, node("index", INT32, x.shape, value=position(axis)), numbers.size(x.shape[axis] - 1)
    )
    return cast(reduce("min", places, axis, keepdims=keepdims), INT64)


def scan(kind: str, x: Node, axis: Any = None, dtype: Any = None) -> Node:
    if axis is None:
        x, axis = shapes.reshape(x, [Dim.of(-1)]), 0
    axis = shapes.axis_of(axis, len(x.shape))
    dtype = _accumulator(x, dtype) if kind in ("sum", "prod") else np.dtype(dtype or x.dtype)
    x = cast(x, dtype)
    if kind == "sum" and dtype.kind in "iu":
        x = _as_integers(x, x.shape[axis], [INT32])
    x, op = _for_stage(kind, x)
    return cast(node("scan", x.dtype, x.shape, [x], (op, axis)), dtype)


def matmul(a: Node, b: Node) -> Node:
    """Floats are summed in order, where NumPy's BLAS may fuse or reorder: such a spec needs a tolerance."""
    dtype = np.promote_types(a.dtype, b.dtype)
    a, b = (cast(x, FLOAT32 if dtype == FLOAT16 else dtype) for x in (a, b))
    if len(b.shape) > 1:
        a = shapes.expand(a, [len(a.shape)])
        b = shapes.expand(b, [len(b.shape) - 2]) if len(a.shape) > 2 else b
    return cast(reduce("sum", UFUNCS["multiply"](a, b), -2 if len(b.shape) > 1 else -1, a.dtype), dtype)

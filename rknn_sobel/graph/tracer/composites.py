"""The NumPy functions that are shorthand for others. They add nothing to what a backend must know."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import BOOL, FLOAT32, FLOAT64
from rknn_sobel.graph.tensors import Node, position, positions
from rknn_sobel.graph.tracer import numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.array import FUNCTIONS, Array, as_array, as_node, call, operand
from rknn_sobel.graph.tracer.functions import flat_unless, numpy
from rknn_sobel.graph.tracer.shapes import axes_of, axis_of
from rknn_sobel.graph.tracer.state import Refusal, require
from rknn_sobel.spec import Dim

# Arranging


def _at_least(rank: int, a: Any) -> Any:
    x = as_array(a)
    if rank == 3 and x.ndim < 3:
        return _at_least(2, x)[..., None]
    return x[(None,) * (rank - x.ndim) + (...,)]


def _joined(rank: int, axis: int, tup: Any, *, dtype: Any = None) -> Array:
    pieces = [_at_least(rank, item) for item in tup]
    return call("concatenate", pieces, min(axis, pieces[0].ndim - 1), dtype=dtype)


@numpy("rot90")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    x = as_array(m)
    for _ in range(operator.index(k) % 4):
        x = call("flip", x, axes[1]).swapaxes(*axes)
    return x


@numpy("rollaxis")
def rollaxis(a: Any, axis: Any, start: int = 0) -> Any:
    x = as_array(a)
    source, before = axis_of(axis, x.ndim), start + x.ndim * (start < 0)
    return call("moveaxis", x, source, before - (source < before))


@numpy("broadcast_arrays")
def broadcast_arrays(*arrays: Any) -> tuple[Array, ...]:
    shape = shapes.common_shape(as_node(item).shape for item in arrays)
    return tuple(as_array(item).viewed(lambda x: shapes.broadcast(x, shape)) for item in arrays)


@numpy("lib.stride_tricks.sliding_window_view")
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    lengths = window_shape if isinstance(window_shape, tuple | list) else [window_shape]

    def windows(source: Node) -> Node:
        shape, index = list(source.shape), positions(len(source.shape))
        for at, length in zip(axes_of(axis, len(shape)), map(numbers.as_dim, lengths), strict=True):
            require(shape[at] - length, "the window is larger than the array")
            shape[at] -= length - 1
            index[at] += position(len(shape))
            shape.append(length)
        return shapes.view(source, shape, index)

    return as_array(x).viewed(windows)


def _cut_at(arr: Any, place: Any, axis: Any, name: str) -> tuple[Array, int, Dim]:
    x, at = flat_unless(arr, axis)
    if not (numbers.is_weak(place) or isinstance(place, np.integer)):
        raise Refusal(f"np.{name} at more than one place, or at one that comes from the data,")
    index = numbers.as_dim(place)
    index = index + x.shape[at] if place < 0 else index
    for margin in (index, x.shape[at] - index - (name == "delete")):
        require(margin, "the index is out of bounds")
    return Array(x), at, index


@numpy("delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Node:
    x, at, index = _cut_at(arr, obj, axis, "delete")
    require((length := x.node.shape[at] - 1) - 1, "nothing is left")
    before, after = (shapes.remap(x.node, at, length, position(at) + skip) for skip in (0, 1))
    return shapes.choose([position(at) - index], after, before)


@numpy("insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Node:
    x, at, index = _cut_at(arr, obj, axis, "insert")
    new = as_node(values, x.dtype)
    new = shapes.expand(new, range(x.ndim - len(new.shape)))
    new = call("moveaxis", Array(new), 0, at).node
    size, count = x.node.shape[at], new.shape[at]
    shape, offset = shapes.replaced(x.node.shape, at, size + count), position(at) - index

    def placed(piece: Node, place: Dim) -> Node:
        return shapes.broadcast(
            shapes.remap(piece, at, shape[at], Dim.apply("clamp", place, piece.shape[at])), shape
        )

    rest = shapes.choose([offset - count], placed(x.node, position(at) - count), placed(new, offset))
    return shapes.choose([offset], rest, placed(x.node, position(at)))


# Grids of coordinates


def _grids(lines: list[Any], sparse: bool) -> Any:
    grids = call("meshgrid", *lines, indexing="ij", sparse=sparse)
    return grids if sparse else call("stack", grids)


@numpy("indices")
def indices(dimensions: Any, dtype: Any = "int64", sparse: bool = False) -> Any:
    return _grids([call("arange", size, dtype=dtype) for size in dimensions], sparse)


def grid(key: Any, *, sparse: bool) -> Any:
    """``np.mgrid[key]``, or, if ``sparse``, ``np.ogrid[key]``."""
    if isinstance(key, slice):
        return call("arange", 0 if key.start is None else key.start, key.stop, key.step or 1)
    return _grids([grid(item, sparse=sparse) for item in key], sparse)


@numpy("fromfunction")
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = FLOAT64) -> Any:
    return function(*indices(shape, dtype))


def _diagonals(compare: Callable[..., Any], N: Any, M: Any = None, k: Any = 0, dtype: Any = FLOAT64) -> Any:
    rows, columns = indices((N, N if M is None else M), sparse=True)
    return compare(columns - rows, k).astype(dtype)


# Choosing


@numpy("select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Node:
    choices = [operand(choice) for choice in (*choicelist, default)]
    result = ufuncs.wrapping(choices[-1], ufuncs.result_type(*choices))
    for condition, choice in reversed(list(zip(condlist, choices[:-1], strict=True))):
        result = ufuncs.where(as_node(condition), choice, result)
    return result


@numpy("choose")
def choose(a: Any, choices: Any) -> Node:
    *others, last = choices
    return select([as_array(a) <= at for at in range(len(others))], others, last)


@numpy("copyto")
def copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    dst[...] = call("where", where, Array(as_node(src, dst.dtype)), dst)


@numpy("isin")
def isin(element: Any, test_elements: Any) -> Any:
    return (as_array(element)[..., None] == call("ravel", test_elements)).any(-1)


# Sums of products


@numpy("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    left, right = as_array(a), as_array(b)
    given = (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int) else axes
    ours, theirs = axes_of(given[0], left.ndim), axes_of(given[1], right.ndim)
    last, dtype = tuple(range(-len(ours), 0)), np.result_type(left.dtype, right.dtype)
    spread = (..., *[None] * (right.ndim - len(theirs)), *[slice(None)] * len(ours))
    wide = FLOAT32 if dtype == np.float16 else dtype
    products = call("moveaxis", left, ours, last)[spread].astype(wide) * call("moveaxis", right, theirs, last)
    return products.sum(last, wide).astype(dtype)


@numpy("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    values = as_array(x) if as_array(x).dtype.kind == "f" else as_array(x).astype(FLOAT64)
    if ord is not None and (len(axes_of(axis, values.ndim)) != 1 or ord not in (1, 2, np.inf)):
        raise Refusal(f"np.linalg.norm of a matrix with ord={ord}, or of a vector with an unusual one,")
    if ord in (None, 2):
        return np.sqrt((values * values).sum(axis, keepdims=keepdims))
    return call("sum" if ord == 1 else "max", abs(values), axis, keepdims=keepdims)


FUNCTIONS.update(
    {f"atleast_{rank}d": functools.partial(_at_least, rank) for rank in (1, 2, 3)},
    vstack=functools.partial(_joined, 2, 0),
    hstack=functools.partial(_joined, 1, 1),
    dstack=functools.partial(_joined, 3, 2),
    column_stack=lambda tup: _joined(2, 1, [x[:, None] if x.ndim == 1 else x for x in map(as_array, tup)]),
    append=lambda arr, values, axis=None: call("concatenate", [arr, values], axis),
    vsplit=lambda ary, cuts: call("split", ary, cuts, 0),
    hsplit=lambda ary, cuts: call("split", ary, cuts, min(as_array(ary).ndim - 1, 1)),
    dsplit=lambda ary, cuts: call("split", ary, cuts, 2),
    flipud=lambda m: call("flip", m, 0),
    fliplr=lambda m: call("flip", m, 1),
    unstack=lambda x, *, axis=0: tuple(call("moveaxis", x, axis, 0)),
    ix_=lambda *lines: tuple(
        call("expand_dims", line, [a for a in range(len(lines)) if a != at]) for at, line in enumerate(lines)
    ),
    eye=functools.partial(_diagonals, operator.eq),
    tri=functools.partial(_diagonals, operator.le),
    outer=lambda a, b: call("ravel", a)[:, None] * call("ravel", b),
    inner=lambda a, b: tensordot(a, b, (-1, -1)),
    fix=lambda x: np.trunc(as_array(x)),
    ptp=lambda a, axis=None, **how: call("max", a, axis, **how) - call("min", a, axis, **how),
    count_nonzero=lambda a, axis=None, **how: as_array(a).astype(BOOL).sum(axis, **how),
)

# Element-wise


def _of_floats(formula: Callable[..., Any], *operands: ufuncs.Operand) -> Node:
    """As in NumPy, float16 is computed in float32 and rounded once."""
    args = ufuncs.floating(*operands)
    wide = np.promote_types(args[0].dtype, FLOAT32)
    return as_node(formula(*(Array(ufuncs.cast(arg, wide)) for arg in args)), args[0].dtype)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "heaviside": lambda x, middle: np.where(x == 0, middle, np.maximum(np.sign(x), 0)),
    "cbrt": lambda x: np.copysign(abs(x) ** (1 / 3), x),
    "degrees": lambda x: x * np.degrees(x.dtype.type(1)),
    "radians": lambda x: x * np.radians(x.dtype.type(1)),
}
_FORMULAS |= {"rad2deg": _FORMULAS["degrees"], "deg2rad": _FORMULAS["radians"]}
ufuncs.UFUNCS.update({name: functools.partial(_of_floats, formula) for name, formula in _FORMULAS.items()})

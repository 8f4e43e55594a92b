"""NumPy's functions on traced arrays. Each takes NumPy's own parameters, as far as it supports them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from rknn_sobel.graph.ir import BOOL, FLOAT64, INT32
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import Dims, Node, position, positions
from rknn_sobel.graph.tracer import indexing, numbers, reductions, shapes, ufuncs
from rknn_sobel.graph.tracer.array import FUNCTIONS, MEMBERS, Array, as_array, as_node, call, operand
from rknn_sobel.graph.tracer.shapes import ONE, axes_of, axis_of
from rknn_sobel.graph.tracer.state import Refusal, current, node, require
from rknn_sobel.graph.tracer.ufuncs import UFUNCS

Function = TypeVar("Function", bound=Callable[..., Any])


def numpy(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


def methods(*names: str) -> None:
    """These functions are methods of an array too."""
    for name in names:
        MEMBERS[name] = functools.partial(functools.partial, call, name)


def _dims(shape: Any) -> Dims:
    dims = tuple(map(numbers.as_dim, shape if isinstance(shape, tuple | list) else [shape]))
    for dim in dims:
        if dim.constant is None:
            require(dim - 1, "negative dimensions are not allowed")
    return dims


def _pairs(value: Any, rank: int) -> list[Any]:
    """np.pad's ways of giving a value before and after each axis."""
    rows = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(rows, tuple | list):
        rows = [rows]
    rows = [list(row) for row in rows] if isinstance(rows[0], tuple | list) else [list(rows)]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError("np.pad takes a value, a pair, or a pair for each axis")
    return [(row[0], row[-1]) for row in rows * (rank // len(rows))]


# Making arrays


@numpy("asarray", "asanyarray")
def asarray(a: Any, dtype: Any = None) -> Any:
    return a if isinstance(a, Array) and (dtype is None or a.dtype == dtype) else as_node(a, dtype)


@numpy("array")
def array(a: Any, dtype: Any = None, *, copy: bool | None = True) -> Any:
    return as_node(a, dtype) if copy else asarray(a, dtype)


@numpy("astype")
def astype(a: Any, dtype: Any, order: str = "K", *, copy: bool = True) -> Any:
    return array(a, dtype, copy=copy)


@numpy("copy")
def copy(a: Any, order: str = "K") -> Node:
    return as_node(a)


@numpy("ascontiguousarray")
def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return as_array(a).viewed(lambda x: as_node(x, dtype), sure=False)


@numpy("full")
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Node:
    return shapes.broadcast(as_node(fill_value, dtype), _dims(shape))


@numpy("full_like")
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Node:
    like = as_array(a)
    return full(like.shape if shape is None else shape, fill_value, like.dtype if dtype is None else dtype)


def _filling(name: str, value: int) -> None:
    FUNCTIONS[name] = lambda shape, dtype=FLOAT64: full(shape, value, np.dtype(dtype))
    FUNCTIONS[f"{name}_like"] = lambda a, dtype=None, *, shape=None: full_like(a, value, dtype, shape=shape)


_filling("zeros", 0)
_filling("empty", 0)
_filling("ones", 1)


@numpy("arange")
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Node:
    if type(start) is float and (2 * start).is_integer() and step == 1:  # pixels' centres, say
        return as_node(Array(arange(int(start // 1), stop)) + start % 1, dtype)
    first, last = map(numbers.as_dim, (0, start) if stop is None else (start, stop))
    stride = operator.index(step)
    (length,) = _dims(numbers.size(-((first - last) // stride)))
    if any(abs(factor) >= 2**30 for _, factor in first.terms) or abs(stride) > 2**8:  # an index is an int32
        return as_node(Array(arange(numbers.size(length))) * stride + numbers.size(first), dtype or "int64")
    return ufuncs.cast(node("index", INT32, [length], value=first + position(0) * stride), dtype or "int64")


@numpy("linspace")
def linspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None) -> Node:
    if not (numbers.is_weak(start) and numbers.is_weak(stop)) or np.dtype(dtype).kind != "f":
        raise Refusal("np.linspace of anything but Python numbers to floats")
    places = Array(arange(num))
    values = places * ((stop - start) / ufuncs.limited("max", num - endpoint, 1)) + start
    return as_node(where((places == num - 1) & (places > 0) & endpoint, stop, values), dtype)


@numpy("meshgrid")
def meshgrid(*vectors: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Array, ...]:
    order = list(range(len(vectors)))
    if indexing == "xy" and len(order) > 1:
        order[:2] = 1, 0
    lines = [ravel(vector).node for vector in vectors]
    shape = tuple(lines[at].shape[0] for at in order)
    grids = [shapes.expand(x, [a for a in order if a != at]) for x, at in zip(lines, order, strict=True)]
    return tuple(Array(grid if sparse else shapes.broadcast(grid, shape)) for grid in grids)


# Element-wise


@numpy("where")
def where(condition: Any, x: Any, y: Any) -> Node:
    return ufuncs.where(operand(condition), operand(x), operand(y))


@numpy("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Node:
    x = as_node(a)
    low, high = (
        None if limit is None else operand(limit) for limit in (_first(a_min, min), _first(a_max, max))
    )
    dtype = ufuncs.result_type(x, *(limit for limit in (low, high) if limit is not None))
    x, limits = ufuncs.cast(x, dtype), Range.of_dtype(dtype)
    for name, op, limit, loosest in (
        ("maximum", "max", low, limits.low),
        ("minimum", "min", high, limits.high),
    ):
        if dtype.kind in "iu" and numbers.is_weak(limit):  # a limit beyond the dtype is no limit
            limit = ufuncs.limited(op, limit, loosest if loosest < 2**63 else 2**63 - 1)
        if limit is not None:
            x = UFUNCS[name](x, limit)
    return x


def _first(a: Any, b: Any) -> Any:
    return b if a is None else a


@numpy("round", "around")
def round_(a: Any, decimals: Any = 0) -> Any:
    x, digits = as_array(a), operator.index(decimals)
    if x.dtype.kind in "iu":
        return x.copy() if digits >= 0 else round_(x.astype(FLOAT64), digits).astype(x.dtype)
    scale = 10.0 ** abs(digits)
    return (
        np.rint(x) if not digits else np.rint(x * scale) / scale if digits > 0 else np.rint(x / scale) * scale
    )


@numpy("nan_to_num")
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Node:
    values = as_node(x)
    if values.dtype.kind != "f":
        return values
    largest = float(np.finfo(values.dtype).max)
    result = values
    for special, stand_in in ((np.inf, _first(posinf, largest)), (-np.inf, _first(neginf, -largest))):
        result = ufuncs.where(ufuncs.compare("eq", values, special), as_node(stand_in, values.dtype), result)
    return ufuncs.where(UFUNCS["isnan"](values), as_node(nan, values.dtype), result)


# Views


@numpy("transpose", "permute_dims")
def transpose(a: Any, axes: Any = None) -> Array:
    source = as_array(a)
    order = list(range(source.ndim))[::-1] if axes is None else axes_of(axes, source.ndim)
    back = np.argsort(order).tolist()
    return source.viewed(lambda x: shapes.transpose(x, order), lambda _, x: shapes.transpose(x, back))


@numpy("moveaxis")
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    rank = as_array(a).ndim
    moved = dict(zip(axes_of(destination, rank), axes_of(source, rank), strict=True))
    others = iter(axis for axis in range(rank) if axis not in moved.values())
    return transpose(a, [moved[axis] if axis in moved else next(others) for axis in range(rank)])


@numpy("swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    return moveaxis(a, (axis1, axis2), (axis2, axis1)) if axis1 != axis2 else as_array(a)


def _along(a: Any, chosen: Sequence[int], item: Any, rank: int) -> Array:
    return as_array(a)[(*(item if axis in chosen else slice(None) for axis in range(rank)), ...)]


@numpy("expand_dims")
def expand_dims(a: Any, axis: Any) -> Array:
    rank = as_array(a).ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    return _along(a, axes_of(axis, rank), None, rank)


@numpy("squeeze")
def squeeze(a: Any, axis: Any = None) -> Array:
    x = as_node(a)
    if axis is None and any(size.constant is None for size in x.shape):
        raise Refusal("np.squeeze with no axis, whose result depends on the sizes,")
    axes = [at for at in axes_of(axis, len(x.shape)) if axis is not None or x.shape[at] == ONE]
    for at in axes:
        require(x.shape[at] - 1, "cannot squeeze an axis whose size is not 1", equal=True)
    return _along(a, axes, 0, len(x.shape))


@numpy("flip")
def flip(m: Any, axis: Any = None) -> Array:
    rank = as_array(m).ndim
    return _along(m, axes_of(axis, rank), slice(None, None, -1), rank)


@numpy("reshape")
def reshape(a: Any, shape: Any) -> Array:
    source = as_array(a)
    back = (lambda base, x: shapes.reshape(x, base.shape)) if source.is_dense else None
    view = source.viewed(lambda x: shapes.reshape(x, _dims(shape)), back, sure=source.is_dense)
    view.is_dense = source.is_dense
    return view


@numpy("ravel")
def ravel(a: Any) -> Array:
    return reshape(a, -1)


@numpy("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Array:
    return as_array(array).viewed(lambda x: shapes.broadcast(x, _dims(shape)))


@numpy("split")
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    source = as_array(ary)
    at = axis_of(axis, source.ndim)
    cuts = indices_or_sections
    if not isinstance(cuts, tuple | list | np.ndarray):
        parts = operator.index(cuts)
        require(source.node.shape[at] % parts, "the split is not into equal parts", equal=True)
        cuts = [source.shape[at] // parts * part for part in range(1, parts)]
    ends = zip([None, *cuts], [*cuts, None], strict=True)
    return [_along(source, [at], slice(start, stop), source.ndim) for start, stop in ends]


@numpy("array_split")
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
    if isinstance(indices_or_sections, tuple | list | np.ndarray):
        return split(ary, indices_or_sections, axis)
    parts, size = operator.index(indices_or_sections), as_node(ary).shape[axis]
    # Part number k has (size + parts - 1 - k) // parts elements.
    cuts = itertools.accumulate((size + parts - 1 - part) // parts for part in range(parts - 1))
    return split(ary, [numbers.size(cut) for cut in cuts], axis)


# Joining, padding and repeating


@numpy("concatenate", "concat")
def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Node:
    pieces = ufuncs.promoted(*(as_node(ravel(item) if axis is None else item, dtype) for item in arrays))
    return shapes.concatenate(pieces, axis_of(_first(axis, 0), len(pieces[0].shape)))


@numpy("stack")
def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Node:
    return concatenate([expand_dims(item, axis) for item in arrays], axis, dtype=dtype)


@numpy("pad")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Node:
    x = as_node(array)
    widths = [(numbers.as_dim(a), numbers.as_dim(b)) for a, b in _pairs(pad_width, len(x.shape))]
    for width in (width for pair in widths for width in pair):
        require(width, "np.pad's widths cannot be negative")
    pairs = _pairs(constant_values, len(x.shape))
    fills = [(ufuncs.wrapping(operand(a), x.dtype), ufuncs.wrapping(operand(b), x.dtype)) for a, b in pairs]
    return shapes.pad(x, widths, mode, fills)


def flat_unless(a: Any, axis: Any) -> tuple[Node, int]:
    """The array and the axis, where no axis means that of the flattened array."""
    x = as_node(ravel(a) if axis is None else a)
    return x, axis_of(_first(axis, 0), len(x.shape))


@numpy("repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Node:
    x, at = flat_unless(a, axis)
    (times,) = _dims([repeats])
    return shapes.remap(x, at, x.shape[at] * times, position(at) // times)


@numpy("tile")
def tile(a: Any, reps: Any) -> Node:
    x, counts = as_node(a), _dims(reps)
    x = shapes.expand(x, range(max(len(counts) - len(x.shape), 0)))
    for at, times in enumerate(counts, len(x.shape) - len(counts)):
        x = shapes.remap(x, at, x.shape[at] * times, position(at) % x.shape[at]) if times != ONE else x
    return x


@numpy("roll")
def roll(a: Any, shift: Any, axis: Any = None) -> Node:
    x = as_node(a)
    if axis is None:
        return shapes.reshape(roll(ravel(a), shift, 0), x.shape)
    axes = axes_of(axis, len(x.shape))
    for at, by in zip(axes, shift if isinstance(shift, tuple | list) else [shift] * len(axes), strict=True):
        offset, size = numbers.as_dim(by), x.shape[at]
        if 2**30 <= abs(offset.offset) < 2**63 and size.constant is None:  # the host has 64 bits for this
            offset = current().computed_size(Scalar("size", int, value=offset % size))
        x = shapes.remap(x, at, size, (position(at) - offset) % size)
    return x


@numpy("diff")
def diff(a: Any, n: int = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Array:
    x = as_array(a)
    if n == 0:
        return x
    edge = shapes.replaced(x.node.shape, axis_of(axis, x.ndim), ONE)
    pieces = [as_node(piece) for piece in (prepend, x, append) if piece is not None]
    x = Array(
        concatenate([piece if piece.shape else shapes.broadcast(piece, edge) for piece in pieces], axis)
    )
    for _ in range(n):
        later, earlier = (_along(x, [axis_of(axis, x.ndim)], s, x.ndim) for s in (slice(1, None), slice(-1)))
        x = later != earlier if x.dtype == BOOL else later - earlier
    return x


def _triangle(sign: int, m: Any, k: Any = 0) -> Node:
    x = as_node(m)
    if len(x.shape) == 1:
        x = shapes.broadcast(x, x.shape * 2)
    *_, row, column = positions(len(x.shape))
    diagonal = node("index", INT32, x.shape, value=(column - row) * sign)
    k = ufuncs.limited("max", ufuncs.limited("min", k * sign, 2**31 - 1), -(2**31))
    return ufuncs.where(ufuncs.compare("le", k, diagonal), x, ufuncs.cast(0, x.dtype))


# Looking up


@numpy("take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Array:
    x, at = flat_unless(a, axis)
    size = numbers.size(x.shape[at])
    if mode != "raise":
        indices = Array(as_node(indices, "int64"))
        indices = indices % size if mode == "wrap" else Array(clip(indices, 0, size - 1))
    return _along(x, [at], indices, len(x.shape)).copy()


@numpy("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Node:
    x, at = flat_unless(arr, axis)
    return indexing.gather_along(x, as_node(indices), at)


@numpy("dot")
def dot(a: Any, b: Any) -> Node:
    left, right = as_node(a), as_node(b)
    if not left.shape or not right.shape:
        return UFUNCS["multiply"](left, right)
    if len(right.shape) > 2:
        raise Refusal("np.dot with more than two dimensions on the right")
    return reductions.matmul(left, right)


def _total(kind: str) -> Callable[..., Node]:
    return lambda a, axis=None, dtype=None, *, keepdims=False: reductions.reduce(
        kind, as_node(a), axis, dtype, keepdims
    )


def _extreme(kind: str, dtype: Any = None) -> Callable[..., Node]:
    return lambda a, axis=None, *, keepdims=False: reductions.reduce(
        kind, as_node(a, dtype), axis, None, keepdims
    )


def _running(kind: str, default: int | None, given: Any = None) -> Callable[..., Node]:
    return lambda a, axis=default, dtype=given: reductions.scan(kind, as_node(a), axis, dtype)


def _place(kind: str) -> Callable[..., Node]:
    return lambda a, axis=None, *, keepdims=False: reductions.place_of(kind, as_node(a), axis, keepdims)


@numpy("mean")
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    return reductions.mean(as_node(a), axis, dtype, keepdims)


@numpy("var")
def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Node:
    return reductions.variance(as_node(a), axis, dtype, ddof, keepdims)


@numpy("std")
def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Node:
    return UFUNCS["sqrt"](var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


FUNCTIONS.update(
    {
        "multiply.accumulate": _running("prod", 0),
        "minimum.accumulate": _running("min", 0),
        "maximum.accumulate": _running("max", 0),
        "logical_and.accumulate": _running("min", 0, BOOL),
        "logical_or.accumulate": _running("max", 0, BOOL),
    }
)
FUNCTIONS.update(
    {f"{name}.reduce": _extreme(name) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    sum=_total("sum"),
    prod=_total("prod"),
    min=_extreme("min"),
    amin=_extreme("min"),
    max=_extreme("max"),
    amax=_extreme("max"),
    all=_extreme("min", BOOL),
    any=_extreme("max", BOOL),
    argmin=_place("min"),
    argmax=_place("max"),
    cumsum=_running("sum", None),
    cumprod=_running("prod", None),
    triu=functools.partial(_triangle, +1),
    tril=functools.partial(_triangle, -1),
    shape=lambda a: as_array(a).shape,
    ndim=lambda a: as_array(a).ndim,
    size=lambda a: as_array(a).size,
    result_type=lambda *items: ufuncs.result_type(*(operand(item) for item in items)),
)
methods("cumprod")

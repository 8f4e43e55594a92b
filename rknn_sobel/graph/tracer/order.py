"""Sorts and order statistics. Where NumPy leaves an order open, this gives the stable, fully sorted one.

A short, fixed axis goes through a network. Any other becomes a sort stage of integer keys.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import BOOL, FLOAT32, FLOAT64, INT32, is_small
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.graph.tracer import indexing, networks, numbers, reductions, shapes
from rknn_sobel.graph.tracer.array import MEMBERS, Array, as_array, as_node, call
from rknn_sobel.graph.tracer.bits import bits_of
from rknn_sobel.graph.tracer.bounds import range_of
from rknn_sobel.graph.tracer.functions import flat_unless, methods, numpy
from rknn_sobel.graph.tracer.shapes import elementwise
from rknn_sobel.graph.tracer.state import Refusal, node, require
from rknn_sobel.graph.tracer.ufuncs import INT64, apply, cast, compare, where
from rknn_sobel.spec import Dim

_LONGEST_NETWORK = 32
# A rank or two needs only part of a network, and spares a copy of every window, up to an 11x11 median's.
_LONGEST_SELECTION = 121
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {"lower": math.floor, "higher": math.ceil, "nearest": round}


# Keys


def _flipped(bits: Node) -> Node:
    """Negative floats' bits run backward. This puts them in order, and is its own inverse."""
    signs = apply("shr", bits, 8 * bits.dtype.itemsize - 1)
    return apply("xor", bits, apply("and", signs, int(np.iinfo(bits.dtype).max)))


def _key(x: Node) -> Node:
    """An int32 or an int64 with the order of ``x``, in which NaN is last and -0 ties with 0."""
    if x.dtype.kind != "f":
        return _encoded(x)[0]
    bits = bits_of(x)
    top = int(np.iinfo(bits.dtype).max)
    size = apply("and", bits, top)
    key = where(compare("ne", x, x), top, where(compare("lt", bits, 0), apply("neg", size), size))
    return apply("shr", key, 13) if x.dtype.itemsize == 2 else key  # a float16's last 13 bits are 0


def _encoded(x: Node) -> tuple[Node, Callable[[Node], Node]]:
    """An int32 or an int64 with the order of ``x``, and the way back from it."""
    if x.dtype.kind == "f":
        bits, real = bits_of(x), np.promote_types(x.dtype, FLOAT32)
        key = where(compare("ne", x, x), int(np.iinfo(bits.dtype).max), _flipped(bits))
        return key, lambda y: cast(elementwise("reinterpret", _flipped(y), dtype=real), x.dtype)
    if not range_of(x).fits(INT64):
        return apply("xor", cast(x, INT64), -(2**63)), lambda y: cast(apply("xor", y, -(2**63)), x.dtype)
    return cast(x, INT32 if range_of(x).fits(INT32) else INT64), lambda y: cast(y, x.dtype)


def _packed(keys: Sequence[Node]) -> list[Node]:
    """The same order in as few keys as hold it. The last decides first, as in ``np.lexsort``."""
    packed = [keys[0]]
    for major in keys[1:]:
        minor, high = range_of(packed[-1]), range_of(major)
        scale = 1 << int(minor.high - minor.low).bit_length()
        lows, highs = (0, high.low * scale, minor.low), (0, high.high * scale, minor.high, scale)
        span = Range(sum(min(low, 0) for low in lows), max(sum(max(top, 0) for top in highs[:3]), scale))
        if span.fits(INT64):
            dtype = INT32 if span.fits(INT32) else INT64
            packed[-1] = apply("add", apply("mul", cast(major, dtype), scale), cast(packed[-1], dtype))
        else:
            packed.append(major)
    return packed


# Along one axis


def _is_short(size: Dim, longest: int = _LONGEST_NETWORK) -> bool:
    return size.constant is not None and 0 < size.constant <= longest


def _exchange(a: Node, b: Node) -> tuple[Node, Node]:
    return apply("min", a, b), apply("max", a, b)


def _exchange_rows(a: list[Node], b: list[Node]) -> tuple[list[Node], list[Node]]:
    """Each is several keys, of which the last decides first."""
    swap = compare("lt", b[0], a[0])
    for ours, theirs in zip(a[1:], b[1:], strict=True):
        swap = where(compare("eq", ours, theirs), swap, compare("lt", theirs, ours))
    pairs = list(zip(a, b, strict=True))
    return [where(swap, y, x) for x, y in pairs], [where(swap, x, y) for x, y in pairs]


def _sort_stage(key: Node, axis: int, *, places: bool) -> Node:
    order = [*(other for other in range(len(key.shape)) if other != axis), axis]
    rows = shapes.transpose(key, order)
    result = node("sort", INT32 if places else key.dtype, rows.shape, [rows], places)
    return shapes.transpose(result, np.argsort(order).tolist())


def _sorted(x: Node, axis: int) -> Node:
    if _is_short(x.shape[axis]) and x.dtype.kind != "f":
        return shapes.stack(networks.run(shapes.unstack(x, [axis]), _exchange), axis)
    key, decode = _encoded(x)
    return decode(_sorted(key, axis) if _is_short(x.shape[axis]) else _sort_stage(key, axis, places=False))


def _places(keys: Sequence[Node], axis: int) -> Node:
    """The int32 places that put the keys in order."""
    shape = keys[0].shape
    if _is_short(shape[axis]):
        packed = _packed([node("index", INT32, shape, value=position(axis)), *keys])
        columns = [shapes.unstack(key, [axis]) for key in packed]
        if len(packed) == 1:
            ranked = networks.run(columns[0], _exchange)
        else:
            rows = [list(row) for row in zip(*columns, strict=True)]
            ranked = [row[0] for row in networks.run(rows, _exchange_rows)]
        mask = (1 << (shape[axis].offset - 1).bit_length()) - 1
        return shapes.stack([cast(apply("and", item, mask), INT32) for item in ranked], axis)
    first, *others = _packed(keys)
    order = _sort_stage(first, axis, places=True)
    for key in others:  # each pass is stable, so it keeps the order of those before it among its ties
        again = _sort_stage(indexing.gather_along(key, order, axis), axis, places=True)
        order = indexing.gather_along(order, again, axis)
    return order


@numpy("sort")
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Node:
    return _sorted(*flat_unless(a, axis))


@numpy("argsort")
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Node:
    x, at = flat_unless(a, axis)
    return cast(_places([_key(x)], at), INT64)


@numpy("lexsort")
def lexsort(keys: Any, axis: Any = -1) -> Node:
    given = [as_node(key) for key in keys]
    shape = shapes.common_shape(key.shape for key in given)
    keys = [_key(shapes.broadcast(key, shape)) for key in given]
    return cast(_places(keys, shapes.axis_of(axis, len(shape))), INT64)


def _check_ranks(a: Any, kth: Any, axis: Any) -> None:
    x, at = flat_unless(a, axis)
    for rank in kth if isinstance(kth, tuple | list | range | np.ndarray) else [kth]:
        for margin in (x.shape[at] + numbers.as_dim(rank), x.shape[at] - 1 - numbers.as_dim(rank)):
            require(margin, "kth is out of bounds")


@numpy("partition")
def partition(a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Node:
    _check_ranks(a, kth, axis)
    return sort(a, axis)


@numpy("argpartition")
def argpartition(a: Any, kth: Any, axis: Any = -1, kind: Any = None) -> Node:
    _check_ranks(a, kth, axis)
    return argsort(a, axis)


def _in_place(name: str, x: Array) -> Callable[..., None]:
    return lambda *args, **kwargs: x.__setitem__(..., call(name, x, *args, **kwargs))


MEMBERS.update({name: functools.partial(_in_place, name) for name in ("sort", "partition")})
methods("argsort", "argpartition")

# Order statistics


def _running_counts(x: Node, others: Sequence[int]) -> Array:
    """For bytes, how many are at most each of the 256 values. That is far quicker than selecting."""
    bins = apply("sub", cast(x, INT32), int(Range.of_dtype(x.dtype).low))
    start = shapes.broadcast(cast(0, INT32), (*(x.shape[axis] for axis in others), Dim.of(256)))
    counts = indexing.scatter(start, x.shape, [*map(position, others), bins], cast(1, INT32), "add")
    return Array(reductions.scan("sum", counts, -1, INT32))


class _Ranking:
    """The elements over some axes, by rank. Where any of them is NaN, every rank is."""

    def __init__(self, x: Node, axes: Sequence[int]) -> None:
        length = Dim.product(x.shape[axis] for axis in axes)
        self.x, self.axes, self.count = x, axes, numbers.size(length)
        self.wires = None
        if _is_short(length, _LONGEST_SELECTION):  # each wire depends on every input, and so passes NaN on
            self.wires = networks.run(shapes.unstack(x, axes), _exchange)
            return
        others = [axis for axis in range(len(x.shape)) if axis not in axes]
        self.below = None
        if x.dtype.itemsize == 1 and is_small(Dim.product(x.shape[axis] for axis in others)):
            self.below = _running_counts(x, others)
            return
        rows = shapes.reshape(shapes.transpose(x, [*others, *axes]), [*(x.shape[a] for a in others), length])
        self.rows = _sorted(rows, len(others))
        self.has_nan = reductions.reduce("max", compare("ne", x, x), axes) if range_of(x).nan else None

    def __getitem__(self, rank: Any) -> Array:
        if self.wires:
            return Array(self.wires[rank])
        if self.below is not None:
            passed = (self.below <= numbers.apply("min", rank, self.count - 1)).sum(-1, INT32)
            return (passed + int(Range.of_dtype(self.x.dtype).low)).astype(self.x.dtype)
        place = Dim.apply("min", numbers.as_dim(rank), self.rows.shape[-1] - 1)
        *shape, _ = self.rows.shape
        value = shapes.view(self.rows, shape, [*map(position, range(len(shape))), place])
        return Array(value if self.has_nan is None else where(self.has_nan, math.nan, value))


@numpy("median")
def median(a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Node:
    x = as_node(a)
    ranking = _Ranking(x, sorted(shapes.axes_of(axis, len(x.shape))))
    count, dtype = ranking.count, x.dtype if x.dtype.kind == "f" else FLOAT64
    middle = low = ranking[(count - 1) // 2]
    if not isinstance(count, int) or count % 2 == 0:
        is_narrow = x.dtype.itemsize <= 2 or x.dtype == FLOAT32  # then float32 gives the same mean
        low, high = (item.astype(FLOAT32 if is_narrow else FLOAT64) for item in (low, ranking[count // 2]))
        middle = (low + high) / 2
        if x.dtype.kind == "f" and not isinstance(count, int):  # twice the one middle element may overflow
            middle = np.where(low == high, np.where(as_array(count % 2) == 1, low, middle), middle)
    result = as_node(middle, dtype)
    return shapes.expand(result, ranking.axes) if keepdims else result


def _quantile(ranking: _Ranking, q: Any, method: str, weak: bool) -> Array:
    """NumPy's steps, in its order and its dtypes."""
    last = ranking.count - 1
    at = last * q
    if isinstance(q, int):
        return ranking[at]
    if method in _ROUNDINGS:
        return ranking[_ROUNDINGS[method](at)]
    below = math.floor(at)
    weight = at - below if method == "linear" else (math.ceil(at) - below) / 2
    low, high = ranking[below], ranking[min(below + 1, last) if isinstance(last, int) else below + 1]
    weight = weight if weak else as_array(weight)
    step = high - low
    return call("where", weight >= 0.5, high - step * (1 - weight), low + step * weight)


def _quantiles(
    whole: int,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Node:
    x = as_node(a)
    if method not in ("linear", "midpoint", *_ROUNDINGS):
        raise Refusal(f"a quantile with method={method!r}")
    if x.dtype == BOOL:
        raise TypeError("a quantile of booleans")
    given = np.asarray(q)  # which fixes an attribute, and refuses data
    if given.dtype.kind == "f" and given.dtype != FLOAT64:
        raise Refusal(f"a quantile whose q is {given.dtype} (make it a Python number)")
    shares = given / whole if whole > 1 or method != "linear" else given
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"q must be in the range [0, {whole}]")
    ranking = _Ranking(x, sorted(shapes.axes_of(axis, len(x.shape))))
    values = [_quantile(ranking, share, method, numbers.is_weak(q)).node for share in shares.ravel().tolist()]
    values = [shapes.expand(value, ranking.axes) if keepdims else value for value in values]
    return shapes.reshape(shapes.stack(values, 0), [*map(Dim.of, given.shape), *values[0].shape])


numpy("quantile")(functools.partial(_quantiles, 1))
numpy("percentile")(functools.partial(_quantiles, 100))

"""``x[key]`` and ``x[key] = value``. A key's items are slices, None, ``...``, ``Dim``s and nodes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import BOOL, INT32, SMALL_AXIS, walk
from rknn_sobel.graph.tensors import STAGED, Counter, Dims, Node, position, positions
from rknn_sobel.graph.tracer import bounds, numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.shapes import ONE, ZERO
from rknn_sobel.graph.tracer.state import Refusal, current, node, require, stored
from rknn_sobel.spec import Dim

MASK_REFUSAL = "indexing with a mask, whose result's shape depends on the data (np.where has none),"
_FEW_RANKS, _FEW_ELEMENTS = 16, 64


@dataclass(frozen=True)
class _Span:
    start: Dim
    step: int
    length: Dim


def is_mask(key: Sequence[Any]) -> bool:
    return len(key) == 1 and isinstance(key[0], Node) and key[0].dtype == BOOL


def _picks(items: Sequence[Any]) -> tuple[int, list[list[Any]]] | None:
    """For a key such as ``[..., [2, 1, 0]]``: where its list stands, and a plain key for each entry.

    Slices keep such a spec in tier 1, where a gather would not.
    """
    places = [at for at, item in enumerate(items) if isinstance(item, Node | Dim)]
    if len(places) != 1 or not isinstance(listed := items[at := places[0]], Node):
        return None
    if listed.op != "table" or listed.dtype.kind not in "iu" or listed.value.ndim != 1:
        return None
    keys = [[*items[:at], Dim.of(place), None, *items[at + 1 :]] for place in listed.value.tolist()]
    return (at, keys) if 0 < len(keys) <= SMALL_AXIS else None


def read(x: Node, key: Sequence[Any]) -> Node:
    items = _expanded(key, len(x.shape))
    if picks := _picks(items):
        return shapes.concatenate([read(x, plain) for plain in picks[1]], picks[0])
    shape, index = _located(x, key)
    result = gather(x, shape, index)
    if x.outermost and isinstance(item := index[x.outermost], Dim):
        result.outermost = next((axis for axis in range(len(shape)) if item.stride(str(position(axis)))), 0)
    return result


def _located(x: Node, key: Sequence[Any]) -> tuple[Dims, list[Dim | Node]]:
    """The shape of ``x[key]``, and its index into ``x``, whose arrays broadcast to that shape."""
    items = _expanded(key, len(x.shape))
    arrays = [item for item in items if isinstance(item, Node)]
    if any(array.dtype == BOOL for array in arrays):
        raise Refusal(MASK_REFUSAL)
    block = shapes.common_shape(array.shape for array in arrays)
    # NumPy puts the index arrays' axes where those stand, if they stand together, and else in front.
    advanced = [at for at, item in enumerate(key) if isinstance(item, Node | Dim)] if arrays else []
    together = bool(advanced) and advanced[-1] - advanced[0] == len(advanced) - 1
    shape: list[Dim] = [] if together else list(block)
    block_at: int | None = None if together else 0
    index: list[Dim | Node] = []
    for item in items:
        if item is None:
            shape.append(ONE)
            continue
        size = x.shape[len(index)]
        if isinstance(item, slice):
            span = _span(item, size, x)
            index.append(span.start + position(len(shape)) * span.step)
            shape.append(span.length)
            continue
        if block_at is None:
            block_at = len(shape)
            shape += block
        index.append(_element(item, size) if isinstance(item, Dim) else item)
    after = len(shape) - (block_at or 0) - len(block)
    return tuple(shape), [item if isinstance(item, Dim) else _expand_right(item, after) for item in index]


def _expand_right(x: Node, count: int) -> Node:
    return shapes.expand(x, range(len(x.shape), len(x.shape) + count))


def along(x: Node, places: Node, axis: int) -> tuple[Dims, list[Dim | Node]]:
    """Likewise for ``np.take_along_axis``."""
    if len(places.shape) != len(x.shape):
        raise ValueError("indices and arr must have the same number of dimensions")
    shape = shapes.common_shape([shapes.replaced(x.shape, axis, ONE), places.shape])
    index: list[Dim | Node] = [ZERO if n == ONE else position(a) for a, n in enumerate(x.shape)]
    index[axis] = places
    return shape, index


def gather_along(x: Node, places: Node, axis: int) -> Node:
    return gather(x, *along(x, places, axis))


def gather(x: Node, shape: Dims, index: Sequence[Dim | Node]) -> Node:
    """Negative indices count from the end, as in NumPy. Where NumPy would raise, the index is clamped."""
    index = [_plain(item, size, shape, clamps=True) for item, size in zip(index, x.shape, strict=True)]
    if all(isinstance(item, Dim) for item in index):
        return shapes.view(x, shape, [item for item in index if isinstance(item, Dim)])
    if (source := _behind_saturation(x)) is not None:  # so that only the elements read are converted
        index = [index[axis] for axis in source[1]]
        return shapes.elementwise("saturate", gather(source[0], shape, index), dtype=x.dtype)
    if x.op == "cast" and x.args[0].op in ("input", *STAGED):  # likewise
        return ufuncs.cast(gather(x.args[0], shape, index), x.dtype)
    axes = positions(len(x.shape))
    if x.op == "view" and sorted(x.value, key=str) == sorted(axes, key=str):  # no transpose is made first
        order = [axes.index(axis) for axis in x.value]
        if tuple(x.shape[axis] for axis in order) == x.args[0].shape:
            return gather(x.args[0], shape, [index[axis] for axis in order])
    args, where = [x], list[Dim | int]()
    for item, size in zip(index, x.shape, strict=True):
        where.append(item if isinstance(item, Dim) else len(args))
        if isinstance(item, Node):
            args.append(shapes.broadcast(_in_bounds(item, size, current().loops), shape))
    return node("gather", x.dtype, shape, args, tuple(where))


def _plain(item: Dim | Node, size: Dim, shape: Dims, *, clamps: bool) -> Dim | Node:
    """An index array as a ``Dim`` of positions, if it is one."""
    if isinstance(item, Dim):
        return item
    if item.dtype.kind not in "iu":
        raise IndexError("arrays used as indices must be of an integer type")
    spread = shapes.broadcast(item, shape)
    if (formula := _formula(spread)) is None:
        return item
    extents = bounds.extents_of(spread) | {counter.name: counter.count for counter in current().loops}
    low, high = intervals.interval(formula, extents)
    is_fixed = all(n in extents and extents[n].constant and formula.stride(n) for n in formula.names)
    if is_fixed and (low >= 0 or high < 0):  # so it is no data that could be out of range
        require(size + low if high < 0 else size - 1 - high, "an index is out of bounds")
        return formula + size if high < 0 else formula
    if intervals.is_within(formula, size, extents):
        return formula
    return Dim.apply("min", formula, size - 1) if clamps and low >= 0 and high < 2**31 else item


def _behind_saturation(x: Node) -> tuple[Node, list[int]] | None:
    """If ``x`` is a plugin's integer input: the float32 tensor, and its axes' places in ``x``."""
    if x.op != "saturate":
        return None
    (source,), axes = x.args, positions(len(x.shape))
    order = axes
    if source.op == "view":  # the transpose of a planar tensor
        (source,), order = source.args, source.value
    return (source, [axes.index(axis) for axis in order]) if source.op == "input" else None


def _formula(x: Node) -> Dim | None:
    """The values as a ``Dim`` of positions, if ``x`` is no more than a view of evenly spaced integers."""
    if x.op == "index":
        return x.value
    if x.op == "const" and abs(int(x.value)) < 2**31:
        return Dim.of(int(x.value))
    if x.op == "table" and x.value.ndim == 1 and x.value.size > 1 and bounds.range_of(x).fits(INT32):
        first, step = int(x.value[0]), int(x.value[1]) - int(x.value[0])
        return first + position(0) * step if (np.diff(x.value.astype(np.int64)) == step).all() else None
    if x.op == "cast" and np.can_cast(x.args[0].dtype, x.dtype):
        return _formula(x.args[0])
    if x.op == "view" and (inner := _formula(x.args[0])) is not None:
        return inner.substitute({str(position(axis)): place for axis, place in enumerate(x.value)})
    return None


def _index_type(places: Node) -> np.dtype:
    return INT32 if places.dtype.itemsize < 4 else places.dtype


def _from_the_end(places: Node, extent: Any) -> Node:
    at = ufuncs.cast(places, _index_type(places))
    return ufuncs.where(ufuncs.compare("lt", at, 0), ufuncs.UFUNCS["add"](at, extent), at)


@functools.lru_cache(maxsize=16)  # so that gathers with one index array share this work
def _in_bounds(places: Node, size: Dim, loops: tuple[Counter, ...]) -> Node:
    if places.op == "view" and places.args[0].shape == tuple(n for n in places.shape if n != ONE):
        return shapes.view(_in_bounds(places.args[0], size, loops), places.shape, places.value)
    extent = numbers.size(size)
    at = _from_the_end(places, extent)
    at = ufuncs.cast(ufuncs.UFUNCS["maximum"](ufuncs.UFUNCS["minimum"](at, extent - 1), 0), INT32)
    at.name = places.name
    return at


def write_where(x: Node, mask: Node, value: Node) -> Node:
    """The mask runs along the first axes of ``x``."""
    spread = shapes.broadcast(_expand_right(mask, len(x.shape) - len(mask.shape)), x.shape)
    return ufuncs.where(spread, shapes.broadcast(value, x.shape), x)


def write(x: Node, key: Sequence[Any], value: Node) -> Node:
    """``x`` with ``value`` in place of ``x[key]``."""
    if is_mask(key) and len(value.shape) <= len(x.shape) - len(key[0].shape):
        return write_where(x, key[0], value)
    if picks := _picks(_expanded(key, len(x.shape))):
        at, values = picks[0], shapes.broadcast(value, read(x, key).shape)
        for place, plain in enumerate(picks[1]):
            x = write(x, plain, shapes.remap(values, at, ONE, Dim.of(place)))
        return x
    if any(isinstance(item, Node) and item.dtype == BOOL for item in key):
        return _write_masked(x, key, value)
    region, located = _located(x, key)
    if ZERO in region:
        return x
    counters = {counter.name for counter in current().loops}
    if any(isinstance(item, Node) or item.names & counters for item in located):
        return scatter(x, region, located, value)  # which in a loop costs the part, and not the whole
    value = _fitted(value, region)
    conditions: list[Dim] = []
    index: list[Dim] = []
    axis = 0
    for item in _expanded(key, len(x.shape)):
        if item is None:
            index.append(ZERO)
            continue
        size = x.shape[axis]
        span = _span(item, size, x) if isinstance(item, slice) else _Span(_element(item, size), 1, ONE)
        stride = abs(span.step)
        offset = (position(axis) - span.start) * (span.step // stride)
        if (span.length, stride) != (size, 1):
            conditions += [offset, (span.length - 1) * stride - offset, -(offset % stride)]
            offset = Dim.apply("clamp", offset // stride, span.length)
        if isinstance(item, slice):
            index.append(offset)
        axis += 1
    return shapes.choose(conditions, shapes.view(value, x.shape, index), x)


def _fitted(value: Node, region: Dims) -> Node:
    if (extra := len(value.shape) - len(region)) > 0:
        value = shapes.reshape(value, value.shape[extra:])
    return shapes.broadcast(value, region)


def _write_masked(x: Node, key: Sequence[Any], value: Node) -> Node:
    """One value through a mask among slices and integers, as in ``y[:, mask] = 0``."""
    (at, mask), *others = ((at, item) for at, item in enumerate(key) if isinstance(item, Node))
    if others or any(size != ONE for size in value.shape):
        raise Refusal(MASK_REFUSAL)
    whole = _expanded([*key[:at], *[slice(None)] * len(mask.shape), *key[at + 1 :]], len(x.shape))
    behind = whole[len(whole) - len(key[at + 1 :]) :] if any(item is ... for item in key[:at]) else None
    behind = whole[at + len(mask.shape) :] if behind is None else behind
    part = read(x, whole)
    spread = shapes.broadcast(_expand_right(mask, sum(not isinstance(i, Dim) for i in behind)), part.shape)
    return write(x, whole, ufuncs.where(spread, shapes.reshape(value, []), part))


def update(x: Node, key: Sequence[Any], value: Node, op: str) -> Node:
    """``ufunc.at``: every update of an element counts."""
    return scatter(x, *_located(x, key), value, op)


def scatter(x: Node, shape: Dims, index: Sequence[Dim | Node], value: Node, op: str | None = None) -> Node:
    """``x`` with ``value`` at the elements that ``gather`` reads. Those out of range are dropped."""
    plain = [_plain(item, size, shape, clamps=False) for item, size in zip(index, x.shape, strict=True)]
    offset = ZERO
    for item, size in zip(plain, x.shape, strict=True):
        offset = offset * size + (item if isinstance(item, Dim) else 0)
    places = node("index", INT32, shape, value=offset)
    if any(isinstance(item, Node) for item in plain):
        from_data = place_of([item if isinstance(item, Node) else None for item in plain], x.shape)
        places = ufuncs.apply("add", places, stored(from_data) if current().loops else from_data)
    apart = [axis for axis in range(len(shape)) if any(_tells(item, axis) for item in plain)]
    return scatter_flat(x, places, _fitted(value, shape), op, *apart, is_unique=_is_unique(shape, plain))


def _tells(item: Dim | Node, axis: int) -> bool:
    """Whether an item of an index differs wherever the position along this axis does."""
    name = str(position(axis))
    return (
        isinstance(item, Dim) and {n for n in item.names if n[0] == "@"} == {name} and bool(item.stride(name))
    )


def scatter_flat(x: Node, places: Node, value: Node, op: str | None, *apart: int, is_unique: bool) -> Node:
    """In a loop the values are stored first, so that they cannot read the array that they overwrite."""
    if current().loops:
        value = stored(value)
    value = shapes.broadcast(value, places.shape)
    if shape := _before_ravel(places):  # so that the loads need no division
        places, value, apart = shapes.reshape(places, shape), shapes.reshape(value, shape), ()
    return node("scatter", x.dtype, x.shape, [x, places, value], (op, is_unique, *apart))


def _before_ravel(x: Node) -> Dims | None:
    """The shape of an array whose flattening ``x`` was computed from."""
    sources = (y.args[0].shape for y in walk([x]) if y.op == "view" and y.shape == x.shape)
    return next((s for s in sources if len(s) > 1 and (Dim.product(s),) == x.shape), None)


def place_of(index: Sequence[Node | None], shape: Sequence[Dim], *, wraps: bool = True) -> Node:
    """The flat int32 offset that some axes' index arrays come to.

    Where one is out of range it is so negative that no offset along the other axes makes up for it.
    """
    offset, is_valid = ufuncs.cast(0, INT32), ufuncs.cast(True, BOOL)
    for axis, item in enumerate(index):
        if item is None:
            continue
        extent, stride = numbers.size(shape[axis]), numbers.size(Dim.product(shape[axis + 1 :]))
        at = _from_the_end(item, extent) if wraps else ufuncs.cast(item, _index_type(item))
        is_inside = ufuncs.logical("and", ufuncs.compare("le", 0, at), ufuncs.compare("lt", at, extent))
        is_valid = ufuncs.logical("and", is_valid, is_inside)
        offset = ufuncs.apply("add", offset, ufuncs.apply("mul", ufuncs.cast(at, INT32), stride))
    return ufuncs.where(is_valid, offset, -(2**31))


def _is_unique(shape: Dims, index: Sequence[Dim | Node]) -> bool:
    """Whether some item of the index tells apart the places along each axis of ``shape``."""
    axes = {str(position(axis)) for axis, size in enumerate(shape) if size != ONE}
    told = set[str]()
    for item in index:
        if isinstance(item, Dim):
            moving = item.names & axes
            told |= moving if len(moving) == 1 and item.stride(min(moving)) else set()
        elif (axis := _axis_of_places(shapes.broadcast(item, shape))) is not None:
            # A sort's places differ within a row, so the rows must be told apart by other means.
            return axes - {axis} <= {i.name for i in index if isinstance(i, Dim)}
    return axes <= told


def _axis_of_places(x: Node) -> str | None:
    """If ``x`` is a slice of what an ``argsort`` gave: the axis along which its ranks run."""
    index = positions(len(x.shape))
    while x.op == "view" or (x.op == "cast" and x.dtype.kind == "i" and x.dtype.itemsize >= 4):
        if x.op == "view":
            outer = {str(position(axis)): item for axis, item in enumerate(index)}
            index = [item.substitute(outer) for item in x.value]
        x = x.args[0]
    if x.op != "sort" or not x.value:
        return None
    moving = [name for name in index[-1].names if name.startswith("@")]
    is_rank = len(moving) == 1 and index[-1].stride(moving[0])
    return moving[0] if is_rank and not any(moving[0] in item.names for item in index[:-1]) else None


def _expanded(key: Sequence[Any], rank: int) -> list[Any]:
    missing = rank - sum(item is not None and item is not Ellipsis for item in key)
    dots = [at for at, item in enumerate(key) if item is Ellipsis] or [len(key)]
    if missing < 0 or len(dots) > 1:
        raise IndexError(f"too many indices for an array of {rank} dimensions")
    return [*key[: dots[0]], *[slice(None)] * missing, *key[dots[0] + 1 :]]


def _from_start(place: Dim, size: Dim) -> Dim:
    """A place that is never positive, as ``-(H//4)``, is assumed to be negative; any other, never to be."""
    if place != ZERO and intervals.interval(place)[1] <= 0:
        require(-place - 1, "a slice's end changes sign")
        return place + size
    require(place, "a slice's end changes sign")
    return place


def _element(place: Dim, size: Dim) -> Dim:
    place = _from_start(place, size)
    for margin in (place, size - 1 - place):
        require(margin, f"an index is out of bounds for an axis of size {size}")
    return place


def _at_most(item: slice, step: int, size: Dim, x: Node) -> _Span | None:
    """The first or the last ``k`` elements of an axis that may have fewer, as a detector's candidates are.

    A small ``k`` is assumed to fit instead, since what follows gains from a fixed length.
    """
    start, stop = (None if end is None else numbers.as_dim(end).constant for end in (item.start, item.stop))
    if step == 1 and item.stop is None:
        count = -(start or 0)
    elif abs(step) == 1 and (item.start is None or start == min(step, 0)):
        count = 0 if stop is None else stop if step == 1 else -stop - 1
    else:
        return None
    if not _FEW_RANKS < count < 2**31 or size.constant is not None or intervals.interval(size)[0] >= count:
        return None
    if count <= _FEW_ELEMENTS and not any(source.op == "sort" for source in walk([x])):
        return None
    length = Dim.apply("min", size, count)
    return _Span(size - 1 if step < 0 else size - length if item.stop is None else ZERO, step, length)


def _span(item: slice, size: Dim, x: Node) -> _Span:
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    if span := _at_most(item, step, size, x):
        return span
    low, high = (ZERO, size) if step > 0 else (Dim.of(-1), size - 1)

    def end(given: Any, default: Dim) -> Dim:
        if given is None:
            return default
        place = _from_start(numbers.as_dim(given), size)
        if intervals.interval(place - high)[0] >= 0:
            return high
        if intervals.interval(low - place)[0] >= 0:
            return low
        for margin in (place - low, high - place):
            require(margin, "a slice reaches beyond its axis")
        return place

    start, stop = end(item.start, low if step > 0 else high), end(item.stop, high if step > 0 else low)
    length = ((stop - start) * (1 if step > 0 else -1) + abs(step) - 1) // abs(step)
    if intervals.interval(length)[1] <= 0:
        return _Span(ZERO, step, ZERO)
    require(length - 1, "a slice is empty")
    return _Span(start, step, length)

"""``x[key]`` and ``x[key] = value``. A key's items are slices, None, ``...``, ``Dim``s and nodes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import BOOL, INT32, SMALL_AXIS
from rknn_sobel.graph.tensors import Node, position, positions
from rknn_sobel.graph.tracer import numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.shapes import ONE, ZERO
from rknn_sobel.graph.tracer.state import Refusal, node, require
from rknn_sobel.spec import Dim

MASK_REFUSAL = "indexing with a mask, whose result's shape depends on the data (np.where has none),"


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
            span = _span(item, size)
            index.append(span.start + position(len(shape)) * span.step)
            shape.append(span.length)
            continue
        if block_at is None:
            block_at = len(shape)
            shape += block
        index.append(_element(item, size) if isinstance(item, Dim) else item)
    if not arrays:
        return shapes.view(x, shape, [item for item in index if isinstance(item, Dim)])
    return gather(x, tuple(shape), index, after=len(shape) - (block_at or 0) - len(block))


def _expand_right(x: Node, count: int) -> Node:
    return shapes.expand(x, range(len(x.shape), len(x.shape) + count))


def gather(x: Node, shape: tuple[Dim, ...], index: Sequence[Dim | Node], after: int = 0) -> Node:
    """Negative indices count from the end, as in NumPy. Where NumPy would raise, the index is clamped.

    The index arrays broadcast to ``shape`` without its last ``after`` axes.
    """

    if (source := _behind_saturation(x)) is not None:  # so that only the elements read are converted
        index = [index[axis] for axis in source[1]]
        return shapes.elementwise("saturate", gather(source[0], shape, index, after), dtype=x.dtype)

    def placed(array: Node) -> Node:
        return shapes.broadcast(_expand_right(array, after), shape)

    extents = {str(position(axis)): size for axis, size in enumerate(shape)}
    args, where = [x], list[Dim | int]()
    for item, size in zip(index, x.shape, strict=True):
        if isinstance(item, Dim):
            where.append(item)
        elif item.dtype.kind not in "iu":
            raise IndexError("arrays used as indices must be of an integer type")
        elif (formula := _formula(placed(item))) is not None and intervals.is_within(formula, size, extents):
            where.append(formula)
        else:
            where.append(len(args))
            args.append(placed(_in_bounds(item, size)))
    return node("gather", x.dtype, shape, args, tuple(where))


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
    """The values as a ``Dim`` of positions, if ``x`` is no more than a view of ``np.arange``."""
    if x.op == "index":
        return x.value
    if x.op == "cast" and np.can_cast(x.args[0].dtype, x.dtype):
        return _formula(x.args[0])
    if x.op == "view" and (inner := _formula(x.args[0])) is not None:
        return inner.substitute({str(position(axis)): place for axis, place in enumerate(x.value)})
    return None


@functools.lru_cache(maxsize=16)  # so that gathers with one index array share this work
def _in_bounds(places: Node, size: Dim) -> Node:
    extent = numbers.size(size)
    at = ufuncs.cast(places, INT32 if places.dtype.itemsize < 4 else places.dtype)
    at = ufuncs.where(ufuncs.compare("lt", at, 0), ufuncs.UFUNCS["add"](at, extent), at)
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
    if any(isinstance(item, Node) for item in key):
        raise Refusal("assigning through an index array")
    region = read(x, key).shape
    if ZERO in region:
        return x
    if (extra := len(value.shape) - len(region)) > 0:
        value = shapes.reshape(value, value.shape[extra:])
    conditions: list[Dim] = []
    index: list[Dim] = []
    axis = 0
    for item in _expanded(key, len(x.shape)):
        if item is None:
            index.append(ZERO)
            continue
        size = x.shape[axis]
        span = _span(item, size) if isinstance(item, slice) else _Span(_element(item, size), 1, ONE)
        stride = abs(span.step)
        offset = (position(axis) - span.start) * (span.step // stride)
        if (span.length, stride) != (size, 1):
            conditions += [offset, (span.length - 1) * stride - offset, -(offset % stride)]
            offset = Dim.apply("clamp", offset // stride, span.length)
        if isinstance(item, slice):
            index.append(offset)
        axis += 1
    return shapes.choose(conditions, shapes.view(shapes.broadcast(value, region), x.shape, index), x)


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


def _span(item: slice, size: Dim) -> _Span:
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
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

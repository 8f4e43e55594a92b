"""Reductions over sliding windows, one axis at a time, so that neighbouring windows share their work.

A long window is made of two of half its length: a minimum over 31x31 takes 12 operations, not 960.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rknn_sobel.graph import intervals
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.tensors import Dims, Node, position, positions
from rknn_sobel.graph.tracer import bounds, shapes
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

Combine = Callable[[Node, Node], Node]
Widen = Callable[[Node, int], Node]  # makes room for the total of so many elements
Parts = list[tuple[Node, int]]  # what makes up a window, and the tap at which each part starts

# Each halving costs a stage, which is worth a few operations.
_LONGEST_DIRECT, _LONGEST_PART = 7, 4
_DEEPEST = 12  # element-wise steps between the windows and their reduction


@dataclass(frozen=True)
class _Window:
    """Along the source's ``axis``, window number ``i`` holds ``start + i * stride + tap * step``."""

    axis: int
    slides: int  # the axis of the windows' array that counts ``i``
    taps: int  # the one that counts ``tap``
    start: Dim
    stride: int
    step: int


def separated(
    x: Node, axes: Sequence[int], combine: Combine, widen: Widen | None
) -> tuple[Node, list[int]] | None:
    """``x`` reduced over those of the axes that are overlapping windows, and the axes that are left.

    Without ``widen``, ``combine`` must not mind meeting an element twice.
    """
    x, axes = _unmerged(x, axes)
    found = [(_windows(x, index, axes), source, index) for source, index in _sources(x, _DEEPEST)]
    windows, source, index = max(found, key=lambda level: len(level[0]))
    if not windows:
        return None
    for window in windows:
        length = x.shape[window.taps].offset
        source = widen(source, length) if widen else source
        longest = _LONGEST_DIRECT * min(abs(window.stride), 8)  # the halves would be made at every place
        parts = _parts(source, window, length, longest, combine, overlaps=widen is None)
        first = window.start + position(window.axis) * window.stride
        source = _joined(parts, window, x.shape[window.slides], first, combine)
        index = shapes.replaced(index, window.axis, position(window.slides))
    left = [axis for axis in range(len(x.shape)) if all(axis != window.taps for window in windows)]
    renamed = {str(position(axis)): position(at) for at, axis in enumerate(left)}
    result = shapes.view(source, [x.shape[axis] for axis in left], [i.substitute(renamed) for i in index])
    return result, [at for at, axis in enumerate(left) if axis in axes]


def _unmerged(x: Node, axes: Sequence[int]) -> tuple[Node, Sequence[int]]:
    """Undoes the reshape in ``windows.reshape(h, w, -1).min(-1)``."""
    for _, index in _sources(x, _DEEPEST):
        calls = (atom for item in index for atom in item.atoms() if isinstance(atom, Call))
        for call, axis in ((call, axis) for call in calls for axis in axes if call.a == position(axis)):
            length, part = x.shape[axis].constant, call.b.constant
            if call.function == "floordiv" and length and part and part < length and length % part == 0:
                split = [*x.shape[:axis], Dim.of(length // part), call.b, *x.shape[axis + 1 :]]
                return shapes.reshape(x, split), sorted([axis, *(a + (a >= axis) for a in axes)])
    return x, axes


def _sources(x: Node, depth: int) -> Iterator[tuple[Node, Dims]]:
    """Ways to see ``x`` as a view: the source, and the index. Element-wise steps move onto the source."""
    yield x, tuple(positions(len(x.shape)))
    if depth <= 0:
        return
    if x.op == "view":
        outer, extents = {str(position(a)): item for a, item in enumerate(x.value)}, bounds.extents_of(x)
        for source, index in _sources(x.args[0], depth - 1):
            yield source, tuple(intervals.simplify(item.substitute(outer), extents) for item in index)
    elif x.op in OPERATIONS:
        varying = [arg for arg in dict.fromkeys(x.args) if not (arg.op == "view" and not arg.value)]
        ways = [{(s.shape, i): s for s, i in _sources(arg, depth // len(varying) - 1)} for arg in varying]
        for way in ways[0] if ways else ():
            if all(way in other for other in ways) and way[0] != x.shape:
                moved = {arg: own[way] for arg, own in zip(varying, ways, strict=True)}
                args = [moved[arg] if arg in moved else arg.args[0] for arg in x.args]
                yield shapes.elementwise(x.op, *args, dtype=x.dtype), way[1]


def _windows(x: Node, index: Dims, axes: Sequence[int]) -> list[_Window]:
    names = [str(place) for place in positions(len(x.shape))]
    windows = []
    for axis, item in enumerate(index):
        moving = sorted((at for at, name in enumerate(names) if name in item.names), key=axes.__contains__)
        if [at in axes for at in moving] != [False, True]:
            continue
        slides, taps = moving
        stride, step, length = item.stride(names[slides]), item.stride(names[taps]), x.shape[taps].constant
        is_alone = all(sum(names[at] in other.names for other in index) == 1 for at in moving)
        if is_alone and stride and step and length and abs(stride) < abs(step) * length:
            start = item.substitute({names[slides]: 0, names[taps]: 0})
            if step < 0:
                start, step = start + step * (length - 1), -step
            windows.append(_Window(axis, slides, taps, start, stride, step))
    return windows


def _parts(x: Node, window: _Window, length: int, longest: int, combine: Combine, overlaps: bool) -> Parts:
    if length <= longest:
        return [(x, tap) for tap in range(length)]
    half, axis = (length + overlaps) // 2, window.axis
    parts = _parts(x, window, half, _LONGEST_PART, combine, overlaps)
    halves = _joined(parts, window, x.shape[axis] - (half - 1) * window.step, position(axis), combine)
    return [(halves, 0), (halves, min(half, length - half)), *[(x, length - 1)] * (2 * half < length)]


def _joined(parts: Parts, window: _Window, count: Dim, first: Dim, combine: Combine) -> Node:
    """The results of ``count`` windows, in place of the source's axis."""
    pieces = (shapes.remap(x, window.axis, count, first + tap * window.step) for x, tap in parts)
    return functools.reduce(combine, pieces)

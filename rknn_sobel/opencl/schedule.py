"""How a pass is spread over work-items, over the lanes of vectors, and over loops."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rknn_sobel.graph import Buffer, Expr, Graph
from rknn_sobel.graph.ir import SMALL_AXIS
from rknn_sobel.opencl.fusion import Pass, Result, can_merge, flat, passes_of
from rknn_sobel.opencl.program import DeviceType, Work
from rknn_sobel.spec import Dim


@dataclass(frozen=True)
class _Sizes:
    lanes: int
    vectors: int  # along a row, for each work-item, where there is no window
    rows: int  # for each work-item, where there is one: filling it costs two rows more for a 3×3 stencil
    group: tuple[int, int]


# A GPU wants many small work-items whose neighbours read neighbouring memory, and Mali's registers hold four
# floats. A CPU runs one work-group at a time, so there a work-item is a loop, long enough to hide the call.
_SIZES: dict[DeviceType, _Sizes] = {"gpu": _Sizes(4, 1, 8, (16, 4)), "cpu": _Sizes(16, 256, 32, (1, 1))}
# Long sums go in parts of this many vectors, which gives a GPU work-items and keeps rounding errors small.
_VECTORS_A_PART = 64


@dataclass(frozen=True)
class Schedule:
    """``work`` is the pass with its axes merged wherever memory allows; a merged-away axis is in ``merged``.

    Vectors of ``lanes`` run along ``lane_axis``. Where that is a serial axis and ``part_axis`` is set, each
    work-item reduces the ``part_size`` elements that its place on that axis picks.
    """

    work: Pass
    merged: tuple[str, ...]
    lane_axis: str | None
    lanes: int
    part_axis: str | None = None

    @property
    def part_size(self) -> int:
        return self.lanes * _VECTORS_A_PART

    @property
    def shared_axis(self) -> str | None:
        """The axis of which a work-item loops over its share, however large the NDRange makes that."""
        if self.work.kind != "map":
            return None
        return self.work.row_axis if self.work.windows else self.lane_axis

    @property
    def grid(self) -> list[list[str]]:
        """The axes along each dimension of the NDRange, innermost first. A shared one has its own."""
        axes = sorted(reversed(self.work.axes), key=lambda a: a not in (self.lane_axis, self.shared_axis))
        return [axes[:1], axes[1:2], axes[2:]]

    def step(self, axis: str) -> int:
        return self.lanes if axis == self.lane_axis else 1

    def work_for(self, device_type: DeviceType) -> Work:
        sizes = _SIZES[device_type]
        share = sizes.rows if self.work.windows else sizes.vectors

        def items(axis: str) -> Dim:
            return _parts(self.work.axes[axis], self.step(axis) * (share if axis == self.shared_axis else 1))

        counts = [math.prod(map(items, axes), start=Dim.of(1)) for axes in self.grid]
        wide, high = sizes.group
        group = (wide, high, 1) if self.grid[1] else (wide * high if self.grid[0] else 1, 1, 1)
        return Work(
            tuple(_parts(count, size) * size for count, size in zip(counts, group, strict=True)), group
        )


def schedules_of(graph: Graph, device_type: DeviceType) -> list[Schedule]:
    """One for each kernel, in the order in which they run."""
    lanes = _SIZES[device_type].lanes
    return [part for work in passes_of(graph) for part in _in_parts(graph, _schedule(work, lanes))]


def _parts(count: Dim, size: int) -> Dim:
    return (count + (size - 1)) // size


def _schedule(work: Pass, most_lanes: int) -> Schedule:
    exprs = work.exprs()
    axes = _merged(work, work.axes, exprs)
    serial = work.serial if work.kind == "cumsum" else _merged(work, work.serial, exprs)
    merged = tuple(axis for axis in work.axes | work.serial if axis not in axes | serial)
    work = replace(work, axes=axes, serial=serial)

    def dense_loads(axis: str) -> int:
        strides = (flat(expr.value, expr.index).stride(axis) for expr in exprs if expr.op == "load")
        return sum(0 < abs(stride or 0) <= SMALL_AXIS for stride in strides)

    # Stores are vectors along the last axis, so that must be dense. A scan has to take its own axis in order.
    stored = [a for a in list(axes)[-1:] if all(flat(r.buffer, r.index).stride(a) for r in work.results)]
    if work.kind == "cumsum":
        scanned = work.stages[0]
        stored = [axis for axis in stored if scanned.axes.index(axis) > scanned.scan_axis]
    reduced = [] if work.kind == "cumsum" else list(serial)[-1:]
    lane_axis = max(stored + reduced, key=dense_loads, default=None)
    if lane_axis is None:
        return Schedule(work, merged, None, 1)
    extent = (axes | serial)[lane_axis].constant or most_lanes
    return Schedule(work, merged, lane_axis, min(most_lanes, 1 << max(extent - 1, 1).bit_length()))


def _merged(work: Pass, extents: dict[str, Dim], exprs: list[Expr]) -> dict[str, Dim]:
    stores = [flat(result.buffer, result.index) for result in work.results]
    walked = work.row_axis if work.windows else None
    kept: list[tuple[str, Dim]] = []
    for axis, extent in reversed(extents.items()):
        if kept and walked not in (axis, kept[0][0]) and can_merge(axis, *kept[0], exprs, stores):
            kept[0] = kept[0][0], kept[0][1] * extent
        else:
            kept.insert(0, (axis, extent))
    return dict(kept)


def _in_parts(graph: Graph, whole: Schedule) -> Iterator[Schedule]:
    """Split a reduction whose vectors run along a long axis: one kernel for its parts, and one to finish."""
    work, lane_axis, builder = whole.work, whole.lane_axis, graph.builder
    count = math.prod(work.serial.values(), start=Dim.of(1)).constant
    if lane_axis not in work.serial or (count and count <= whole.part_size):
        yield whole
        return
    assert lane_axis
    parts = _parts(work.serial[lane_axis], whole.part_size)
    part_axis = builder.axis(parts)
    spread = {axis: extent for axis, extent in work.serial.items() if axis != lane_axis} | {part_axis: parts}
    grid, stage = work.axes | spread, work.stages[0]
    partial = Buffer(
        f"{stage.name}_parts", stage.dtype, (Dim.of(len(work.results)), *grid.values()), stage.range
    )
    places = [(Dim.of(at), *map(Dim.of, grid)) for at in range(len(work.results))]
    builder.origin = stage.origin
    firsts = [Result(partial, place, r.value) for place, r in zip(places, work.results, strict=True)]
    lasts = [
        replace(r, value=builder.load(partial, place)) for place, r in zip(places, work.results, strict=True)
    ]
    first = replace(work, axes=grid, serial={lane_axis: work.serial[lane_axis]}, results=firsts)
    yield replace(whole, work=first, part_axis=part_axis)
    finish = {part_axis: math.prod(spread.values(), start=Dim.of(1))}
    merged = (*whole.merged, *list(spread)[:-1])
    yield Schedule(replace(work, serial=finish, results=lasts), merged, part_axis, whole.lanes)

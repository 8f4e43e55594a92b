"""How a task is spread over work-items, over the lanes of vectors, and over loops."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from rknn_sobel.graph import Buffer, Expr, Graph, Map, Reduce, Scan, Scatter
from rknn_sobel.graph.ir import SMALL_AXIS
from rknn_sobel.graph.passes.merge_axes import can_merge
from rknn_sobel.opencl.fusion import Result, Task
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
_VECTORS_A_PART = 128
_FINISHING_LANES = 16  # the parts are added in this many chains, on any device


@dataclass(frozen=True)
class Schedule:
    """``task`` has its axes merged wherever memory allows. Those in ``merged`` are gone, and count as 0.

    Vectors of ``lanes`` run along ``lane_axis``, which is "" in scalar code. Where that is a serial axis and
    ``part_axis`` is set, a work-item reduces the ``part_size`` elements that its place on that axis picks.
    """

    task: Task
    merged: tuple[str, ...]
    lane_axis: str
    lanes: int
    part_axis: str | None = None

    @property
    def part_size(self) -> int:
        return self.lanes * _VECTORS_A_PART

    @property
    def shared_axis(self) -> str | None:
        """The axis of which a work-item loops over its share, however large the NDRange makes that."""
        if isinstance(self.task.lead, Scatter):
            return next(reversed(self.task.axes), None)
        if not isinstance(self.task.lead, Map):
            return None
        return self.task.row_axis if self.task.windows else self.lane_axis or None

    @property
    def grid(self) -> list[list[str]]:
        """The axes along each dimension of the NDRange, innermost first. A shared one has its own."""
        axes = list(reversed(self.task.axes))
        axes.sort(key=lambda axis: axis not in (self.lane_axis, self.shared_axis))
        return [axes[:1], axes[1:2], axes[2:]]

    def extent(self, axis: str) -> Dim:
        return (self.task.axes | self.task.serial)[axis]

    def lanes_over(self, axes: Collection[str]) -> int:
        """The width of a value that depends on these axes."""
        return self.lanes if self.lane_axis in axes else 1

    def step(self, axis: str) -> int:
        return self.lanes_over([axis])

    @property
    def is_across_lanes(self) -> bool:
        """Whether it is a reduction whose vectors run along a reduced axis."""
        return self.lane_axis in self.task.serial

    @property
    def work(self) -> dict[DeviceType, Work]:
        return {device_type: self._work(sizes) for device_type, sizes in _SIZES.items()}

    def _work(self, sizes: _Sizes) -> Work:
        share = sizes.rows if self.task.windows else sizes.vectors

        def items(axis: str) -> Dim:
            return _parts(self.task.axes[axis], self.step(axis) * (share if axis == self.shared_axis else 1))

        counts = [math.prod(map(items, axes), start=Dim.of(1)) for axes in self.grid]
        wide, high = sizes.group
        group = (wide, high, 1) if self.grid[1] else (wide * high if self.grid[0] else 1, 1, 1)
        return Work(
            tuple(_parts(count, size) * size for count, size in zip(counts, group, strict=True)), group
        )


def _parts(count: Dim, size: int) -> Dim:
    return (count + (size - 1)) // size


def schedule_of(task: Task, device_type: DeviceType, rows: int = 0) -> Schedule:
    """Of a map, a reduction or a scan. Its first ``rows`` axes stay as they are, and hold no vectors."""
    exprs, most_lanes, own = task.exprs(), _SIZES[device_type].lanes, list(task.axes.items())
    axes = dict(own[:rows]) | merged_axes(task, dict(own[rows:]), exprs)
    serial = task.serial if isinstance(task.lead, Scan) else merged_axes(task, task.serial, exprs)
    merged = tuple(axis for axis in task.axes | task.serial if axis not in axes | serial)
    task = replace(task, axes=axes, serial=serial)
    lane_axis = _lane_axis(task, exprs, list(axes)[rows:][-1:])
    extent = (axes | serial)[lane_axis].constant if lane_axis else 1
    lanes = min(most_lanes, 1 << (extent - 1).bit_length()) if extent else most_lanes
    return Schedule(task, merged, lane_axis if lanes > 1 else "", lanes)


def _lane_axis(task: Task, exprs: list[Expr], stored: list[str]) -> str:
    """The last axis that is stored or the last that is reduced, whichever scatters fewer loads."""
    stage = task.lead
    if isinstance(stage, Scan):  # its own axis must go in order, and stores must be dense
        return next((axis for axis in stored if stage.axes.index(axis) > stage.axes.index(stage.along)), "")
    if isinstance(stage, Reduce) and stage.op == "mul" and stage.dtype.kind == "f":  # as NumPy does, in order
        return next(iter(stored), "")

    def scattered(axis: str) -> int:
        loads = (expr for expr in exprs if expr.op == "load" and axis in expr.axes)
        return sum(not 0 < abs(e.value.address(e.index).stride(axis) or 0) <= SMALL_AXIS for e in loads)

    return min([*list(task.serial)[-1:], *stored], key=scattered, default="")


def merged_axes(task: Task, extents: dict[str, Dim], exprs: list[Expr]) -> dict[str, Dim]:
    stores = [result.buffer.address(result.index) for result in task.results if result.index]
    walked = task.row_axis if task.windows else None
    kept: list[tuple[str, Dim]] = []
    for axis, extent in reversed(extents.items()):
        if kept and walked not in (axis, kept[0][0]) and can_merge(axis, *kept[0], exprs, stores):
            kept[0] = kept[0][0], kept[0][1] * extent
        else:
            kept.insert(0, (axis, extent))
    return dict(kept)


def in_parts(graph: Graph, whole: Schedule) -> Iterator[Schedule]:
    """Split a reduction whose vectors run along a long axis: one kernel for its parts, and one to finish."""
    task, lane_axis, builder = whole.task, whole.lane_axis, graph.builder
    count = math.prod(task.serial.values(), start=Dim.of(1)).constant
    if lane_axis not in task.serial or (count and count <= whole.part_size):
        yield whole
        return
    parts = _parts(task.serial[lane_axis], whole.part_size)
    part_axis = builder.axis(parts)
    spread = {axis: extent for axis, extent in task.serial.items() if axis != lane_axis} | {part_axis: parts}
    grid, stage = task.axes | spread, task.lead
    partial = Buffer(
        f"{stage.name}_parts", stage.dtype, (Dim.of(len(task.results)), *grid.values()), stage.range
    )
    places = [(Dim.of(at), *map(Dim.of, grid)) for at in range(len(task.results))]
    builder.origin = stage.origin
    firsts = [Result(partial, place, r.value) for place, r in zip(places, task.results, strict=True)]
    lasts = [
        replace(r, value=builder.load(partial, place)) for place, r in zip(places, task.results, strict=True)
    ]
    first = replace(task, axes=grid, serial={lane_axis: task.serial[lane_axis]}, results=firsts)
    yield replace(whole, task=first, part_axis=part_axis)
    finish = {part_axis: math.prod(spread.values(), start=Dim.of(1))}
    merged = (*whole.merged, *list(spread)[:-1])
    yield Schedule(replace(task, serial=finish, results=lasts), merged, part_axis, _FINISHING_LANES)

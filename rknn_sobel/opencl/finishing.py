"""Lets a reduction down columns share its kernel with the map that finishes it, as a mean's division does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rknn_sobel.graph import Expr, Map, Reduce
from rknn_sobel.opencl.fusion import Task
from rknn_sobel.opencl.program import DeviceType
from rknn_sobel.opencl.schedule import Schedule, merged_axes, schedule_of
from rknn_sobel.spec import Dim


@dataclass(frozen=True)
class Finished:
    """The schedules have axes of the same extents. ``passed`` numbers the result that each load is."""

    reduction: Schedule
    finish: Schedule
    passed: dict[Expr, int]


def finished(first: Task, second: Task, tasks: Sequence[Task], device_type: DeviceType) -> Finished | None:
    """If ``second`` is the only one of all ``tasks`` to read ``first``, and only at its own place."""
    if (
        not (isinstance(first.lead, Reduce) and isinstance(second.lead, Map))
        or second.windows
        or second.overwrites
    ):
        return None
    alike = first.loops == second.loops and list(first.axes.values()) == list(second.axes.values())
    if not alike or [task for task in tasks if task.loads_of(first.lead)] != [second]:
        return None
    twin = dict(zip(first.axes, second.axes, strict=True))
    renamed = {axis: Dim.of(other) for axis, other in twin.items()}
    own = {tuple(dim.substitute(renamed) for dim in r.index): at for at, r in enumerate(first.results)}
    reduction, loads = schedule_of(first, device_type), second.loads_of(first.lead)
    merged = tuple(twin[axis] for axis in reduction.merged if axis in twin)
    can_merge = merged_axes(second, second.axes, second.exprs()).keys().isdisjoint(merged)
    if reduction.is_across_lanes or not can_merge or any(load.index not in own for load in loads):
        return None
    task = replace(second, axes={twin[axis]: extent for axis, extent in reduction.task.axes.items()})
    finish = Schedule(task, merged, twin.get(reduction.lane_axis, ""), reduction.lanes)
    return Finished(
        reduction, finish, {load: at for index, at in own.items() for load in loads if load.index == index}
    )

"""Finds the tasks that one kernel can do a row at a time: a row's reductions, and what is made of them.

Only values of which a row has one pass from task to task there. Every member of the row's team holds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rknn_sobel.graph import Buffer, Expr, Map, Reduce
from rknn_sobel.opencl.fusion import MOST_STAGES, Result, Task
from rknn_sobel.opencl.program import DeviceType
from rknn_sobel.opencl.schedule import schedule_of
from rknn_sobel.spec import Dim

MOST_TOTALS = 24  # each takes up to 512 bytes of local memory
_FEW_ROWS, _LONG_ROW = 7, 2**16


@dataclass(eq=False)
class Rows:
    """The first axes of each task have the extents ``shape``, and pick the row."""

    shape: list[Dim]
    tasks: list[Task]

    @property
    def loops(self) -> tuple[str, ...]:
        return self.tasks[0].loops

    @property
    def is_large(self) -> Dim:
        """At least 0 where the rows are so few and so long that they are better split into parts."""
        length = Dim.product(self.tasks[0].serial.values())
        return Dim.apply("min", _FEW_ROWS - Dim.product(self.shape), length - _LONG_ROW)

    def axes_of(self, task: Task) -> list[str]:
        return list(task.axes)[: len(self.shape)]

    def is_per_row(self, task: Task) -> bool:
        return len(task.axes) == len(self.shape)

    def passed_to(self, task: Task) -> dict[Expr, Result | None]:
        """The task's loads of what the others make, each with the row's own result that it is, if any."""
        made = {result.buffer for other in self.tasks if other is not task for result in other.results}
        own: dict[tuple[object, ...], Result] = {}
        for other in filter(self.is_per_row, self.tasks):
            renamed = dict(zip(other.axes, map(Dim.of, self.axes_of(task)), strict=True))
            own |= {(r.buffer, *(dim.substitute(renamed) for dim in r.index)): r for r in other.results}
        loads = (expr for expr in task.exprs() if expr.op == "load" and expr.value in made)
        return {load: own.get((load.value, *load.index)) for load in loads}


def in_rows(tasks: Sequence[Task], device_type: DeviceType) -> list[Task | Rows]:
    steps: list[Task | Rows] = []
    for task in tasks:
        rows = steps[-1] if steps and isinstance(steps[-1], Rows) else None
        reduces = isinstance(task.lead, Reduce) and schedule_of(task, device_type).is_across_lanes
        if rows and _can_join(rows, task, reduces):
            rows.tasks.append(task)
        elif reduces:
            steps.append(Rows(list(task.axes.values()), [task]))
        elif rows and _can_pass(rows, task):
            steps.insert(-1, task)
        else:
            steps.append(task)
    return steps


def _can_join(rows: Rows, task: Task, reduces: bool) -> bool:
    if task.loops != rows.loops or task.windows or task.overwrites:
        return False
    if list(task.axes.values())[: len(rows.shape)] != rows.shape:
        return False
    joined, passed = [*rows.tasks, task], rows.passed_to(task)
    buffers: set[Buffer] = {load.value for other in joined for load in other.exprs() if load.op == "load"}
    totals = sum(len(other.results) for other in joined if isinstance(other.lead, Reduce))
    if len(buffers) + sum(len(other.stages) for other in joined) > 2 * MOST_STAGES or totals > MOST_TOTALS:
        return False
    if None in passed.values():
        return False
    if isinstance(task.lead, Reduce):
        return reduces and rows.is_per_row(task)
    # A map that is much wider than the reduction would be left to too few work-items.
    width = Dim.product(list(task.axes.values())[len(rows.shape) :])
    length = Dim.product(rows.tasks[0].serial.values())
    return bool(passed) and (width.constant is not None or width.names <= length.names)


def _can_pass(rows: Rows, task: Task) -> bool:
    """Whether the task may run before the rows, which leaves them open to those after it."""
    made = {result.buffer for other in rows.tasks for result in other.results}
    is_free = isinstance(task.lead, Map | Reduce) and not task.overwrites and task.loops == rows.loops
    return is_free and not any(expr.op == "load" and expr.value in made for expr in task.exprs())

"""Finds the loops that can run inside one kernel, which saves the host several launches in every round.

The axes along which no round looks at a neighbour give rows, and a team runs the whole loop for its row. A
loop with no such axis has one row.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rknn_sobel.graph import Buffer, Expr, Graph, Reduce, Scatter, Sort, intervals
from rknn_sobel.opencl.fusion import MOST_STAGES, Task
from rknn_sobel.opencl.rows import MOST_TOTALS
from rknn_sobel.spec import Dim

_LARGE_ROUND = 2**15  # elements of one task, from which on its own launch costs little beside it
_LONGEST_SUM = 2**12  # of floats, in one running total


@dataclass(eq=False)
class WholeLoop:
    """An outermost loop's tasks. ``row_axes`` has those of each that pick the row, with extents ``shape``."""

    tasks: list[Task]
    shape: list[Dim]
    row_axes: dict[Task, list[str]]

    loops = ()  # none that the host runs

    @property
    def is_large(self) -> Dim:
        """At least 0 where launches that fill the whole device are the better way."""
        margins = [Dim.product((task.axes | task.serial).values()) - _LARGE_ROUND for task in self.tasks]
        sums = (task for task in self.tasks if isinstance(task.lead, Reduce) and task.lead.dtype.kind == "f")
        margins += [Dim.product(task.serial.values()) - _LONGEST_SUM for task in sums]
        return functools.reduce(functools.partial(Dim.apply, "max"), dict.fromkeys(margins))


def whole_loop(graph: Graph, tasks: Sequence[Task], homes: Mapping[Buffer, Buffer]) -> WholeLoop | None:
    buffers = {homes.get(buffer, buffer) for task in tasks for buffer, _ in _accesses(graph, task)}
    totals = sum(len(task.results) for task in tasks if isinstance(task.lead, Reduce))
    if len(buffers) > 2 * MOST_STAGES or totals > MOST_TOTALS:
        return None
    if any(task.windows or isinstance(task.lead, Sort) for task in tasks):
        return None
    loop = WholeLoop(list(tasks), [], {task: [] for task in tasks})
    free = list(_independent(graph, tasks, homes))
    while free:  # parts of the loop that share nothing each bring an axis of their own
        extent, axes = free[0][0], dict[Task, str]()
        for other, found in list(free):
            if other == extent and found.keys().isdisjoint(axes):
                axes |= found
                free.remove((other, found))
        if len(axes) == len(tasks):
            loop.shape.append(extent)
            for task, axis in axes.items():
                loop.row_axes[task].append(axis)
    return loop


def _accesses(graph: Graph, task: Task) -> Iterator[tuple[Buffer, Sequence[Dim | Expr]]]:
    yield from ((expr.value, expr.index) for expr in task.exprs() if expr.op == "load")
    if not isinstance(stage := task.lead, Scatter):
        yield from ((result.buffer, result.index) for result in task.results)
    elif (place := task.results[0].value).op == "index":
        index = (place.value // Dim.product(stage.shape[at + 1 :]) % n for at, n in enumerate(stage.shape))
        yield stage, [intervals.simplify(dim, graph.builder.extents) for dim in index]
    else:
        yield stage, [place] * len(stage.shape)


def _independent(
    graph: Graph, tasks: Sequence[Task], homes: Mapping[Buffer, Buffer]
) -> Iterator[tuple[Dim, dict[Task, str]]]:
    """Each axis that some tasks share, such that every element that they write is used at one place on it."""
    written = {homes.get(r.buffer, r.buffer) for task in tasks for r in task.results}
    touches: dict[Task, list[tuple[Buffer, list[str | None]]]] = collections.defaultdict(list)
    for task in tasks:
        for buffer, index in _accesses(graph, task):
            if (home := homes.get(buffer, buffer)) in written:
                touches[task].append((home, [item.name if isinstance(item, Dim) else None for item in index]))
    seen: set[tuple[Task, str]] = set()
    for start in ((task, axis) for task in tasks for axis in task.axes):
        if start not in seen and (axes := _spread(start, touches)):
            seen.update(axes.items())
            yield start[0].axes[start[1]], axes


def _spread(
    start: tuple[Task, str], touches: Mapping[Task, list[tuple[Buffer, list[str | None]]]]
) -> dict[Task, str] | None:
    """Follow a task's axis through the arrays to the other tasks. None, if some access strays from it."""
    axes, places, extent = {start[0]: start[1]}, dict[Buffer, int](), start[0].axes[start[1]]
    known = 0
    while known < (known := len(axes) + len(places)):
        for task, found in touches.items():
            for home, names in found:
                if task in axes and axes[task] not in names:
                    return None
                if task in axes:
                    places.setdefault(home, names.index(axes[task]))
                if home in places:
                    axis = names[places[home]] or ""
                    if task.axes.get(axis) != extent or axes.setdefault(task, axis) != axis:
                        return None
    return axes

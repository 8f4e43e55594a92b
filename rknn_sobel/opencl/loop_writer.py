"""The kernel that runs a whole loop. Its tasks meet in scratch buffers, with a barrier after each."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from rknn_sobel.codegen.printer import Text
from rknn_sobel.graph import Reduce, Scan, Scatter
from rknn_sobel.graph.stages import Loop, in_loops
from rknn_sobel.opencl.fusion import Task
from rknn_sobel.opencl.kernel import Context, Kernel
from rknn_sobel.opencl.loops import WholeLoop
from rknn_sobel.opencl.row_writer import Phase
from rknn_sobel.opencl.scatter import Updates
from rknn_sobel.opencl.schedule import Schedule, schedule_of
from rknn_sobel.opencl.teams import Team, each_row, work_for_teams
from rknn_sobel.spec import Dim


def loop_kernel(context: Context, loop: WholeLoop) -> Kernel:
    return _LoopWriter(context, loop).write()


class _LoopWriter:
    def __init__(self, context: Context, loop: WholeLoop) -> None:
        self._context, self._loop = context, loop
        self._by_team = {task for task in loop.tasks if self._is_reduced_by_team(task)}
        self._schedules = {task: self._schedule(task) for task in loop.tasks}
        self._shared = {task: self._shared_axis(task) for task in loop.tasks}
        steps = [
            self._schedules[task].extent(axis) // self._schedules[task].step(axis)
            for task, axis in self._shared.items()
            if axis
        ]
        self._rows = Dim.product(loop.shape)
        self._steps = functools.reduce(
            functools.partial(Dim.apply, "max"), dict.fromkeys(steps or [Dim.of(1)])
        )
        work = work_for_teams(self._rows, self._steps, 1)
        self._kernel = Kernel(
            context, loop.tasks, loop.tasks[-1].results[0].buffer.name, work, runs_loops=True
        )

    def _is_reduced_by_team(self, task: Task) -> bool:
        is_one = isinstance(task.lead, Reduce) and len(task.axes) == len(self._loop.shape)
        return is_one and schedule_of(task, self._context.device_type).is_across_lanes

    def _schedule(self, task: Task) -> Schedule:
        """With the row's axes first. A vector must not run on into a row that another team is writing."""
        own = self._loop.row_axes[task]
        turned = replace(task, axes={axis: task.axes[axis] for axis in own} | task.axes)
        if isinstance(task.lead, Scatter):
            stage = task.lead
            serial = {
                a: n for a, n in task.axes.items() if not (stage.is_unique or a in (*own, *stage.apart))
            }
            axes = {axis: extent for axis, extent in turned.axes.items() if axis not in serial}
            return Schedule(replace(task, axes=axes, serial=serial), (), "", 1)
        is_in_order = not isinstance(task.lead, Scan) and list(turned.axes)[-1:] == list(task.axes)[-1:]
        vectors = schedule_of(turned, self._context.device_type, len(own))
        is_whole = (
            not own or not vectors.lane_axis or not (vectors.extent(vectors.lane_axis) % vectors.lanes).terms
        )
        is_free = not vectors.is_across_lanes or schedule_of(task, self._context.device_type).is_across_lanes
        return vectors if is_in_order and is_whole and is_free else Schedule(turned, (), "", 1)

    def _shared_axis(self, task: Task) -> str | None:
        """The one that the members share out. Without one, the first member does all."""
        own = self._schedules[task].task
        axes = list(own.serial) if task in self._by_team else list(own.axes)[len(self._loop.shape) :]
        return axes[-1] if axes else None

    def write(self) -> Kernel:
        kernel, loop = self._kernel, self._loop
        for result in (result for task in loop.tasks for result in task.results):
            kernel.declare(result.buffer, written=True, exchanged=True)
        kernel.declare_all([], [expr for task in loop.tasks for expr in task.exprs()])
        self._phases = {
            task: Updates(kernel, schedule) if isinstance(task.lead, Scatter) else Phase(kernel, schedule)
            for task, schedule in self._schedules.items()
        }
        for task, phase in self._phases.items():
            if isinstance(phase, Phase) and task in self._by_team:
                phase.declare_parts()
        first = self._phases[loop.tasks[0]]
        with each_row(
            kernel.code, first.memory.index(self._rows), first.memory.index(self._steps), 1
        ) as team:
            first.split(Text(team.row), loop.row_axes[loop.tasks[0]][::-1])
            place = [first.memory.axes[axis] for axis in loop.row_axes[loop.tasks[0]]]
            for task, phase in self._phases.items():
                phase.memory.axes |= zip(loop.row_axes[task], place, strict=True)
            self._run(team, in_loops(loop.tasks, lambda task: task.loops))
        return kernel

    def _run(self, team: Team, items: Sequence[Task | Loop[Task]]) -> None:
        code = self._kernel.code
        for item in items:
            if isinstance(item, Task):
                self._task(team, item)
                if any(self._shared.values()):
                    code.add("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);")
                continue
            step = code.names.new("step")
            for phase in self._phases.values():
                phase.memory.axes[item.counter] = step
            count = phase.memory.index(self._context.graph.builder.extents[item.counter])
            with code.block(f"for (int {step} = 0; {step} < {count}; {step}++)"):
                self._run(team, item.body)

    def _task(self, team: Team, task: Task) -> None:
        phase, own = self._phases[task], self._schedules[task].task
        if isinstance(phase, Phase) and task in self._by_team:
            phase.once(team, [task.lead])
            return
        inner = list(own.axes)[len(self._loop.shape) :]
        with phase.shared_out(team, inner):
            if isinstance(phase, Updates):
                with phase.nested(own.serial):
                    phase.in_order()
            else:
                phase.compute()

"""The kernel that does several tasks on each row. A team reduces its row through local memory."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from rknn_sobel.codegen.printer import Text
from rknn_sobel.graph import Buffer, Reduce
from rknn_sobel.opencl.evaluator import Evaluator
from rknn_sobel.opencl.fusion import Result
from rknn_sobel.opencl.kernel import Context, Kernel
from rknn_sobel.opencl.rows import Rows
from rknn_sobel.opencl.schedule import schedule_of
from rknn_sobel.opencl.teams import GROUP, Team, each_row, work_for_teams
from rknn_sobel.opencl.values import Value, c_type
from rknn_sobel.spec import Dim


def row_kernel(context: Context, rows: Rows, needed: Collection[Buffer]) -> Kernel:
    """Only the ``needed`` buffers are stored: the others are read nowhere else."""
    schedules = [schedule_of(task, context.device_type, len(rows.shape)) for task in rows.tasks]
    first, count = schedules[0], Dim.product(rows.shape)
    length = first.extent(first.lane_axis)
    stored = [result.buffer for task in rows.tasks for result in task.results if result.buffer in needed]
    kernel = Kernel(context, rows.tasks, stored[-1].name, work_for_teams(count, length, first.lanes))
    passed = [rows.passed_to(task) for task in rows.tasks]
    exprs = [
        e for task, known in zip(rows.tasks, passed, strict=True) for e in task.exprs() if e not in known
    ]
    kernel.declare_all(stored, exprs)
    phases = [Phase(kernel, schedule) for schedule in schedules]
    for task, phase in zip(rows.tasks, phases, strict=True):
        if isinstance(task.lead, Reduce):
            phase.declare_parts()
    index, held = phases[0].memory.index, dict[int, Value]()
    with each_row(kernel.code, index(count), index(length), first.lanes) as team:
        phases[0].split(Text(team.row), rows.axes_of(rows.tasks[0])[::-1])
        place = [phases[0].memory.axes[axis] for axis in rows.axes_of(rows.tasks[0])]
        for task, schedule, phase, known in zip(rows.tasks, schedules, phases, passed, strict=True):
            phase.memory.axes |= zip(rows.axes_of(task), place, strict=True)
            phase.values |= {load: held[id(result)] for load, result in known.items()}
            if rows.is_per_row(task):
                held |= zip(map(id, task.results), phase.once(team, stored), strict=True)
            else:
                with phase.shared_out(team, list(schedule.task.axes)[len(place) :]):
                    phase.compute()
        kernel.code.add("barrier(CLK_LOCAL_MEM_FENCE);")
    return kernel


class Phase(Evaluator):
    """One task's part of the kernel."""

    def declare_parts(self) -> None:
        """The local memory of a reduction, which only a kernel's outermost block may declare."""
        stage = self._task.lead
        self._parts = [self._code.names.new(f"{stage.name}_parts") for _ in self._task.results]
        for name in self._parts:
            self._code.add(f"local {c_type(stage.dtype)} {name}[{GROUP}];")

    def once(self, team: Team, stored: list[Buffer]) -> list[Value]:
        """A task with one element in each row. Every member gets it."""
        stage = self._task.lead
        if isinstance(stage, Reduce):
            values = self._reduce(team, stage)
        else:
            values = list(map(self._held, self._task.results, self.results()))
        if any(result.buffer in stored for result in self._task.results):
            with self.shared_out(team, []):
                self.store(values, stored)
        return values

    def _held(self, result: Result, value: Value) -> Value:
        """What reads a relaxed value must not see how it was made."""
        is_bare = result.value in self._kernel.context.relaxed and result.value.op in ("add", "sub", "mul")
        return self.named(self._arithmetic.fenced(value) if is_bare else value, result.buffer.name)

    def _reduce(self, team: Team, stage: Reduce) -> list[Value]:
        *outer, axis = self._task.serial
        totals = self.totals(stage)
        if stage.op == "add" and stage.dtype.kind == "f":
            with self._code.block(f"if ({team.active})"), self.nested(outer):
                self._add_in_parts(team, stage, axis, totals)
        else:
            with self.shared_out(team, [*outer, axis]):
                self.accumulate(stage, totals)
        return self._across_team(team, stage, [self.folded(stage, total) for total in totals])

    def _add_in_parts(self, team: Team, stage: Reduce, axis: str, totals: list[Value]) -> None:
        """One running sum along a long row would gather rounding errors."""
        code, extent, lanes = self._code, self.extent(axis), self._schedule.lanes
        first, size = code.names.new("first"), Text(team.size) * self._schedule.part_size
        start = Text(team.member) * lanes
        with code.block(f"for (uint {first} = {start}; {first} < {extent}; {first} += {size})"):
            parts = self.totals(stage, "part")
            end = code.define("int", "end", f"min({first} + {size}, (uint){extent.within()})")
            with self.loop(axis, first, end, Text(team.size) * lanes):
                self.accumulate(stage, parts)
            for total, part in zip(totals, parts, strict=True):
                code.add(f"{total.code} = {self.combined(stage, total, part).code};")

    def _across_team(self, team: Team, stage: Reduce, totals: list[Value]) -> list[Value]:
        code, own, span = self._code, "get_local_id(0)", self._code.names.new("span")
        pairs = list(zip(self._parts, totals, strict=True))
        for name, total in pairs:
            code.add(f"if ({team.active}) {name}[{own}] = {total.code};")
        code.add("barrier(CLK_LOCAL_MEM_FENCE);")
        with code.block(f"for (int {span} = {team.size} / 2; {span} > 0; {span} /= 2)"):
            with code.block(f"if ({team.active} && {team.member} < {span})"):
                for name, total in pairs:
                    a, b = total.written(f"{name}[{own}]"), total.written(f"{name}[{own} + {span}]")
                    code.add(f"{a.code} = {self.combined(stage, a, b).code};")
            code.add("barrier(CLK_LOCAL_MEM_FENCE);")
        leader = f"{team.active} ? {own} - {team.member} : 0"
        return [
            self.named(
                replace(total.written(f"{name}[{leader}]"), range=stage.range, regrouped=None), stage.name
            )
            for name, total in pairs
        ]

"""A task's expressions as statements, one for each value that is named or used twice; and loops over axes."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from rknn_sobel.codegen.printer import Text, call, infix
from rknn_sobel.graph import Buffer, Expr, Map, Range, Reduce, Scan, walk
from rknn_sobel.graph.ir import BOOL, FLOAT32, INT32
from rknn_sobel.opencl.branches import Arm, arms_of
from rknn_sobel.opencl.kernel import Kernel
from rknn_sobel.opencl.memory import Memory
from rknn_sobel.opencl.schedule import Schedule
from rknn_sobel.opencl.teams import Team
from rknn_sobel.opencl.values import Value, c_type
from rknn_sobel.spec import Dim

_LONGEST_INLINE = 40  # characters

Block = contextlib.AbstractContextManager[None]
_Blocks = Mapping[tuple[Arm, ...], list[Expr]]


class Evaluator:
    """``values`` has the expressions that are computed already, or that a variable stands for."""

    def __init__(self, kernel: Kernel, schedule: Schedule) -> None:
        self._kernel, self._code, self._arithmetic = kernel, kernel.code, kernel.context.arithmetic
        self._schedule, self._task = schedule, schedule.task
        self.memory = Memory(kernel, schedule)
        self.values: dict[Expr, Value] = {}

    def name_axis(self, axis: str) -> str:
        sizes = sorted(self._schedule.extent(axis).names)
        wanted = "part" if axis == self._schedule.part_axis else sizes[0].lower() if len(sizes) == 1 else "i"
        self.memory.axes[axis] = self._code.names.new(wanted)
        return self.memory.axes[axis]

    def extent(self, axis: str) -> Text:
        return self.memory.index(self._schedule.extent(axis))

    def split(self, place: Text, axes: Sequence[str]) -> None:
        """Give their values to axes, innermost first, that ``place`` counts through."""
        for axis in axes:
            value = place if axis == axes[-1] else infix(place, "%", self.extent(axis))
            self._code.add(f"const int {self.name_axis(axis)} = {value * self._schedule.step(axis)};")
            place = infix(place, "/", self.extent(axis))

    def find_place(self) -> None:
        """Give each axis of the NDRange its value, and end the work-items that only fill up a group."""
        outside = []
        for dimension, axes in reversed(list(enumerate(self._schedule.grid))):
            if axes and axes != [self._schedule.shared_axis]:
                self.split(Text(f"(int)get_global_id({dimension})"), axes)
                if dimension < 2:
                    outside.append(f"{self.memory.axes[axes[-1]]} >= {self.extent(axes[-1])}")
        if outside:
            self._code.add(f"if ({' || '.join(outside)}) return;")

    def loop(self, axis: str, first: object = 0, end: object = None, step: object = None) -> Block:
        end, step = end or self.extent(axis), step or self._schedule.step(axis)
        name = self.name_axis(axis)
        advance = f"{name} += {step}" if step != 1 else f"{name}++"
        return self._code.block(f"for (int {name} = {first}; {name} < {end}; {advance})")

    def own_share(self, axis: str) -> str:
        share = call(
            "rs_share", self._schedule.grid.index([axis]), self.extent(axis), self._schedule.step(axis)
        )
        return self._code.define("int2", "share", share.text)

    def share(self) -> Block:
        """The loop over a work-item's share of the shared axis, if there is one."""
        if (axis := self._schedule.shared_axis) is None:
            return contextlib.nullcontext()
        share = self.own_share(axis)
        return self.loop(axis, f"{share}.lo", f"{share}.hi")

    @contextlib.contextmanager
    def nested(self, axes: Iterable[str]) -> Iterator[None]:
        with contextlib.ExitStack() as loops, self.memory.scope():
            for axis in axes:
                loops.enter_context(self._part(axis) if self._schedule.part_axis else self.loop(axis))
            yield

    def _part(self, axis: str) -> Block:
        extent, size = self.extent(axis), self._schedule.part_size
        first = self._code.define(
            "int", "first", f"{self.memory.axes[self._schedule.part_axis or '']} * {size}"
        )
        return self.loop(
            axis, first, self._code.define("int", "end", f"{first} + min({extent} - {first}, {size})")
        )

    @contextlib.contextmanager
    def shared_out(self, team: Team, axes: Sequence[str]) -> Iterator[None]:
        """Loops, the last of which a team's members share. With none, it is all left to the first member."""
        only_first = "" if axes else f" && {team.member} == 0"
        with self._code.block(f"if ({team.active}{only_first})"), self.nested(axes[:-1]):
            step = self._schedule.step(axes[-1]) if axes else 0
            first, stride = Text(team.member) * step, Text(team.size) * step
            with self.loop(axes[-1], first, step=stride) if axes else contextlib.nullcontext():
                yield

    def compute(self) -> None:
        """Store what a map, a reduction or a scan has at the place that its own axes are at."""
        if isinstance(self._task.lead, Scan):
            self.run_along()
        else:
            self.store(self.run_along() if isinstance(self._task.lead, Reduce) else self.results())

    def run_along(self) -> list[Value]:
        """Gives a reduction's results. A scan stores its own as it goes."""
        stage = self._task.lead
        assert isinstance(stage, Reduce | Scan)
        totals = self.totals(stage)
        with self.nested(self._task.serial):
            self.accumulate(stage, totals)
            if isinstance(stage, Scan):
                self.store(totals)
        if isinstance(stage, Reduce) and self._schedule.is_across_lanes:
            return [self.folded(stage, total) for total in totals]
        return totals

    def results(self) -> list[Value]:
        return self.evaluate([result.value for result in self._task.results])

    def store(self, values: Sequence[Value], only: Sequence[Buffer] | None = None) -> None:
        by_buffer: dict[Buffer, dict[tuple[Dim, ...], Value]] = collections.defaultdict(dict)
        for result, value in zip(self._task.results, values, strict=True):
            if only is None or result.buffer in only:
                by_buffer[result.buffer][result.index] = value
        for buffer, stored in by_buffer.items():
            last = next(result for result in self._task.results if result.buffer is buffer).value
            self._code.origin = last.origin if isinstance(self._task.lead, Map) and last.args else None
            self.memory.store(buffer, stored)

    def totals(self, stage: Reduce | Scan, wanted: str = "total") -> list[Value]:
        """A variable for each result, which starts as what the stage's operation leaves unchanged."""
        neutral = {"add": 0, "mul": 1, "min": stage.range.high, "max": stage.range.low}[stage.op]
        start = self._arithmetic.const(stage.dtype.type(neutral)).spread(self._schedule.lanes)
        names = [
            self._code.define(start.c_type, wanted, start.code.text, const=False) for _ in self._task.results
        ]
        return [replace(start.written(name), range=stage.range) for name in names]

    def combined(self, stage: Reduce | Scan, a: Value, b: Value) -> Value:
        """A sum needs no fence where its order is free, and the spec has a tolerance for that."""
        op = self._kernel.context.graph.op
        is_free = self._schedule.is_across_lanes or all(
            result.value in self._kernel.context.relaxed for result in self._task.results
        )
        relaxed = is_free and stage.op == "add" and stage.dtype == FLOAT32 and bool(op.atol or op.rtol)
        return self._arithmetic.apply(stage.op, stage.dtype, [a, b], relaxed=relaxed)

    def accumulate(self, stage: Reduce | Scan, totals: Sequence[Value]) -> None:
        """Compute the terms, and take them into the totals. Lanes past the end of their axis take none."""
        terms = self.results()
        self._code.origin = stage.origin
        valid = self.named(self._valid(), "valid") if self._schedule.is_across_lanes else None
        for total, term in zip(totals, terms, strict=True):
            new = self.combined(stage, total, term)
            if valid:
                new = self._arithmetic.apply("where", stage.dtype, [valid, new, total])
            self._code.add(f"{total.code} = {new.code};")

    def _valid(self) -> Value:
        lanes = self._schedule.lanes
        left = self.memory.remaining(self._schedule.lane_axis)
        return Value(infix(call(f"rs_lanes{lanes}", 0, lanes), "<", left), BOOL, lanes, Range(0, 1))

    def folded(self, stage: Reduce, total: Value) -> Value:
        """A vector's lanes, combined."""
        while total.lanes > 1:
            low, high = (
                replace(total, code=Text(f"{total.code}.{half}"), lanes=total.lanes // 2)
                for half in ("lo", "hi")
            )
            total = self.named(self.combined(stage, low, high), "total")
        return total

    def evaluate(self, roots: Sequence[Expr]) -> list[Value]:
        """Write the statements, as nearly in the order of the spec's lines as their operands allow."""
        exprs = walk(roots)
        uses = collections.Counter([*roots, *(arg for expr in exprs for arg in expr.args)])
        line: dict[Expr, int] = {}
        for expr in exprs:
            line[expr] = max([expr.origin.line if expr.axes else 0, *(line[arg] for arg in expr.args)])
        arms = arms_of(roots, self._schedule.lane_axis)
        blocks: dict[tuple[Arm, ...], list[Expr]] = collections.defaultdict(list)
        for expr in sorted(exprs, key=line.__getitem__):
            blocks[arms[expr]].append(expr)
        self._write(blocks, (), uses)
        return [self.values[root] for root in roots]

    def _write(self, blocks: _Blocks, within: tuple[Arm, ...], uses: Mapping[Expr, int]) -> None:
        for expr in (expr for expr in blocks[within] if expr not in self.values):
            skipped = [at for at in (1, 2) if (*within, (expr, at)) in blocks]
            value = self._branch(blocks, within, uses, expr, skipped) if skipped else self._value(expr)
            simple = expr.op == "const" or value.code.text.isidentifier()
            is_named = expr.name and not (expr.op == "load" and expr.name == expr.value.name)
            if not simple and (is_named or uses[expr] > 1 or len(value.code.text) > _LONGEST_INLINE):
                value = self.named(value, expr.name or "t")
            self.values[expr] = value

    def _branch(
        self,
        blocks: _Blocks,
        within: tuple[Arm, ...],
        uses: Mapping[Expr, int],
        where: Expr,
        skipped: list[int],
    ) -> Value:
        """A ``where`` as statements, so that only the chosen one of the ``skipped`` arms is computed."""
        code, lanes = self._code, self._schedule.lanes_over(where.axes)
        name, condition = code.names.new(where.name or "chosen"), self.values[where.args[0]]
        code.add(f"{c_type(where.dtype, lanes)} {name};")
        arms = []
        for at, head in ((1, f"if ({condition.code})"), (2, "else")):
            known = dict(self.values)
            with code.block(head), self.memory.scope():
                if at in skipped:
                    self._write(blocks, (*within, (where, at)), uses)
                arms.append(self.values[where.args[at]].spread(lanes))
                code.add(f"{name} = {arms[-1].code};")
            self.values = known
        return self._arithmetic.apply("where", where.dtype, [condition, *arms]).written(name)

    def named(self, value: Value, wanted: str) -> Value:
        return value.written(self._code.define(value.c_type, wanted, value.code.text))

    def _value(self, expr: Expr) -> Value:
        self._code.origin = expr.origin
        match expr.op:
            case "const":
                return self._arithmetic.const(expr.value)
            case "param":
                return Value(Text(self._kernel.signature.param(expr)), expr.dtype, 1, expr.range)
            case "index" | "holds":
                code = self.memory.index(expr.value, each_lane=True)
                code = code if expr.dtype == INT32 else infix(code, ">=", Text("0"))
                return Value(code, expr.dtype, self._schedule.lanes_over(expr.axes), expr.range)
            case "load":
                return self.memory.load(expr, self.values)
        args = [self.values[arg] for arg in expr.args]
        return self._arithmetic.apply(expr.op, expr.dtype, args, relaxed=expr in self._kernel.context.relaxed)

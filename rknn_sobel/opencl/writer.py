"""The body of one kernel: its loops, and a statement for each value that is named or used twice."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Sequence
from dataclasses import replace

from typing_extensions import assert_never

from rknn_sobel.codegen.dialects import OPENCL
from rknn_sobel.codegen.names import Names
from rknn_sobel.codegen.printer import Text, call, infix
from rknn_sobel.codegen.statements import Code
from rknn_sobel.graph import Buffer, Expr, Graph, Map, Range, Reduce, Scan, walk
from rknn_sobel.graph.ir import BOOL, INT32
from rknn_sobel.opencl.arithmetic import Arithmetic
from rknn_sobel.opencl.fusion import Window
from rknn_sobel.opencl.memory import Memory
from rknn_sobel.opencl.program import Scratch
from rknn_sobel.opencl.schedule import Schedule
from rknn_sobel.opencl.signature import Signature
from rknn_sobel.opencl.values import Value, c_type
from rknn_sobel.spec import Dim

_LONGEST_INLINE = 40  # characters


class Writer:
    def __init__(
        self, graph: Graph, schedule: Schedule, arithmetic: Arithmetic, scratch: dict[Buffer, Scratch]
    ) -> None:
        self._schedule, self._task, self._arithmetic = schedule, schedule.task, arithmetic
        self._code = Code(Names(OPENCL, "zero"))
        self.signature = Signature(graph, self._code.names, scratch)
        self._memory = Memory(self._code, self.signature, schedule, graph.builder.extents)
        self._values: dict[Expr, Value] = {}

    def lines(self) -> list[str]:
        task = self._task
        for result in task.results:  # buffers have the first claim to their names
            self.signature.buffer(result.buffer, written=True)
        carried = {load for window in task.windows for load in window.loads.values()}
        for expr in task.exprs():
            if expr.op == "load" and expr not in carried:
                self.signature.buffer(expr.value)
        for name, offset in self.signature.offsets.items():
            self._code.add(f"{name} += {offset};")
        self._find_place()
        match task.lead:
            case Map() if task.windows:
                self._walk_down()
            case Map():
                with self._share():
                    self._store(self._evaluate([result.value for result in task.results]))
            case Reduce() | Scan():
                self._accumulate(task.lead)
            case _:
                assert_never(task.lead)
        return self._code.lines

    def _name_axis(self, axis: str) -> str:
        sizes = sorted(self._schedule.extent(axis).names)
        wanted = "part" if axis == self._schedule.part_axis else sizes[0].lower() if len(sizes) == 1 else "i"
        self._memory.axes[axis] = self._code.names.new(wanted)
        return self._memory.axes[axis]

    def _find_place(self) -> None:
        """Give each axis of the NDRange its value, and end the work-items that only fill up a group."""
        outside = []
        for dimension, axes in reversed(list(enumerate(self._schedule.grid))):
            place = Text(f"(int)get_global_id({dimension})")
            for axis in axes:
                if axis == self._schedule.shared_axis:
                    continue
                extent, step = self._memory.index(self._task.axes[axis]), self._schedule.step(axis)
                value = place if axis == axes[-1] else infix(place, "%", extent)
                name = self._name_axis(axis)
                self._code.add(f"const int {name} = {value * step};")
                place = infix(place, "/", extent)
                if dimension < 2:
                    outside.append(f"{name} >= {extent}")
        if outside:
            self._code.add(f"if ({' || '.join(outside)}) return;")

    def _loop(self, axis: str, first: object, end: object) -> contextlib.AbstractContextManager[None]:
        name = self._name_axis(axis)
        step = self._schedule.step(axis)
        advance = f"{name} += {step}" if step > 1 else f"{name}++"
        return self._code.block(f"for (int {name} = {first}; {name} < {end}; {advance})")

    def _own_share(self, axis: str) -> str:
        dimension = self._schedule.grid.index([axis])
        share = call(
            "rs_share", dimension, self._memory.index(self._task.axes[axis]), self._schedule.step(axis)
        )
        return self._code.define("int2", "share", share.text)

    def _share(self) -> contextlib.AbstractContextManager[None]:
        if (axis := self._schedule.shared_axis) is None:
            return contextlib.nullcontext()
        share = self._own_share(axis)
        return self._loop(axis, f"{share}.lo", f"{share}.hi")

    def _walk_down(self) -> None:
        """A loop over rows, which starts early to fill the windows."""
        code, windows, axis = self._code, self._task.windows, self._task.row_axis
        assert axis
        share, depth = self._own_share(axis), max(window.depth for window in windows)
        code.add(f"if ({share}.lo == {share}.hi) return;")
        rows = [self._declare(window) for window in windows]
        with self._loop(axis, f"{share}.lo - {depth}", f"{share}.hi"):
            row = self._memory.axes[axis]
            for ahead, distance in {window.axis: window.depth for window in windows}.items():
                text = f"{row} + {distance}" if distance == depth else f"max({row} + {distance}, 0)"
                self._memory.axes[ahead] = code.define("int", f"{row}_ahead", text)
            newest = self._evaluate([window.newest for window in windows])
            for window, names, value in zip(windows, rows, newest, strict=True):
                self._slide(window, names, value)
            code.add(f"if ({row} < {share}.lo) continue;")
            self._store(self._evaluate([result.value for result in self._task.results]))

    def _declare(self, window: Window) -> list[str]:
        """A variable for each row, oldest first."""
        stage = window.loads[0].value
        names = [self._code.names.new(f"{stage.name}_row{at}") for at in range(window.depth + 1)]
        declared = c_type(stage.dtype, self._schedule.lanes_over(window.newest.axes))
        self._code.add(f"{declared} {', '.join(f'{name} = 0' for name in names)};")
        return names

    def _slide(self, window: Window, names: Sequence[str], newest: Value) -> None:
        sources = [*names[1:], newest.code]
        self._code.origin = window.newest.origin
        self._code.add(" ".join(f"{name} = {source};" for name, source in zip(names, sources, strict=True)))
        self._values |= {load: newest.written(names[at]) for at, load in window.loads.items()}

    def _accumulate(self, stage: Reduce | Scan) -> None:
        code, op, apply = self._code, stage.op, self._arithmetic.apply
        neutral = {"add": 0, "min": stage.range.high, "max": stage.range.low}[op]
        start = self._arithmetic.const(stage.dtype.type(neutral)).spread(self._schedule.lanes)
        names = [code.define(start.c_type, "total", start.code.text, const=False) for _ in self._task.results]
        totals = [replace(start.written(name), range=stage.range) for name in names]
        across_lanes = self._schedule.lane_axis in self._task.serial
        with contextlib.ExitStack() as loops:
            for axis in self._task.serial:
                loops.enter_context(self._serial_loop(axis))
            terms = self._evaluate([result.value for result in self._task.results])
            code.origin = stage.origin
            if across_lanes:
                valid = self._named(self._valid(), "valid")
                terms = [apply("where", stage.dtype, [valid, term, start]) for term in terms]
            for total, term in zip(totals, terms, strict=True):
                code.add(f"{total.code} = {apply(op, stage.dtype, [total, term]).code};")
            if isinstance(stage, Scan):
                self._store(totals)
        self._memory.forget()
        if isinstance(stage, Reduce):
            self._store([self._fold(op, total) for total in totals] if across_lanes else totals)

    def _serial_loop(self, axis: str) -> contextlib.AbstractContextManager[None]:
        extent, size = self._memory.index(self._schedule.extent(axis)), self._schedule.part_size
        if not self._schedule.part_axis:
            return self._loop(axis, 0, extent)
        first = self._code.define("int", "first", f"{self._memory.axes[self._schedule.part_axis]} * {size}")
        return self._loop(
            axis, first, self._code.define("int", "end", f"{first} + min({extent} - {first}, {size})")
        )

    def _valid(self) -> Value:
        """Which lanes are within their axis."""
        lanes = self._schedule.lanes
        left = self._memory.remaining(self._schedule.lane_axis)
        return Value(infix(call(f"rs_lanes{lanes}", 0, lanes), "<", left), BOOL, lanes, Range(0, 1))

    def _fold(self, op: str, total: Value) -> Value:
        while total.lanes > 1:
            halves = [
                replace(total, code=Text(f"{total.code}.{half}"), lanes=total.lanes // 2)
                for half in ("lo", "hi")
            ]
            total = self._named(self._arithmetic.apply(op, total.dtype, halves), "total")
        return total

    def _store(self, values: Sequence[Value]) -> None:
        by_buffer: dict[Buffer, dict[tuple[Dim, ...], Value]] = collections.defaultdict(dict)
        for result, value in zip(self._task.results, values, strict=True):
            by_buffer[result.buffer][result.index] = value
        for buffer, stored in by_buffer.items():
            last = next(result for result in self._task.results if result.buffer is buffer).value
            self._code.origin = last.origin if isinstance(self._task.lead, Map) and last.args else None
            self._memory.store(buffer, stored)

    def _evaluate(self, roots: Sequence[Expr]) -> list[Value]:
        """Write the statements, as nearly in the order of the spec's lines as their operands allow."""
        exprs = walk(roots)
        uses = collections.Counter([*roots, *(arg for expr in exprs for arg in expr.args)])
        line: dict[Expr, int] = {}
        for expr in exprs:
            line[expr] = max([expr.origin.line if expr.axes else 0, *(line[arg] for arg in expr.args)])
        for expr in sorted(exprs, key=line.__getitem__):
            if expr not in self._values:
                self._code.origin = expr.origin
                value = self._value(expr)
                simple = expr.op == "const" or value.code.text.isidentifier()
                is_named = expr.name and not (expr.op == "load" and expr.name == expr.value.name)
                if not simple and (is_named or uses[expr] > 1 or len(value.code.text) > _LONGEST_INLINE):
                    value = self._named(value, expr.name or "t")
                self._values[expr] = value
        return [self._values[root] for root in roots]

    def _named(self, value: Value, wanted: str) -> Value:
        return value.written(self._code.define(value.c_type, wanted, value.code.text))

    def _value(self, expr: Expr) -> Value:
        match expr.op:
            case "const":
                return self._arithmetic.const(expr.value)
            case "param":
                return Value(Text(self.signature.param(expr)), expr.dtype, 1, expr.range)
            case "index" | "holds":
                code = self._memory.index(expr.value, each_lane=True)
                code = code if expr.dtype == INT32 else infix(code, ">=", Text("0"))
                return Value(code, expr.dtype, self._schedule.lanes_over(expr.axes), expr.range)
            case "load":
                return self._memory.load(expr, self._values)
        return self._arithmetic.apply(expr.op, expr.dtype, [self._values[arg] for arg in expr.args])

"""The C function of one step: its outer loops, the cases of its rows, and the fused rows that those need."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from rknn_sobel.codegen.printer import Text, call, offset
from rknn_sobel.cpu import access
from rknn_sobel.cpu.expressions import ONE_LANE, Expressions
from rknn_sobel.cpu.function import Field, Function
from rknn_sobel.cpu.fusion import Nest
from rknn_sobel.cpu.kinds import RowWriter, Span
from rknn_sobel.cpu.schedule import Schedule
from rknn_sobel.cpu.steps import Step
from rknn_sobel.cpu.storage import Storage
from rknn_sobel.graph import Expr, Scan, Sort, walk
from rknn_sobel.graph.ir import SMALL_AXIS, calls_in, loads
from rknn_sobel.graph.passes.borders import find_pieces
from rknn_sobel.spec import Dim

CHUNK = 4096  # elements of a step's only row that count as one task
_MOST_CASES = 32
_SLOT = "@slot"


def task_count(nest: Nest) -> Dim:
    """How many parts threads may share."""
    root = nest.root
    if _is_chunked(nest):
        return (root.extents[str(root.vector)] + CHUNK - 1) // CHUNK
    return Dim.product(root.extents[axis] for axis in nest.shared_loops)


def _is_chunked(nest: Nest) -> bool:
    root = nest.root
    is_free = root.vector in root.extents and not (
        root.updates or root.along or root.lead.loops or nest.fused
    )
    return is_free and not root.loops and (root.extents[str(root.vector)].constant or CHUNK + 1) > CHUNK


class Writer:
    """``names`` has each step's function. A fused step's returns the slot that holds what was asked for."""

    def __init__(
        self,
        schedule: Schedule,
        nest: Nest,
        step: Step,
        storages: Mapping[str, Storage],
        fields: Mapping[object, Field],
        names: Mapping[Step, str],
    ) -> None:
        self._graph, self._nest, self._step, self._fields, self._names = (
            schedule.graph,
            nest,
            step,
            fields,
            names,
        )
        extents = self._graph.builder.extents
        self._function = Function(fields, extents, "first", "last", "held", "slot", *names.values())
        in_bursts = step in nest.fused and (not step.reduced or step.vector in step.reduced)
        self._expressions = Expressions(
            self._function, schedule.target, storages, extents, self._slot_of, in_bursts
        )
        self._producers = {stage.name: producer for producer in nest.fused for stage in producer.stages}
        slot = Dim.of(_SLOT) if step in nest.fused and nest.fused[step].has_several else 0
        self._rows = RowWriter(self._graph, step, storages, self._function, self._expressions, slot)

    def text(self) -> str:
        name = self._names[self._step]
        if self._step is self._nest.root:
            self._tasks()
            return self._function.text(f"static void {name}(rs_frame *frame, long first, long last)")
        keys = ", ".join(f"long {key}" for key in self._fused())
        return self._function.text(f"static long {name}(rs_frame *frame, u64 *held, {keys})")

    def _tasks(self) -> None:
        function, step, shared = self._function, self._step, self._nest.shared_loops
        if _is_chunked(self._nest):
            stop = call("rs_min_index", f"last * {CHUNK}", function.index(step.extents[str(step.vector)]))
            self._loops([], (function.number(Text("first") * CHUNK), function.number(stop)))
            return
        if not shared:
            with self._rows.whole_step():
                self._loops(step.loops, None)
            return
        names, rest = [function.new_axis(axis) for axis in shared], "first"
        extents = [function.number(function.index(step.extents[axis])) for axis in shared]
        for name, extent in reversed(list(zip(names, extents, strict=True))):
            function.code.add(f"long {name}_next = {rest}{f' % {extent}' * (name != names[0])};")
            rest = f"{rest} / {extent}"
        with function.block("for (; first < last; first++)"):
            function.code.add(f"const long {', '.join(f'{name} = {name}_next' for name in names)};")
            carry = f"{names[0]}_next++"
            for name, extent in zip(names[1:], extents[1:], strict=True):
                carry = f"(++{name}_next == {extent} ? {name}_next = 0, {carry} : 0)"
            function.code.add(f"{carry};")
            self._loops(step.loops[len(shared) :], None)

    def _fused(self) -> list[str]:
        function, step, fusion = self._function, self._step, self._nest.fused[self._step]
        keys = [function.new_axis(axis) for axis in fusion.axes]
        extents = [function.index(step.extents[axis]) for axis in fusion.axes]
        cache = f"frame->{self._fields[step].name}, {fusion.slots}"
        if fusion.is_batched:
            self._batch(keys, extents, cache)
            return keys
        key = offset(map(Text, keys), extents)
        function.code.add(f"long slot = rs_find_slot({cache}, {key}, held);")
        function.code.add("if (slot >= 0) return slot;")
        if step.along in fusion.axes:
            earlier = function.code.names.new("earlier")
            warm_up = call(self._names[step], "frame", "&(u64){0}", *keys[:-1], earlier)
            with function.block(f"if ({keys[-1]} && rs_find_slot({cache}, {key + -1}, &(u64){{0}}) < 0)"):
                function.code.add(f"for (long {earlier} = 0; {earlier} < {keys[-1]}; {earlier}++) {warm_up};")
        function.code.add(f"slot = rs_claim_slot({cache}, {key}, held);")
        function.known[_SLOT] = "slot"
        self._loops([axis for axis in step.loops if axis not in fusion.axes], None)
        function.code.add("return slot;")
        return keys

    def _batch(self, keys: Sequence[str], extents: Sequence[Text], cache: str) -> None:
        function, step, axes = self._function, self._step, self._nest.fused[self._step].axes
        shift, row = function.field(self._nest), keys[-1]
        key = offset([*map(Text, keys[:-1]), Text(f"({row} >> {shift})")], extents)
        function.code.add(f"const long first = {row} >> {shift} << {shift};")
        function.code.add(f"long slot = rs_find_slot({cache}, {key}, held);")
        with function.block("if (slot < 0)"):
            function.code.add(f"slot = rs_claim_slot({cache}, {key}, held);")
            function.code.add(f"const long last = rs_min_index(first + (1 << {shift}), {extents[-1]});")
            with function.loop(axes[-1], "first", "last"):
                own = Text(f"(slot << {shift}) + {function.known[axes[-1]]} - first")
                function.known[_SLOT] = function.number(own).text
                self._loops([axis for axis in step.loops if axis not in axes], None)
        function.code.add(f"return (slot << {shift}) + {row} - first;")

    def _loops(self, axes: Sequence[str], span: Span) -> None:
        step, function = self._step, self._function
        with contextlib.ExitStack() as loops:
            for axis in axes:
                loops.enter_context(function.loop(axis))
            if not (isinstance(stage := step.lead, Scan) and step.along in step.loops):
                self._cases(step.values, step.loops, span)
                return
            builder = self._graph.builder
            before = builder.load(
                stage, [dim - 1 if dim.name == stage.along else dim for dim in stage.position]
            )
            with function.block(f"if ({function.known[stage.along]} == 0)"):
                self._row(step.values, span)
            with function.block("else"):
                self._row([builder.make(stage.op, before, step.values[0])], span)

    def _cases(self, values: Sequence[Expr], axes: Sequence[str], span: Span) -> None:
        """Rows that a join or an assigned slice fills in different ways each get code of their own."""
        function, step = self._function, self._step
        tests = [expr for expr in walk(values) if expr.op == "holds"]
        axis = next((axis for axis in axes if any(axis in test.axes for test in tests)), None)
        if axis is None or step.updates or isinstance(step.lead, Sort):
            self._row(values, span)
            return
        others = axes[axes.index(axis) + 1 :]
        periods = [
            c.b.offset for c in calls_in(*tests) if c.function == "mod" and c.a.stride(axis) and c.b.constant
        ]
        if 0 < (period := max(periods, default=0)) <= SMALL_AXIS:
            block = self._graph.builder.axis((step.extents[axis] + period - 1) // period)
            function.code.add(f"const long {function.new_axis(block)} = {function.known[axis]} / {period};")
            for phase in range(period):
                with function.block(f"if ({function.known[axis]} % {period} == {phase})"):
                    place = {axis: Dim.of(block) * period + phase}
                    self._cases([self._graph.rewrite(value, place) for value in values], others, span)
            return
        inner = {*step.small, *step.reduced, str(step.vector)}
        pieces = find_pieces(self._graph, values, axis, 1, _MOST_CASES, inner, pads=False)
        costs, whole = [access.cost(*piece.values) for piece in pieces], access.cost(*values)
        if len(pieces) < 2 or sum(costs) > 1.5 * whole:
            self._cases(values, others, span)
            return
        ends = [(function.index(piece.start), function.index(piece.stop)) for piece in pieces]
        for at, (piece, (start, stop)) in enumerate(zip(pieces, ends, strict=True)):
            name = function.known[axis]
            with function.block(f"{'else ' * bool(at)}if ({name} >= {start} && {name} < {stop})"):
                self._cases(piece.values, others, span)
        if [Dim.of(0), *(piece.stop for piece in pieces)] != [
            *(piece.start for piece in pieces),
            step.extents[axis],
        ]:
            with function.block("else"):
                self._row(values, span)

    def _row(self, values: Sequence[Expr], span: Span) -> None:
        """A fused step may evict the rows of another that it reads, so those are asked for later."""
        function, step = self._function, self._step
        needed = loads(*(self._graph.rewrite(value, place) for place in step.unrolled() for value in values))
        for producer in self._nest.fused:
            keys = dict.fromkeys(self._key(load) for load in needed if load.value in producer.stages)
            held = function.code.define("u64", "held", "0", const=False) if keys else ""
            for key in keys:
                items = (
                    function.index(x)
                    if isinstance(x, Dim)
                    else self._expressions.evaluate([x], ONE_LANE)[0].scalar
                    for x in key[1:]
                )
                slot = function.code.define(
                    "long",
                    f"{producer.lead.name}_slot",
                    call(self._names[producer], "frame", f"&{held}", *items).text,
                )
                function.known[key], function.known[f"@{slot}"] = f"@{slot}", slot
        self._rows.write(values, span)

    def _key(self, load: Expr) -> tuple:
        producer = self._producers[load.value.name]
        return producer, *(producer.index_of(load)[axis] for axis in self._nest.fused[producer].axes)

    def _slot_of(self, load: Expr) -> Dim | int:
        producer = self._producers.get(load.value.name)
        if producer is None or not self._nest.fused[producer].has_several:
            return 0
        # A load that is not yet unrolled is only compared with others.
        return Dim.of(self._function.known.get(self._key(load), "@unrolled"))

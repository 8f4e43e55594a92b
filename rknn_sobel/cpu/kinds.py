"""What each kind of stage does along a row."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence

from typing_extensions import assert_never

from rknn_sobel.codegen.printer import Text, call
from rknn_sobel.cpu.arithmetic import binary, select
from rknn_sobel.cpu.expressions import ONE_LANE, Expressions
from rknn_sobel.cpu.function import Function
from rknn_sobel.cpu.memory import Lanes
from rknn_sobel.cpu.packing import SECTION
from rknn_sobel.cpu.rows import Rows, Turn, Work
from rknn_sobel.cpu.steps import Step
from rknn_sobel.cpu.storage import Storage
from rknn_sobel.cpu.values import Value, at, element_type, function, literal
from rknn_sobel.graph import Carry, Expr, Graph, Map, Reduce, Scan, Scatter, Sort, Stage, State
from rknn_sobel.graph.ir import FLOAT64, INT32, loads
from rknn_sobel.spec import Dim

# Rows that a sum along an outer axis reads at once. Planes often lie a multiple of 4 KB apart, and so meet
# in one set of the cache, which has this many ways.
_STREAMS, _TILED_DEPTH, _SHORT_SUM = 8, 256, 32
_COPIES, _MOST_BINS = 4, 512  # of a histogram
_FLOAT_BATCH = 32  # vectors that are added in float32, before their sum joins the total in float64

Span = tuple[Text, Text] | None


class RowWriter:
    """``slot`` is where a fused step's results go."""

    def __init__(
        self,
        graph: Graph,
        step: Step,
        storages: Mapping[str, Storage],
        function: Function,
        expressions: Expressions,
        slot: Dim | int,
    ) -> None:
        self._graph, self._step, self._storages, self._slot = graph, step, storages, slot
        self._function, self._expressions, self._arithmetic = function, expressions, expressions.arithmetic
        self._rows = Rows(graph, step, function, expressions)
        self._tables = ""  # a histogram's copies

    @contextlib.contextmanager
    def whole_step(self) -> Iterator[None]:
        """Neighbours often fall into one bin, and would wait for each other. So they count apart."""
        stage, code = self._step.lead, self._function.code
        storage, bins = self._storages[stage.name], Dim.product(stage.shape).constant or math.inf
        is_count = isinstance(stage, Scatter) and stage.op == "add" and stage.dtype.kind in "iu"
        is_plain = not stage.loops and storage.kind == self._arithmetic.kind_of(stage.dtype, stage.range)
        if not (self._step.updates and is_count and is_plain and bins <= _MOST_BINS):
            yield
            return
        self._tables, each = code.names.new("counts"), code.names.new("bin")
        code.add(f"{element_type(storage.kind)} {self._tables}[{_COPIES}][{bins} + 4] = {{}};")
        yield
        counts = " + ".join(f"{self._tables}[{copy}][{each}]" for copy in range(_COPIES))
        total = self._expressions.memory.pointer(storage, Dim.of(0))
        code.add(f"for (long {each} = 0; {each} < {bins}; {each}++) {total.within()}[{each}] += {counts};")

    def write(self, values: Sequence[Expr], span: Span) -> None:
        step, stage = self._step, self._step.lead
        match stage:
            case Scatter() if step.updates:
                self._scatter(stage, values)
            case Scan() if step.along and step.along == step.vector:
                self._scan(stage, values)
            case Map() | Scan() | Scatter() | State() | Carry():  # a scan's values load its row before
                self._map(values, span)
            case Reduce() if step.vector in stage.reduced:
                self._reduce_in_lanes(stage, values)
            case Reduce():
                self._reduce(stage, values, span)
            case Sort():
                self._sort(stage, values)
            case _:
                assert_never(stage)

    def _address(self, stage: Stage, place: Mapping[str, Dim | int]) -> Dim:
        return self._storages[stage.name].address(
            [dim.substitute(place) for dim in self._step.index], self._slot
        )

    def _store(self, turn: Turn, results: Sequence[Value]) -> None:
        """``results`` are in the order of the turn's expressions."""
        stages = self._step.stages
        for number, stage in enumerate(stages):
            storage = self._storages[stage.name]
            stored = (
                self._expressions.stored(x, stage.dtype, storage.kind, turn.lanes.total)
                for x in results[number :: len(stages)]
            )
            addresses = (self._address(stage, place) for place in turn.places)
            self._expressions.memory.store(storage, dict(zip(addresses, stored, strict=True)), turn.lanes)

    def _assign(self, variable: Value, value: Value) -> None:
        self._function.code.add(f"{variable} = {value.to(variable.kind, variable.lanes)};")

    def _map(self, values: Sequence[Expr], span: Span) -> None:
        def turn(turn: Turn) -> None:
            self._store(turn, self._expressions.evaluate(turn.exprs, turn.lanes))

        stores = [self._address(stage, {}) for stage in self._step.stages]
        self._rows.write(values, Work(turn, stores=stores), span)

    # Reductions

    def _identity(self, stage: Reduce | Scan, lanes: int) -> Value:
        kind, is_float = self._arithmetic.kind_of(stage.dtype, stage.range), stage.dtype.kind == "f"
        low, high = (-math.inf, math.inf) if is_float else (stage.range.low, stage.range.high)
        return literal(
            {"add": -0.0 if is_float else 0, "mul": 1, "min": high, "max": low}[stage.op], kind
        ).to(kind, lanes)

    def _accumulate(
        self, stage: Reduce, totals: Sequence[Value], turn: Turn, fresh: Value | None = None
    ) -> None:
        """A spec with a tolerance lets a product join its sum unrounded."""
        op = self._graph.op
        fuses = (
            stage.op == "add"
            and stage.dtype.kind == "f"
            and stage.dtype.itemsize > 2
            and (op.atol or op.rtol)
        )
        terms = [term.args if fuses and term.op == "mul" else (term,) for term in turn.exprs]
        needed = [expr for term in terms for expr in term]
        known = dict(zip(needed, self._expressions.evaluate(needed, turn.lanes), strict=True))
        self._function.code.origin = stage.origin
        for total, term in zip(totals, terms, strict=True):
            factors = [known[expr].to(total.kind, total.lanes) for expr in term]
            result = (
                function("rs_fma", *factors, total)
                if len(term) > 1
                else self._arithmetic.combine(stage.op, stage.dtype, total, factors[0])
            )
            self._assign(total, select(fresh, result, total) if fresh else result)

    def _reduce(self, stage: Reduce, values: Sequence[Expr], span: Span) -> None:
        """In order, as NumPy does along an outer axis. A long one goes in blocks, through memory."""
        function_, (outer, length), storage = (
            self._function,
            next(iter(stage.reduced.items())),
            self._storages[stage.name],
        )
        streams = sum({outer, self._step.vector} <= load.axes for load in loads(*values))
        depth = _TILED_DEPTH if self._step.is_tiled else max(_STREAMS // max(streams, 1), 4)
        is_long = (length.constant or math.inf) > max(2 * depth, _SHORT_SUM)
        in_blocks = self._step.vector is not None and is_long
        block, stop = function_.code.names.new("block"), function_.index(length)

        def turn(turn: Turn) -> None:
            totals = [
                function_.variable(self._identity(stage, turn.lanes.count), "total") for _ in turn.parts
            ]
            if in_blocks:
                with function_.block(f"if ({block})"):
                    addresses = [self._address(stage, place) for place in turn.places]
                    for total, address in zip(totals, addresses, strict=True):
                        near = [x.offset for x in addresses if (x - address).constant is not None]
                        varying = {turn.lanes.axis} if turn.lanes.count > 1 else set()
                        self._assign(
                            total, self._expressions.memory.load(storage, address, turn.lanes, varying, near)
                        )
            before = [function_.variable(total, "before") for total in totals] if in_blocks else []
            with contextlib.ExitStack() as loops:
                for axis in stage.reduced:
                    limits = (
                        (block, call("rs_min_index", f"{block} + {depth}", stop))
                        if in_blocks and axis == outer
                        else ()
                    )
                    loops.enter_context(function_.loop(axis, *limits))
                self._accumulate(stage, totals, turn)
            if in_blocks and (fresh := turn.fresh()):  # the others have had this block already
                stale = binary("or", fresh, Value(Text(f"-!{block}"), INT32, 0))
                totals = [select(stale, total, old) for total, old in zip(totals, before, strict=True)]
            self._store(turn, totals)

        blocks = function_.block(f"for (long {block} = 0; {block} < {stop}; {block} += {depth})")
        with blocks if in_blocks else contextlib.nullcontext():
            self._rows.write(
                values, Work(turn, inner=frozenset(stage.reduced), stores=[self._address(stage, {})]), span
            )

    def _reduce_in_lanes(self, stage: Reduce, values: Sequence[Expr]) -> None:
        """Each lane keeps a result of its own. A float sum's total is a float64, as accurate as NumPy's."""
        function_, places = self._function, self._step.unrolled()
        is_float_sum = stage.op == "add" and stage.dtype.kind == "f"
        dtype, start = FLOAT64 if is_float_sum else stage.dtype, self._identity(stage, 1)
        totals = [function_.variable(start.to(FLOAT64) if is_float_sum else start, "total") for _ in places]
        partials: list[Value] = []

        @contextlib.contextmanager
        def around(lanes: Lanes) -> Iterator[None]:
            count = len(places) // lanes.channels if lanes.count > 1 else 0
            partials[:] = [
                function_.variable(self._identity(stage, lanes.total), "partial") for _ in range(count)
            ]
            yield
            for number, partial in enumerate(partials):
                while (half := partial.lanes // 2) >= lanes.channels:
                    halves = (partial.picked(range(first, first + half)) for first in (0, half))
                    partial = function_.name(self._arithmetic.combine(stage.op, stage.dtype, *halves))
                for channel in range(lanes.channels):
                    total = totals[number * lanes.channels + channel]
                    term = partial.picked([channel]).to(total.kind)
                    self._assign(total, self._arithmetic.combine(stage.op, dtype, total, term))

        def turn(turn: Turn) -> None:
            if turn.lanes.count == 1:
                for total, term in zip(
                    totals, self._expressions.evaluate(turn.exprs, turn.lanes), strict=True
                ):
                    self._assign(
                        total, self._arithmetic.combine(stage.op, dtype, total, term.to(total.kind, 1))
                    )
            elif len(places) == 1 and _finds_first(stage, turn.exprs[0], turn.lanes.axis):
                condition, _, otherwise = turn.exprs[0].args
                found, none = self._expressions.evaluate([condition, otherwise], turn.lanes)
                with function_.block(f"if (__builtin_expect(__builtin_reduce_or({found}) != 0, 0))"):
                    self._accumulate(stage, partials, turn)
                    function_.code.add(turn.leave)
                (partial,) = partials
                none = none.to(partial.kind, partial.lanes)
                self._assign(partial, self._arithmetic.combine("min", stage.dtype, partial, none))
            else:
                self._accumulate(stage, partials, turn, turn.fresh() if stage.op in ("add", "mul") else None)

        with contextlib.ExitStack() as loops:
            for axis in (axis for axis in stage.reduced if axis != self._step.vector):
                loops.enter_context(function_.loop(axis))
            self._rows.write(values, Work(turn, around=around, batch=_FLOAT_BATCH if is_float_sum else None))
        self._store(Turn(ONE_LANE, places, []), [total.to(start.kind) for total in totals])

    # The others

    def _scan(self, stage: Scan, values: Sequence[Expr]) -> None:
        """Along the row. Within a vector, each lane takes in those 1, 2, 4 and so on before it."""
        function_, combine = self._function, self._arithmetic.combine
        totals = [function_.variable(self._identity(stage, 1), "total") for _ in self._step.unrolled()]
        running: list[Value] = []

        @contextlib.contextmanager
        def around(lanes: Lanes) -> Iterator[None]:
            running[:] = [
                function_.variable(total.to(total.kind, lanes.count), "running") for total in totals
            ]
            yield
            for total, vector in zip(totals, running, strict=True):
                self._assign(total, vector.picked([0]))

        def turn(turn: Turn) -> None:
            lanes, results = turn.lanes.count, []
            for total, term in zip(running, self._expressions.evaluate(turn.exprs, turn.lanes), strict=True):
                term, section = function_.name(term.to(total.kind, lanes)), SECTION // total.kind.itemsize
                for shift in (1 << bit for bit in range(lanes.bit_length() - 1)):
                    picks = (_earlier_lane(lane, shift, section) for lane in range(lanes))
                    earlier = term.picked(
                        (lanes if pick < 0 else pick for pick in picks), self._identity(stage, lanes)
                    )
                    term = function_.name(combine(stage.op, stage.dtype, earlier, term))
                results.append(function_.variable(combine(stage.op, stage.dtype, total, term), stage.name))
                self._assign(total, combine(stage.op, stage.dtype, total, term.picked([lanes - 1] * lanes)))
            self._store(turn, results)

        self._rows.write(values, Work(turn, overlap=False, around=around, is_wide=True))

    def _scatter(self, stage: Scatter, values: Sequence[Expr]) -> None:
        function_, storage = self._function, self._storages[stage.name]
        is_slice = (
            stage.op is None and stage.is_unique and stage.place.op == "index" and stage.place.range.low >= 0
        )

        def copy(turn: Turn) -> None:
            results = self._expressions.evaluate([value for _, value in turn.parts], turn.lanes)
            stored = (
                self._expressions.stored(x, stage.dtype, storage.kind, turn.lanes.count) for x in results
            )
            addresses = (Dim.of(place.value) for place, _ in turn.parts)
            self._expressions.memory.store(storage, dict(zip(addresses, stored, strict=True)), turn.lanes)

        def update(turn: Turn) -> None:
            results, count = self._expressions.evaluate(turn.exprs, turn.lanes), turn.lanes.count
            function_.code.origin, lane = stage.origin, function_.code.names.new("lane")
            for number, result in enumerate(results):
                if result.lanes > 1:
                    spilled = function_.spill(result, "lanes")
                    results[number] = Value(Text(f"{spilled}[{lane}]"), result.kind, 0)
            function_.code.add("RS_UNROLL")
            with function_.block(f"for (int {lane} = 0; {lane} < {count}; {lane}++)"):
                for place, value in zip(results[::2], results[1::2], strict=True):
                    self._update(stage, place.scalar, value, lane)

        self._rows.write(values, Work(copy) if is_slice else Work(update, overlap=False))

    def _update(self, stage: Scatter, place: Text, value: Value, lane: str) -> None:
        storage = self._storages[stage.name]
        array = self._expressions.memory.pointer(storage, Dim.of(0))
        array = Text(f"{self._tables}[{lane} % {_COPIES}]") if self._tables else array
        element = at(array + place, storage.kind, 1)
        with (
            self._function.block(f"if ({place} >= 0)")
            if stage.place.range.low < 0
            else contextlib.nullcontext()
        ):
            kind = self._arithmetic.kind_of(stage.dtype, stage.range)
            value = value.to(kind, 1)
            if stage.op:
                value = self._arithmetic.combine(
                    stage.op,
                    stage.dtype,
                    self._function.variable(self._expressions.loaded(element, stage.dtype).to(kind), "old"),
                    value,
                )
            self._assign(element, self._expressions.stored(value, stage.dtype, storage.kind, 1))

    def _sort(self, stage: Sort, values: Sequence[Expr]) -> None:
        if not (axis := self._step.along):
            self._map([self._graph.builder.const(0, INT32)] if stage.places else values, None)
            return
        storage, index, pointer = (
            self._storages[stage.name],
            self._function.index,
            self._expressions.memory.pointer,
        )
        if not stage.places:
            self._map(values, None)
        limits = [index(dim) for dim in (stage.shape[-1], stage.start, stage.stop)]
        starts = [{**place, axis: 0} for place in self._step.unrolled()]
        for place, (keys,) in zip(starts, self._rows.unroll(values, starts), strict=True):
            row = pointer(storage, self._address(stage, place))
            if stage.places:
                source = pointer(self._storages[keys.value.name], self._expressions.address(keys))
                self._function.code.add(f"{call('rs_sort_places', row, source, *limits)};")
            else:
                self._function.code.add(f"{call(f'rs_sort_{element_type(storage.kind)}', row, *limits)};")


def _finds_first(stage: Reduce, term: Expr, axis: str) -> bool:
    """Whether the result is the first place where a condition holds, as an argmax's is."""
    if stage.op != "min" or term.op != "where":
        return False
    _, place, otherwise = term.args
    return (
        place.op == "index"
        and place.value == Dim.of(axis)
        and not otherwise.axes
        and otherwise.range.low >= 0
    )


def _earlier_lane(lane: int, shift: int, section: int) -> int:
    """The one that a lane takes in at this step of a scan, or -1. Across sections it is a total so far."""
    if shift < section:
        return lane - shift if lane % section >= shift else -1
    return lane // shift * shift - 1 if lane & shift else -1

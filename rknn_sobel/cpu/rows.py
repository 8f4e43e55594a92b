"""The loops along one row: vectors over each piece that is long enough, and single elements over the rest."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rknn_sobel.codegen.printer import Text, call, infix
from rknn_sobel.cpu import access
from rknn_sobel.cpu.arithmetic import binary, lane_numbers
from rknn_sobel.cpu.expressions import Expressions
from rknn_sobel.cpu.function import Function
from rknn_sobel.cpu.memory import Lanes
from rknn_sobel.cpu.steps import Step
from rknn_sobel.cpu.values import Value
from rknn_sobel.graph import Expr, Graph, walk
from rknn_sobel.graph.ir import INT32, SMALL_AXIS, calls_in
from rknn_sobel.graph.passes.borders import Piece, find_pieces
from rknn_sobel.spec import Dim

_SHORTEST, _MOST_PIECES = 4, 8
_PERIODS = (2, 4, 8, 16)
_MOST_COST_TWICE = 400  # a piece that costs more gets no second, narrower loop


@dataclass(frozen=True)
class Turn:
    """One round of a loop. Each of ``parts`` has the values at one of the ``places`` on the unrolled axes.

    A row's last vector overlaps the one before it, and ``fresh`` then masks the lanes that are new.
    """

    lanes: Lanes
    places: Sequence[Mapping[str, Dim | int]]
    parts: Sequence[Sequence[Expr]]
    fresh: Callable[[], Value | None] = lambda: None
    leave: str = "break;"  # the statements that skip the rest of these vectors

    @property
    def exprs(self) -> list[Expr]:
        return [value for part in self.parts for value in part]


@dataclass
class Work:
    """What a kind of stage does along a row. ``around`` encloses each run of up to ``batch`` rounds.

    Without ``overlap``, single elements end a row. ``stores`` are addresses, if channels may run as one axis.
    """

    turn: Callable[[Turn], None]
    overlap: bool = True
    is_wide: bool = False  # without overlap: the widest vectors pay, although more single elements follow
    around: Callable[[Lanes], contextlib.AbstractContextManager[None]] = lambda _: contextlib.nullcontext()
    batch: int | None = None
    inner: frozenset[str] = frozenset()  # the axes of loops within a round
    stores: Sequence[Dim] = field(default_factory=tuple)


@dataclass(frozen=True)
class _Run:
    """A piece, along an axis that has ``scale`` elements for each of the row's.

    It starts at a multiple of ``period``. With ``is_phased``, the axis counts periods, which are unrolled.
    """

    piece: Piece
    axis: str
    scale: int
    places: Sequence[Mapping[str, Dim | int]]
    parts: Sequence[Sequence[Expr]]
    widths: Sequence[int]
    period: int
    is_phased: bool = False
    channel: str = ""  # which is not unrolled then

    def along(self, place: Text) -> Text:
        return infix(place, "/", Text(str(self.period))) if self.is_phased else place * self.scale

    def room(self, width: int) -> int:
        """The row's elements that a vector needs."""
        return width * self.period if self.is_phased else -(-width // self.scale)


class Rows:
    def __init__(self, graph: Graph, step: Step, function: Function, expressions: Expressions) -> None:
        self._graph, self._step, self._function, self._expressions = graph, step, function, expressions

    def unroll(self, values: Sequence[Expr], places: Sequence[Mapping[str, Dim | int]]) -> list[list[Expr]]:
        return [self._graph.rewrite_all(values, lambda dim, at=at: dim.substitute(at)) for at in places]  # type: ignore[misc]

    def write(self, values: Sequence[Expr], work: Work, span: tuple[Text, Text] | None = None) -> None:
        """``span`` is a part of the row, if not all of it."""
        step, function = self._step, self._function
        if (axis := step.vector) is None:
            work.turn(Turn(Lanes("", 1), step.unrolled(), self.unroll(values, step.unrolled())))
            return
        extent = self._graph.builder.extents[axis]
        start, stop = span or (Text("0"), function.number(function.index(extent), "length"))
        runs = [
            run for piece in self._pieces(values, axis, work) if (run := self._run(piece, axis, work)).widths
        ]
        whole = len(runs) == 1 and (runs[0].piece.start, runs[0].piece.stop, runs[0].period) == (
            Dim.of(0),
            extent,
            1,
        )
        if whole and work.overlap:
            if extent.constant and not span:
                self._vectors(runs[0], runs[0].widths[0], start, stop, work)
                return
            self._widths(runs[0], start, stop, work)
            with function.block("else"):
                self._singles(values, axis, start, stop, work)
        elif runs:
            self._in_pieces(values, axis, runs, (start, stop), work)
        else:
            self._singles(values, axis, start, stop, work)

    def _pieces(self, values: Sequence[Expr], axis: str, work: Work) -> list[Piece]:
        """Each has the values of all unrolled places if its ends depend on those, and else the step's own."""
        if self._step.lanes == 1:
            return []
        small = set(self._step.small)
        conditions = [expr.value for expr in walk(values) if expr.op == "holds"] + list(
            map(Dim.of, calls_in(*values))
        )
        if any(axis in dim.names and dim.names & small for dim in conditions):
            values = [value for part in self.unroll(values, self._step.unrolled()) for value in part]
        return find_pieces(self._graph, values, axis, _SHORTEST, _MOST_PIECES, work.inner)

    def _run(self, piece: Piece, axis: str, work: Work) -> _Run:
        step, scale = self._step, 1
        places: Sequence[Mapping[str, Dim | int]] = step.unrolled()
        if len(piece.values) > (size := len(step.values)):
            parts: Sequence[Sequence[Expr]] = [
                piece.values[at : at + size] for at in range(0, len(piece.values), size)
            ]
        else:
            can_merge = self._can_merge(piece.values, axis, work)
            if step.channel and not can_merge:
                return self._in_pixels(piece, axis)
            if can_merge:
                scale = math.prod(step.extents[name].offset for name in step.trailing)
                flat = self._graph.builder.axis(step.extents[axis] * scale)
                merged = {**dict.fromkeys([axis, *step.trailing], Dim.of(0)), step.trailing[-1]: Dim.of(flat)}
                places, axis = [{**place, **merged} for place in places[::scale]], flat
            parts = self.unroll(piece.values, places)
        exprs = [value for part in parts for value in part]
        widths = [step.lanes]
        if (length := (piece.stop - piece.start).constant) is not None:
            widths = [min(step.lanes, 1 << (length * scale).bit_length() - 1)] if length > 1 else []
        elif not work.is_wide and step.lanes >= 2 * _SHORTEST and access.cost(*exprs) <= _MOST_COST_TWICE:
            widths.append(max(step.lanes // 4, _SHORTEST))
        divisors = [
            c.b.constant for c in calls_in(*exprs) if c.function in ("floordiv", "mod") and axis in c.a.names
        ]
        period = max((n for n in _PERIODS if n in divisors and widths and n <= widths[-1]), default=1)
        run = _Run(piece, axis, scale, places, parts, widths, period)
        is_free = work.stores and scale == 1 and axis in step.extents and length is None
        return self._phased(run) if is_free and 1 < period <= SMALL_AXIS else run

    def _in_pixels(self, piece: Piece, axis: str) -> _Run:
        """A vector has a few whole pixels."""
        step = self._step
        places = [
            {a: at for a, at in place.items() if a != step.channel}
            for place in step.unrolled()
            if not place[step.channel]
        ]
        length, width = (piece.stop - piece.start).constant, step.lanes // step.extents[step.channel].offset
        widths = [width] if length is None or length >= width else []
        return _Run(
            piece, axis, 1, places, self.unroll(piece.values, places), widths, 1, channel=step.channel
        )

    def _phased(self, run: _Run) -> _Run:
        """Even and odd elements get vectors of their own, and so share what they read from ``x // 2``."""
        builder = self._graph.builder
        block = builder.axis(builder.extents[run.axis] // run.period)
        phases = [{run.axis: Dim.of(block) * run.period + phase} for phase in range(run.period)]
        return replace(
            run,
            axis=block,
            places=[{**place, **phase} for place in run.places for phase in phases],
            parts=[values for part in run.parts for values in self.unroll(part, phases)],
            widths=[run.widths[0], *(max(width // run.period, _SHORTEST) for width in run.widths[1:])],
            is_phased=True,
        )

    def _can_merge(self, values: Sequence[Expr], axis: str, work: Work) -> bool:
        """Whether every channel of a pixel gets the same treatment, so that RGB need not be split."""
        step, channels = self._step, self._step.trailing
        if not channels or not work.stores or axis not in step.extents:
            return False
        exprs = [expr for expr in walk(values) if expr.axes & {axis, *channels}]
        if any(expr.op == "load" and any(arg in exprs for arg in expr.args) for expr in exprs):
            return False
        dims = [
            self._expressions.address(e) if e.op == "load" else e.value
            for e in exprs
            if e.op in ("load", "index", "holds")
        ]
        flat = Dim.of(axis)
        for name in channels:
            flat = flat * step.extents[name] + Dim.of(name)
        merged = {**dict.fromkeys([axis, *channels], Dim.of(0)), channels[-1]: flat}
        return all(dim.substitute(merged) == dim for dim in (*dims, *work.stores))

    def _in_pieces(
        self, values: Sequence[Expr], axis: str, runs: Sequence[_Run], span: tuple[Text, Text], work: Work
    ) -> None:
        """A loop over the pieces, so that the code for single elements stands once."""
        function, code, (start, stop) = self._function, self._function.code, span
        firsts, lasts = (
            ", ".join([*(function.index(getattr(run.piece, end)).text for run in runs), stop.text])
            for end in ("start", "stop")
        )
        periods = ", ".join(str(run.period) for run in (*runs, runs[0]))
        starts, stops, piece, done, first, last = map(
            code.names.new, ("starts", "stops", "piece", "done", "first", "last")
        )
        code.add(f"const long {starts}[] = {{{firsts}}}, {stops}[] = {{{lasts}}};")
        with function.block(f"for (long {piece} = 0, {done} = {start}; {done} < {stop}; {piece}++)"):
            period = (
                f"(long[]){{{periods}}}[{piece}]" if len({run.period for run in runs}) > 1 else runs[0].period
            )
            code.add(f"const long {first} = {call('rs_first_of', f'{starts}[{piece}]', done, stop, period)};")
            self._singles(values, axis, Text(done), Text(first), work)
            code.add(f"{done} = {first};")
            for number, run in enumerate(runs):
                with function.block(f"if ({piece} == {number})"):
                    step = run.period if work.overlap else run.widths[-1]
                    code.add(
                        f"const long {last} = {call('rs_last_of', first, f'{stops}[{piece}]', stop, step)};"
                    )
                    self._widths(run, Text(first), Text(last), work, done)

    def _widths(self, run: _Run, start: Text, stop: Text, work: Work, done: str | None = None) -> None:
        for at, width in enumerate(run.widths if work.overlap else run.widths[-1:]):
            with self._function.block(f"{'else ' * bool(at)}if ({stop} >= {start + run.room(width)})"):
                self._vectors(run, width, start, stop, work)
                if done:
                    self._function.code.add(f"{done} = {stop};")

    def _vectors(self, run: _Run, width: int, start: Text, stop: Text, work: Work) -> None:
        """There is room for one at least. For a last one that overlaps, the loop is entered again."""
        function, code = self._function, self._function.code
        channels = self._step.extents[run.channel].offset if run.channel else 1
        lanes = Lanes(run.axis, width, channel=run.channel, channels=channels)
        self._expressions.hoist(
            [value for part in run.parts for value in part], work.inner | {run.axis}, lanes
        )
        start, stop = run.along(start), run.along(stop)
        is_whole = start.text == "0" and stop.text.isdigit() and int(stop.text) % width == 0
        stop, following, stale = function.number(stop, "end"), code.names.new("next"), None
        with contextlib.ExitStack() as stack:
            limit = stop
            if work.batch:
                batch, size = Text(code.names.new("batch")), work.batch * width
                stack.enter_context(
                    function.block(f"for (long {batch} = {start}; {batch} < {stop}; {batch} += {size})")
                )
                start, limit = batch, function.number(call("rs_min_index", batch + size, stop), "end")
            stack.enter_context(work.around(lanes))
            if work.overlap and not is_whole:
                stack.enter_context(
                    function.block(f"for (long {following} = {start}; {following} < {limit};)")
                )
                stale = function.number(
                    call("rs_max_index", f"{following} + {width} - {stop.within()}", 0), "stale"
                )
                head = (
                    f"for ({following} -= {stale}; {following} <= {limit + -width}; {following} += {width})"
                )
            else:
                head = f"for (long {following} = {start}; {following} < {limit}; {following} += {width})"
            stack.enter_context(function.block(head))
            name, block, period = function.new_axis(run.axis), "", 1 if run.is_phased else run.period
            code.add(f"const long {name} = {following};")
            if period > 1:
                block = self._graph.builder.axis(self._graph.builder.extents[run.axis])
                code.add(f"const long {function.new_axis(block)} = {name} >> {period.bit_length() - 1};")

            def fresh() -> Value | None:
                overlap = stale and Value(stale, INT32, 0).to(INT32, width)
                return (
                    lanes.repeated(function.name(binary("le", overlap, lane_numbers(width)), "fresh"))
                    if overlap
                    else None
                )

            lanes = replace(lanes, period=period, block=block)
            work.turn(Turn(lanes, run.places, run.parts, fresh, f"{following} = {limit}; break;"))

    def _singles(self, values: Sequence[Expr], axis: str, start: Text, stop: Text, work: Work) -> None:
        places = self._step.unrolled()
        with work.around(Lanes(axis, 1)), self._function.loop(axis, start, stop):
            work.turn(Turn(Lanes(axis, 1), places, self.unroll(values, places)))

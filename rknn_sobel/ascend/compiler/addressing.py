"""Getting elements from where they lie in the Unified Buffer into a tile's layout."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.compiler.arithmetic import Arithmetic
from rknn_sobel.ascend.compiler.indices import (
    ONE,
    PITCH,
    PITCH_UNIT,
    ROWS,
    ZERO,
    Step,
    first_of,
    lanes,
    last_of,
)
from rknn_sobel.ascend.compiler.program import (
    BITS,
    FLOAT,
    INT32,
    Part,
    Program,
    Scalar,
    Tensor,
    Value,
    Vector,
    suggest_name,
)
from rknn_sobel.ascend.compiler.sweep import Reframed, Region, Sweep
from rknn_sobel.ascend.compiler.windows import Window
from rknn_sobel.graph import Buffer, Range
from rknn_sobel.graph.intervals import spread
from rknn_sobel.graph.passes.borders import PADS
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

_MOST_KEPT_OFFSETS = 6  # each takes four bytes a lane
_LANE_NUMBERS = Range(0, 2**16)


@dataclass(frozen=True)
class Key:
    """A number that is worked out for each tile. While no key changes, the kept offsets and masks stay right.

    It is ``dim`` at the tile's first lane. But with a ``size``, all tiles in which ``dim`` stays from 0 to
    below that count alike; and with ``is_test``, all tiles in which it has one sign.
    """

    dim: Dim
    halo: Step = Step()  # noqa: RUF009
    size: Dim | None = None
    is_test: bool = False


@dataclass(frozen=True)
class _Term:
    """``(index - start) * stride``, in an element's place. ``index`` follows the tile's ``axis``, if any."""

    axis: str | None
    index: Dim
    start: Dim
    stride: Dim

    @property
    def slope(self) -> int:
        """What ``index`` gains at each step of the axis; 0 if that varies."""
        return self.index.stride(self.axis) or 0 if self.axis else 0


class Addressing:
    def __init__(self, sweep: Sweep, program: Program, chip: Chip) -> None:
        self._sweep, self._program, self._chip = sweep, program, chip
        self.keys: dict[Tensor, Sequence[Key]] = {}  # of each kept tensor
        self._kept_offsets: set[object] = set()

    def from_table(self, source: Vector, region: Region) -> Vector:
        return self._gather(source, self._row_major(region.index, region.buffer, 0), region.halo)

    def from_window(self, source: Vector, window: Window, region: Region) -> Vector:
        kept = len(window.index)
        terms = self._row_major(region.index, region.buffer, kept)
        is_regular = all(term.axis in (None, self._sweep.channel) for term in terms)
        for level in window.levels:
            term = _Term(
                level.axis, region.index[level.position], first_of(level.label), window.stride(level)
            )
            if term.slope > 0:  # the window starts where the tile does
                slope, skipped = term.slope // level.step, (term.index.offset - level.low) // level.step
                term = replace(
                    term, index=Dim.of(level.axis) * slope + skipped, start=first_of(level.axis) * slope
                )
            is_regular &= term.slope > 0
            terms.append(term)
        if is_regular and (in_lanes := self._in_lanes(terms)) is not None:
            return self._pick(source, in_lanes, region.halo)
        return self._gather(source, terms, region.halo)

    def from_frames(self, source: Vector, reframed: Reframed, halo: Step) -> Vector:
        terms = {
            axis: (axis, Dim.of(axis)) for axis in sorted(reframed.body.axes) if axis in self._sweep.tile_axes
        }
        terms |= {frame.axis: (frame.parent, Dim.of(frame.pad)) for frame in reframed.frames}
        return self._gather(
            source, [_Term(*term, *self._place_of(axis)) for axis, term in terms.items()], halo
        )

    def with_edges_repeated(self, source: Vector) -> Vector:
        """Lanes past the tile's end hold anything. Here they get the values of the last that are in it."""
        axes = (axis for axis in (self._sweep.row, self._sweep.column, self._sweep.channel) if axis)
        return self._gather(
            source, [_Term(axis, Dim.of(axis), *self._place_of(axis)) for axis in axes], Step()
        )

    def values(self, dim: Dim, halo: Step) -> Value:
        """``dim`` for each lane of the tile. Those past its end repeat the last."""
        parts: dict[frozenset[bool], Dim] = {}
        for term in dim.terms:
            directions = self._directions(Dim((term,)))
            parts[directions] = parts.get(directions, ZERO) + Dim((term,))
        rest, over = parts.pop(frozenset(), ZERO), self._over(lanes(halo.rows))
        if not parts:
            return Scalar.of(rest)
        parts[next(iter(parts))] += rest

        def tile_of(part: Dim) -> Vector:
            if len(directions := self._directions(part)) == 1:
                (is_row,) = directions
                return self.spread_out(self._along(is_row, halo, part), is_row, halo)
            return self._fold(over, part, lambda axis: tile_of(Dim.of(axis)))

        return functools.reduce(functools.partial(over.binary, "Add", INT32), map(tile_of, parts.values()))

    def holds(self, dim: Dim, halo: Step) -> Vector:
        """The mask of the lanes in which ``dim`` is at least 0."""

        def mask() -> Vector:
            return self._over(lanes(halo.rows)).compare("GE", FLOAT, self.values(dim, halo), Scalar.of(0))

        if not self._has_keys(dim):
            return mask()
        return self._kept(mask, [Key(dim, halo, is_test=True), *self._keys(dim, halo)])

    def inside(self, axes: Sequence[str]) -> Vector:
        """The mask of the lanes that are not past the tile's end along these of its axes."""

        def mask() -> Vector:
            over, margins = self._over(lanes()), []
            for axis in axes:
                line = self._over(ROWS if axis == self._sweep.row else PITCH)
                past = line.call("CreateVecIndex", INT32, Scalar.of(first_of(axis) - last_of(axis)))
                margins.append(self.spread_out(line.vector(past, FLOAT), axis == self._sweep.row, Step()))
            worst = functools.reduce(functools.partial(over.binary, "Max", FLOAT), margins)
            suggest_name(inside := over.compare("LE", FLOAT, worst, Scalar.of(0)), "inside")
            return inside

        return self._kept(mask, [Key(last_of(axis) - first_of(axis)) for axis in axes])

    def _kept(self, make: Callable[[], Vector], keys: Sequence[Key]) -> Vector:
        with self._program.within(Part.PLACE):
            vector = make()
        self.keys[self._program.keep(vector.tensor)] = keys
        return vector

    def _has_keys(self, dim: Dim) -> bool:
        axes = dim.names.intersection(self._sweep.tile_axes)
        return len(axes) <= 1 and spread(dim, dict.fromkeys(axes, ONE)) is not None

    def _keys(self, dim: Dim, halo: Step) -> Iterator[Key]:
        """All that decides how ``dim`` changes from the tile's first lane to each other."""
        for axis in dim.names.intersection(self._sweep.tile_axes) - {self._sweep.channel}:
            yield Key(last_of(axis) - first_of(axis))
        for call in dim.atoms():
            if isinstance(call, Call) and self._directions(Dim.of(call)):
                if call.function in ("min", "max"):
                    yield Key(call.a - call.b)
                    continue
                yield Key(call.a, halo, call.b) if call.function in PADS else Key(call.a % call.b)
                yield Key(call.b)

    def _directions(self, dim: Dim) -> frozenset[bool]:
        return frozenset(is_row for axis, is_row in self._sweep.tile_axes.items() if axis in dim.names)

    def _place_of(self, axis: str) -> tuple[Dim, Dim]:
        """Where a tile starts on an axis, and how many lanes a step along it is."""
        if axis == self._sweep.channel:
            return ZERO, ONE
        return first_of(axis), PITCH if self._sweep.tile_axes[axis] else Dim.of(self._sweep.layout.channels)

    def _along(self, is_row: bool, halo: Step, dim: Dim) -> Vector:
        """``dim`` for each row of the tile, or for each lane of a row."""
        over = self._over(ROWS + halo.rows if is_row else PITCH)
        channels = Scalar.of(1 if is_row else self._sweep.layout.channels)

        def places(axis: str) -> Vector:
            if channels.number == 1:
                found = over.call("CreateVecIndex", INT32, Scalar.of(first_of(axis)))
            else:
                numbers = over.call("CreateVecIndex", INT32, Scalar.of(0)).within(_LANE_NUMBERS)
                if axis == self._sweep.channel:
                    return over.remainder(numbers, channels)
                found = over.binary(
                    "Add", INT32, over.floor_divide(numbers, channels), Scalar.of(first_of(axis))
                )
            found = over.binary("Min", INT32, found, Scalar.of(last_of(axis) + self._sweep.along(halo, axis)))
            suggest_name(found, "rows" if is_row else "columns")
            return found

        return self._fold(over, dim, places)

    def _fold(self, over: Arithmetic, dim: Dim, places: Callable[[str], Vector]) -> Vector:
        def of_name(name: str) -> Vector | Dim:
            return places(name) if name in self._sweep.tile_axes else Dim.of(name)

        return over.vector(_as_value(dim.fold(Dim.of, of_name, functools.partial(_step, over))), INT32)

    def spread_out(self, line: Vector, is_row: bool, halo: Step) -> Vector:
        """A whole tile, from a value for each row or for each column."""
        if self._sweep.row is None:
            return replace(line, count=lanes())
        if not is_row and self._program.part == Part.PLACE:  # more calls, but no ramp
            return self._program.call("RepeatRow", line.type, lanes(halo.rows), line, PITCH).within(
                line.range
            )
        steps = (1, 0) if is_row else (0, 1)
        return self._program.gather(line, self._program.ramp(line.type, lanes(halo.rows), *steps))

    def _over(self, count: Dim) -> Arithmetic:
        return Arithmetic(self._program, self._chip, count)

    def _row_major(self, index: Sequence[Dim], buffer: Buffer, first: int) -> list[_Term]:
        return [
            _Term(self._sweep.axis_of(dim, buffer), dim, ZERO, Dim.product(buffer.shape[at + 1 :]))
            for at, dim in enumerate(index)
            if at >= first
        ]

    def _in_lanes(self, terms: Sequence[_Term]) -> list[_Term] | None:
        """The terms with a step for each lane of a row, if its channels and columns are evenly spaced."""
        sweep = self._sweep
        if sweep.channel is None:
            return list(terms)
        across = [term for term in terms if term.axis and not sweep.tile_axes[term.axis]]
        inner = [term for term in across if term.axis == sweep.channel]
        channel_step, step = (sum((t.stride * t.slope for t in part), ZERO) for part in (inner, across))
        if step - channel_step != channel_step * sweep.layout.channels or not all(t.slope for t in inner):
            return None
        fixed = [replace(t, axis=None, index=Dim.of(t.index.offset)) for t in across if t not in inner]
        return [*(term for term in terms if term not in across), *inner, *fixed]

    def _pick(self, source: Vector, terms: Sequence[_Term], halo: Step) -> Vector:
        """Elements that lie at the same, evenly spaced places for each tile."""
        start, row_step, column_step = ZERO, ZERO, ZERO
        for term in terms:
            start += term.stride * (term.index.substitute({term.axis: 0}) if term.axis else term.index)
            if term.axis and self._sweep.tile_axes[term.axis]:
                row_step += term.stride * term.slope
            else:
                column_step += term.stride * term.slope
        if self._sweep.row is None:
            row_step = column_step * PITCH
        is_aligned = start % PITCH_UNIT == ZERO and start.names <= PITCH.names
        if (row_step, column_step) == (PITCH, ONE) and is_aligned:
            return replace(source, count=lanes(halo.rows), offset=start)
        offsets = self._program.ramp(source.type, lanes(halo.rows), row_step, column_step)
        return self._program.gather(source, offsets, start)

    def _gather(self, source: Vector, terms: Sequence[_Term], halo: Step) -> Vector:
        """Any other elements. Their offsets are made anew only for a tile that meets a pad differently."""
        start = sum((term.index * term.stride for term in terms if not term.axis), ZERO)
        moving, size = tuple(term for term in terms if term.axis), BITS[source.type] // 8
        make, identity = functools.partial(self._offsets, moving, size, halo), (moving, size, halo)
        has_room = identity in self._kept_offsets or len(self._kept_offsets) < _MOST_KEPT_OFFSETS
        if not (has_room and all(self._has_keys(term.index) for term in moving)):
            return self._program.gather(source, make(), start)
        self._kept_offsets.add(identity)
        keys = [key for t in moving for key in (Key(t.index - t.start), *self._keys(t.index, halo))]
        return self._program.gather(source, self._kept(make, keys), start)

    def _offsets(self, terms: Sequence[_Term], size: int, halo: Step) -> Vector:
        """They are worked out once down the tile, and once along it."""
        lines: dict[bool, Vector] = {}
        for term in terms:
            is_row = self._sweep.tile_axes[term.axis or ""]
            places = self._along(is_row, halo, term.index - term.start)
            over = self._over(places.count)
            line = over.binary("Mul", INT32, places, Scalar.of(term.stride * size))
            lines[is_row] = over.binary("Add", INT32, lines[is_row], line) if is_row in lines else line
        for is_row, line in lines.items():
            suggest_name(line, "rowOffsets" if is_row else "columnOffsets")
        over = self._over(lanes(halo.rows))
        tiles = [self.spread_out(line, is_row, halo) for is_row, line in sorted(lines.items(), reverse=True)]
        tiles = tiles or [over.vector(Scalar.of(0), INT32)]
        offsets = over.binary("Add", INT32, *tiles) if len(tiles) == 2 else tiles[0]
        suggest_name(offsets, "offsets")
        return offsets


def _as_value(item: Vector | Dim) -> Value:
    return Scalar.of(item) if isinstance(item, Dim) else item


def _step(over: Arithmetic, function: str, a: Vector | Dim, b: Vector | Dim) -> Vector | Dim:
    """One step of ``Dim.fold``, on the scalar unit if neither operand follows the tile."""
    if isinstance(a, Dim) and isinstance(b, Dim):
        return Dim.apply(function, a, b)
    match function:
        case "sub" if isinstance(b, Dim):
            return _step(over, "add", a, -b)
        case "clamp":
            return _step(over, "max", _step(over, "min", a, _step(over, "sub", b, ONE)), ZERO)
        case "reflect":
            index = over.vector(_as_value(a), INT32)
            return over.call("ReflectLanes", INT32, index, _as_value(b), scratch=(INT32, INT32, FLOAT, FLOAT))
        case "floordiv":
            return over.floor_divide(_as_value(a), _as_value(b))
        case "mod":
            return over.remainder(_as_value(a), _as_value(b))
    return over.binary(function.title(), INT32, _as_value(a), _as_value(b))

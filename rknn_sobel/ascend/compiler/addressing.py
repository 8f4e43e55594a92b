"""Getting elements from where they lie in the Unified Buffer into a tile's layout."""

from __future__ import annotations

import functools
from collections.abc import Sequence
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
    Program,
    Scalar,
    Value,
    Vector,
    suggest_name,
)
from rknn_sobel.ascend.compiler.sweep import Reframed, Region, Sweep
from rknn_sobel.ascend.compiler.windows import Window
from rknn_sobel.graph import Origin
from rknn_sobel.spec import Dim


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

    def from_table(self, source: Vector, region: Region) -> Vector:
        return self._gather(
            source, self._row_major(region.index, region.buffer.shape, region.origin), region.halo
        )

    def from_window(self, source: Vector, window: Window, region: Region) -> Vector:
        kept = len(window.index)
        terms = self._row_major(region.index[kept:], region.buffer.shape[kept:], region.origin)
        is_regular = not any(term.axis for term in terms)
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
        return (self._pick if is_regular else self._gather)(source, terms, region.halo)

    def from_frames(self, source: Vector, reframed: Reframed, halo: Step) -> Vector:
        is_row = self._sweep.tile_axes
        terms = {axis: (axis, Dim.of(axis)) for axis in sorted(reframed.body.axes) if axis in is_row}
        terms |= {frame.axis: (frame.parent, Dim.of(frame.pad)) for frame in reframed.frames}
        return self._gather(
            source,
            [_Term(*term, first_of(axis), PITCH if is_row[axis] else ONE) for axis, term in terms.items()],
            halo,
        )

    def along(self, axis: str, halo: Step, dim: Dim) -> Vector:
        """``dim`` for each row of the tile, or for each column. Those past its end repeat the last."""
        is_row = self._sweep.tile_axes[axis]
        over = self._over(ROWS + halo.rows if is_row else PITCH)
        places = over.call("CreateVecIndex", INT32, Scalar.of(first_of(axis)))
        places = over.binary("Min", INT32, places, Scalar.of(last_of(axis) + self._sweep.along(halo, axis)))
        suggest_name(places, "rows" if is_row else "columns")
        folded = dim.fold(
            Dim.of, lambda name: places if name == axis else Dim.of(name), functools.partial(_step, over)
        )
        return over.vector(_as_value(folded), INT32)

    def spread_out(self, line: Vector, axis: str, halo: Step) -> Vector:
        """A whole tile, from a value for each row or for each column."""
        if self._sweep.row is None:
            return replace(line, count=lanes())
        steps = (1, 0) if self._sweep.tile_axes[axis] else (0, 1)
        return self._program.gather(line, self._program.ramp(line.type, lanes(halo.rows), *steps))

    def _over(self, count: Dim) -> Arithmetic:
        return Arithmetic(self._program, self._chip, count)

    def _row_major(self, index: Sequence[Dim], shape: Sequence[Dim], origin: Origin) -> list[_Term]:
        return [
            _Term(self._sweep.axis_of(dim, origin), dim, ZERO, Dim.product(shape[at + 1 :]))
            for at, dim in enumerate(index)
        ]

    def _pick(self, source: Vector, terms: Sequence[_Term], halo: Step) -> Vector:
        """Elements that lie at the same, evenly spaced places for each tile."""
        start, row_step, column_step = ZERO, ZERO, ZERO
        for term in terms:
            start += term.stride * (term.index.offset if term.axis else term.index)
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
        """Any other elements: their offsets are worked out for each tile, once along each axis."""
        start = sum((term.index * term.stride for term in terms if not term.axis), ZERO)
        lines: dict[str, Vector] = {}
        for term in terms:
            if term.axis:
                places = self.along(term.axis, halo, term.index - term.start)
                over = self._over(places.count)
                line = over.binary("Mul", INT32, places, Scalar.of(term.stride * (BITS[source.type] // 8)))
                lines[term.axis] = (
                    over.binary("Add", INT32, lines[term.axis], line) if term.axis in lines else line
                )
        for axis, line in lines.items():
            suggest_name(line, "rowOffsets" if self._sweep.tile_axes[axis] else "columnOffsets")
        over = self._over(lanes(halo.rows))
        tiles = [self.spread_out(line, axis, halo) for axis, line in lines.items()]
        tiles = tiles or [over.vector(Scalar.of(0), INT32)]
        offsets = over.binary("Add", INT32, *tiles) if len(tiles) == 2 else tiles[0]
        suggest_name(offsets, "offsets")
        return self._program.gather(source, offsets, start)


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

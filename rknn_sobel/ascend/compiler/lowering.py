"""From a sweep to the vector calls of one tile: reading the windows, the stages, and the outputs' layout."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.compiler.arithmetic import Arithmetic, check_type, too_wide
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
    HALF,
    INT16,
    INT32,
    Operand,
    Program,
    Scalar,
    Tensor,
    Value,
    Vector,
    range_of,
)
from rknn_sobel.ascend.compiler.sweep import Region, Result, Sweep
from rknn_sobel.ascend.compiler.windows import Window, input_windows, output_window
from rknn_sobel.graph import Buffer, Expr, Table, walk
from rknn_sobel.spec import Dim

_STORED_AS = {"bool": "uint8", "uint16": INT16}
_MOST_TABLE_ELEMENTS = 2048  # the kernel has them on its stack while it fills the table


def stored_type(dtype: np.dtype) -> str:
    """The type that a kernel gives an input or an output."""
    return _STORED_AS.get(dtype.name, dtype.name)


@dataclass(frozen=True)
class _Term:
    """``(index - start) * stride``, in an element's place in a window."""

    index: Dim
    start: Dim
    stride: Dim


class Lowering:
    """``inputs`` and ``outputs`` have the tensor of each window."""

    def __init__(self, sweep: Sweep, chip: Chip) -> None:
        self.sweep, self._chip = sweep, chip
        self.program = Program()
        self.inputs: dict[Window, Tensor] = {}
        self.outputs: dict[Window, Tensor] = {}
        self._values: dict[tuple[Expr, Step], Value] = {}
        self._regions: dict[Region, Value] = {}
        self._tables: dict[Table, Tensor] = {}
        self._windows = {region: window for window in input_windows(sweep) for region in window.regions}
        # In the spec's order, as far as they do not need each other: that is how its author thinks of them.
        stages = [region for region in sweep.regions if region.body is not None]
        order: dict[Buffer, int] = {stage: at for at, stage in enumerate(sweep.graph.stages)}
        for region in sorted(stages, key=lambda region: (_line_of(region.body), order[region.buffer])):
            self._region(region)
        for result in sweep.results:
            self._write(result)
        self.program.prune(list(self.outputs.values()))
        used = {operand.tensor for call in self.program.calls for operand in call.operands}
        self.inputs = {window: tensor for window, tensor in self.inputs.items() if tensor in used}

    def _over(self, count: Dim) -> Arithmetic:
        return Arithmetic(self.program, self._chip, count)

    def _evaluate(self, body: Expr, halo: Step) -> Value:
        for expr in walk([body]):
            if (expr, halo) not in self._values:
                if expr.origin.text:
                    self.program.note = f"{expr.origin}: {expr.origin.text}"
                value = self._values[expr, halo] = self._compute(expr, halo)
                if expr.op != "load":
                    _name(value, expr.name)
        return self._values[body, halo]

    def _compute(self, expr: Expr, halo: Step) -> Value:
        over = self._over(lanes(halo.rows))
        if expr.args:
            return over.compute(expr, lambda arg: self._values[arg, halo])
        check_type(expr)
        if expr.op == "const":
            return Scalar(expr.value.item(), expr.range)
        if expr.op == "param":
            return Scalar(expr, expr.range)
        if expr.op == "load":
            region, place = self.sweep.sources[expr]
            whole = self._region(region)
            if isinstance(whole, Scalar):
                return whole
            return replace(
                whole,
                count=over.count,
                offset=whole.offset + PITCH * place.rows,
                slide=whole.slide + place.columns,
            )
        axis = self.sweep.axis_of(expr.value, expr.origin)
        if axis is None:
            return Scalar(
                expr.value if expr.op == "index" else Dim.apply("clamp", expr.value + 1, 2), expr.range
            )
        line = self._along(axis, halo, expr.value)
        if expr.op == "index":
            return self._spread_out(line, axis, halo).within(expr.range)
        signs = self._spread_out(self._over(line.count).vector(line, FLOAT), axis, halo)
        return over.compare("GE", FLOAT, signs, Scalar.of(0))

    def _region(self, region: Region) -> Value:
        if region not in self._regions:
            value = self._read(region) if region.body is None else self._evaluate(region.body, region.halo)
            if isinstance(value, Vector) and BITS[value.type] < 16:  # Gather takes nothing narrower
                value = self._over(value.count).vector(value, HALF)
            if region.body is not None:
                _name(value, region.buffer.name)
            self._regions[region] = value
        return self._regions[region]

    def _read(self, region: Region) -> Vector:
        buffer = region.buffer
        last = region.index[-1].constant if region.index else None
        self.program.note = f"Read {buffer.name}{'' if last is None else f'[..., {last}]'}."
        if isinstance(buffer, Table):
            table = self._table(buffer, region)
            source = Vector(table, table.count, buffer.range)
            return self._gather(source, _whole_terms(region.index, buffer.shape), region)
        window = self._windows[region]
        if buffer.dtype.itemsize > 4:
            raise region.origin.refusal(
                f"the {buffer.dtype} input {buffer.name}", "ascend", "Give it 32 bits"
            )
        if window not in self.inputs:
            self.inputs[window] = Tensor(stored_type(buffer.dtype), window.size, buffer.name, is_fixed=True)
        over, source = self._over(window.size), Vector(self.inputs[window], window.size, buffer.range)
        if buffer.dtype == np.uint16:
            source = over.binary("AndBits", INT32, source.within(range_of(INT16)), 0xFFFF).within(
                buffer.range
            )
        elif BITS[source.type] == 8:
            source = over.vector(source, HALF)
        kept = len(window.index)
        terms = _whole_terms(region.index[kept:], buffer.shape[kept:])
        for level in window.levels:
            index, stride = region.index[level.position], window.stride(level)
            if (slope := index.stride(level.axis) or 0) > 0:  # the window starts where the tile does
                place = Dim.of(level.axis) * (slope // level.step) + (index.offset - level.low) // level.step
                terms.append(_Term(place, first_of(level.axis) * (slope // level.step), stride))
            else:
                terms.append(_Term(index, first_of(level.label), stride))
        is_regular = all(
            (region.index[at].stride(axis) or 0) > 0 and at < kept
            for at in range(len(buffer.shape))
            if (axis := self.sweep.axis_of(region.index[at], region.origin))
        )
        return self._pick(source, terms, region) if is_regular else self._gather(source, terms, region)

    def _table(self, table: Table, region: Region) -> Tensor:
        if table.values.size > _MOST_TABLE_ELEMENTS:
            what = f"a constant array of more than {_MOST_TABLE_ELEMENTS} elements"
            raise region.origin.refusal(what, "ascend", "Make it an input")
        if table not in self._tables:
            type = {"f": FLOAT}.get(table.dtype.kind, INT32) if table.dtype.itemsize > 1 else HALF
            type = table.dtype.name if table.dtype.name in (HALF, INT16) else type
            self._tables[table] = self.program.table(table.name, type, table.values)
        return self._tables[table]

    def _pick(self, source: Vector, terms: Sequence[_Term], region: Region) -> Vector:
        """A region that lies at the same, evenly spaced places in each tile's window."""
        row, column, count = self.sweep.row, self.sweep.column, lanes(region.halo.rows)
        start, steps = ZERO, {row: ZERO, column: ZERO}
        for term in terms:
            axis = self.sweep.axis_of(term.index, region.origin)
            start += (term.index.substitute({axis: 0}) if axis else term.index) * term.stride
            if axis:
                steps[axis] += term.stride * (term.index.stride(axis) or 0)
        if row is None:
            steps[row] = steps[column] * PITCH
        aligned = start // PITCH_UNIT * PITCH_UNIT
        if (steps[row], steps[column]) == (PITCH, ONE) and start == aligned and start.names <= PITCH.names:
            return replace(source, count=count, offset=start)
        return self.program.gather(
            source, self.program.ramp(source.type, count, steps[row], steps[column]), start
        )

    def _gather(self, source: Vector, terms: Sequence[_Term], region: Region) -> Vector:
        """Any other region: its offsets are worked out for each tile, once along each axis."""
        size, start = BITS[source.type] // 8, ZERO
        parts: dict[str, Vector] = {}
        for term in terms:
            axis = self.sweep.axis_of(term.index, region.origin)
            if axis is None:
                start += term.index * term.stride
                continue
            place = self._along(axis, region.halo, term.index - term.start)
            over = self._over(place.count)
            part = over.binary("Mul", INT32, place, Scalar.of(term.stride * size))
            parts[axis] = over.binary("Add", INT32, parts[axis], part) if axis in parts else part
        over = self._over(lanes(region.halo.rows))
        for axis, part in parts.items():
            _name(part, "rowOffsets" if axis == self.sweep.row else "columnOffsets")
        tiles = [self._spread_out(part, axis, region.halo) for axis, part in parts.items()]
        tiles = tiles or [over.vector(Scalar.of(0), INT32)]
        offsets = over.binary("Add", INT32, *tiles) if len(tiles) == 2 else tiles[0]
        _name(offsets, "offsets")
        return self.program.gather(source, offsets, start)

    def _along(self, axis: str, halo: Step, dim: Dim) -> Vector:
        """``dim`` for each row of the tile, or for each column. Those past its end repeat the last."""
        over = self._over(ROWS + halo.rows if axis == self.sweep.row else PITCH)
        places = over.call("CreateVecIndex", INT32, Scalar.of(first_of(axis)))
        places = over.binary("Min", INT32, places, Scalar.of(last_of(axis) + self.sweep.along(halo, axis)))
        places.tensor.name = "rows" if axis == self.sweep.row else "columns"
        folded = dim.fold(
            Dim.of, lambda name: places if name == axis else Dim.of(name), functools.partial(_index, over)
        )
        return over.vector(_as_value(folded), INT32)

    def _spread_out(self, line: Vector, axis: str, halo: Step) -> Vector:
        """A whole tile, from a value for each row or for each column."""
        if self.sweep.row is None:
            return replace(line, count=lanes())
        steps = (1, 0) if axis == self.sweep.row else (0, 1)
        return self.program.gather(line, self.program.ramp(line.type, lanes(halo.rows), *steps))

    def _write(self, result: Result) -> None:
        window, over = output_window(self.sweep, result), self._over(lanes())
        type = stored_type(window.dtype)
        movable = HALF if BITS[type] == 8 else type
        planes = (plane for body in result.bodies for plane in self._words(body))
        count = lanes() * window.cell
        if window.cell == 1:
            vector = over.vector(next(planes), type)
        else:
            stacked = Tensor(movable, count, "planes")
            for at, plane in enumerate(planes):
                self.program.store(over.vector(plane, movable), Operand(stacked, lanes() * at))
            offsets = self.program.interleaving(movable, window.cell, lanes())
            self.program.note = f"Interleave the planes of {window.name}."
            interleaved = self.program.gather(Vector(stacked, count, range_of(type)), offsets)
            vector = self._over(count).vector(interleaved, type)
        self.outputs[window] = Tensor(type, count, window.name, is_fixed=True)
        self.program.store(vector, Operand(self.outputs[window]))

    def _words(self, body: Expr) -> Iterable[Value]:
        """An output's element, in the types that ``stored_type`` gives."""
        value, over = self._evaluate(body, Step()), self._over(lanes())
        if body.dtype == np.int64:
            if not body.range.fits(INT32):
                raise too_wide(body, body.dtype)
            return [value, over.shift_right(INT32, value, 31)]
        if body.dtype == np.float64:
            raise body.origin.refusal("a float64 output", "ascend", "End with .astype(np.float32)")
        return [over.wrapped(value, np.dtype(INT16)) if body.dtype == np.uint16 else value]


def _name(value: Value, name: str | None) -> None:
    if isinstance(value, Vector) and value.is_whole:
        value.tensor.name = value.tensor.name or name


def _line_of(body: Expr | None) -> int:
    return body.origin.line if body else 0


def _whole_terms(index: Sequence[Dim], shape: Sequence[Dim]) -> list[_Term]:
    return [_Term(dim, ZERO, math.prod(shape[at + 1 :], start=ONE)) for at, dim in enumerate(index)]


def _as_value(item: Vector | Dim) -> Value:
    return Scalar.of(item) if isinstance(item, Dim) else item


def _index(over: Arithmetic, function: str, a: Vector | Dim, b: Vector | Dim) -> Vector | Dim:
    """One step of ``Dim.fold``, on the scalar unit if neither operand follows the tile."""
    if isinstance(a, Dim) and isinstance(b, Dim):
        return Dim.apply(function, a, b)
    step = functools.partial(_index, over)
    match function:
        case "sub" if isinstance(b, Dim):
            return step("add", a, -b)
        case "clamp":
            return step("max", step("min", a, step("sub", b, ONE)), ZERO)
        case "reflect":
            index = over.vector(_as_value(a), INT32)
            return over.call("ReflectLanes", INT32, index, _as_value(b), scratch=(INT32, INT32, FLOAT, FLOAT))
        case "floordiv":
            return over.floor_divide(_as_value(a), _as_value(b))
        case "mod":
            return over.remainder(_as_value(a), _as_value(b))
    return over.binary(function.title(), INT32, _as_value(a), _as_value(b))

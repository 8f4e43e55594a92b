"""From a sweep to the vector calls of one tile: its inputs, its stages, and its outputs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from typing_extensions import assert_never

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.compiler.addressing import Addressing
from rknn_sobel.ascend.compiler.arithmetic import Arithmetic, check_operand, check_type, no_float64, too_wide
from rknn_sobel.ascend.compiler.gathers import Gathers
from rknn_sobel.ascend.compiler.indices import PITCH, Step, first_of, lanes, last_of
from rknn_sobel.ascend.compiler.layouts import sets_rows
from rknn_sobel.ascend.compiler.program import (
    BITS,
    FLOAT,
    HALF,
    INT16,
    INT32,
    Operand,
    Part,
    Program,
    Scalar,
    Tensor,
    Value,
    Vector,
    range_of,
    suggest_name,
)
from rknn_sobel.ascend.compiler.reductions import Reductions, operation
from rknn_sobel.ascend.compiler.storage import stored_type
from rknn_sobel.ascend.compiler.sweep import Region, Result, Sweep
from rknn_sobel.ascend.compiler.windows import Window, input_windows, output_window
from rknn_sobel.ascend.naming import c_type
from rknn_sobel.graph import (
    Buffer,
    Carry,
    Expr,
    Input,
    Map,
    Origin,
    Reduce,
    Scan,
    Scatter,
    Sort,
    State,
    Table,
)
from rknn_sobel.spec import Dim

MOST_TABLE_ELEMENTS = 2048  # the kernel has them on its stack while it fills the table


class Lowering:
    """``inputs`` and ``outputs`` have each window's tensor. ``keys`` tell when to make the PLACE calls."""

    def __init__(self, sweep: Sweep, chip: Chip) -> None:
        self.sweep, self._chip = sweep, chip
        self.program = Program()
        self.inputs: dict[Window, Tensor] = {}
        self.outputs: dict[Window, Tensor] = {}
        self._addressing = Addressing(sweep, self.program, chip)
        self._gathers = Gathers(sweep, self.program, self._addressing, chip)
        self._reductions = Reductions(sweep, self.program, self._addressing, chip)
        self._values: dict[tuple[Expr, Step], Value] = {}
        self._regions: dict[Region, Value] = {}
        self._tables: dict[Table, Tensor] = {}
        self._windows = {region: window for window in input_windows(sweep) for region in window.regions}
        # In the order of the spec's lines, as far as they do not need each other.
        order: dict[Buffer, int] = {stage: at for at, stage in enumerate(sweep.graph.stages)}
        stages = {r: (r.body.origin.line, order[r.buffer]) for r in sweep.regions if r.body is not None}
        for region in sorted(stages, key=stages.__getitem__):
            self._region(region)
        used = self.program.prune([self._result(result) for result in sweep.results])
        self.inputs = {window: tensor for window, tensor in self.inputs.items() if tensor in used}
        keys = (key for tensor in self.program.kept for key in self._addressing.keys.get(tensor, ()))
        self.keys = [key for key in dict.fromkeys(keys) if not key.dim.names <= set(sweep.graph.sizes)]

    @property
    def reads(self) -> list[str]:
        """The names of the arrays that it reads in global memory."""
        return [
            *(window.name for window in self.inputs),
            *(cache.array.name for cache in self.program.caches),
        ]

    def _over(self, count: Dim) -> Arithmetic:
        return Arithmetic(self.program, self._chip, count)

    def _evaluate(self, body: Expr, halo: Step) -> Value:
        for expr in self.sweep.exprs([body], halo):
            if (expr, halo) not in self._values:
                self._note(expr.origin)
                self._values[expr, halo] = self._compute(expr, halo)
                if expr.op != "load":
                    suggest_name(self._values[expr, halo], expr.name)
        return self._values[body, halo]

    def _compute(self, expr: Expr, halo: Step) -> Value:
        over = self._over(lanes(halo.rows))
        if reframed := self.sweep.reframed.get((expr, halo)):
            inner = self._movable(self._evaluate(reframed.body, halo))
            self.program.note = "Pad that."
            return inner if isinstance(inner, Scalar) else self._addressing.from_frames(inner, reframed, halo)
        if expr in self.sweep.gathers:
            return self._gather(expr)
        if expr.args:
            return over.compute(expr, lambda arg: self._values[arg, halo])
        if expr.op == "load":
            _check_readable(expr.value, expr.origin)
        check_type(expr)
        if expr.op in ("const", "param"):
            return Scalar(expr.value.item() if expr.op == "const" else expr, expr.range)
        if expr.op != "load":
            return self._coordinate(expr, halo)
        region, place = self.sweep.sources[expr]
        whole = self._region(region)
        if isinstance(whole, Scalar):
            return whole
        offset = whole.offset + PITCH * place.rows
        slide = whole.slide + place.columns * self.sweep.layout.channels
        return replace(whole, count=over.count, offset=offset, slide=slide)

    def _coordinate(self, expr: Expr, halo: Step) -> Value:
        """The value of an "index" or a "holds"."""
        if expr.op == "index":
            return self._addressing.values(expr.value, halo).within(expr.range)
        if expr.axes.isdisjoint(self.sweep.tile_axes):
            return Scalar(Dim.apply("clamp", expr.value + 1, 2), expr.range)
        return self._addressing.holds(expr.value, halo).within(expr.range)

    def _gather(self, load: Expr) -> Vector:
        array, indices = load.value, {arg: self._values[arg, Step()] for arg in load.args}
        _check_readable(array, load.origin)
        check_type(load)
        if isinstance(array, Table):
            return self._gathers.from_table(self._table(array, load.origin), load, indices)
        return self._as_read(self._gathers.from_memory(load, indices), array)

    def _region(self, region: Region) -> Value:
        if region not in self._regions:
            if region.body is None:
                self._regions[region] = self._read(region)
            else:
                value = self._evaluate(region.body, region.halo)
                if isinstance(region.buffer, Reduce):
                    self._note(region.buffer.origin)
                    value = self._reductions.along_rows(region.buffer, value)
                self._regions[region] = self._movable(value)
                suggest_name(self._regions[region], region.buffer.name)
        return self._regions[region]

    def _note(self, origin: Origin) -> None:
        if origin.text:
            self.program.note = f"{origin}: {origin.text}"

    def _movable(self, value: Value) -> Value:
        """Gather takes nothing narrower than 16 bits."""
        if isinstance(value, Vector) and BITS[value.type] < 16:
            return self._over(value.count).vector(value, HALF)
        return value

    def _read(self, region: Region) -> Vector:
        buffer = region.buffer
        channel = region.index[-1].constant if region.index else None
        self.program.note = f"Read {buffer.name}{'' if channel is None else f'[..., {channel}]'}."
        if isinstance(buffer, Table):
            return self._addressing.from_table(self._table(buffer, region.origin), region)
        window = self._windows[region]
        if window not in self.inputs:
            self.inputs[window] = Tensor(stored_type(buffer.dtype), window.size, buffer.name, is_fixed=True)
        source = self._as_read(Vector(self.inputs[window], window.size, buffer.range), buffer)
        return self._addressing.from_window(source, window, region)

    def _as_read(self, stored: Vector, array: Buffer) -> Vector:
        over = self._over(stored.count)
        if array.dtype == np.uint16:
            stored = over.binary("AndBits", INT32, stored.within(range_of(INT16)), 0xFFFF)
        elif BITS[stored.type] == 8:
            stored = over.vector(stored, HALF)
        return stored.within(array.range)

    def _table(self, table: Table, origin: Origin) -> Vector:
        if table.values.size > MOST_TABLE_ELEMENTS:
            what = f"a constant array of more than {MOST_TABLE_ELEMENTS} elements"
            raise origin.refusal(what, "ascend", "Make it an input")
        if table not in self._tables:
            wide = FLOAT if table.dtype.kind == "f" else INT32
            type = next((type for type in (HALF, INT16) if np.can_cast(table.dtype, type)), wide)
            self._tables[table] = self.program.table(table.name, type, table.values)
        return Vector(self._tables[table], self._tables[table].count, table.range)

    def _result(self, result: Result) -> Tensor:
        """The tensor in which it ends."""
        stage, values = result.output, (self._evaluate(body, Step()) for body in result.bodies)
        match stage:
            case Map() | State() | Carry():
                return self._write(result, values, lanes())
            case Scan():
                return self._write(result, (self._reductions.scan(stage, value) for value in values), lanes())
            case Reduce():
                totals = [self._reductions.accumulate(stage, value) for value in values]
                with self.program.within(Part.FINISH):
                    self._note(stage.origin)
                    ends = [self._reductions.finish(stage, total) for total in totals]
                    assert isinstance(ends[0], Vector)
                    return self._write(result, ends, ends[0].count)
            case Scatter():
                return (
                    self._write(result, values, lanes()) if sets_rows(stage) else self._update(stage, *values)
                )
            case Sort():
                raise AssertionError("counting.py leaves no sort")
        assert_never(stage)

    def _update(self, stage: Scatter, place: Value, value: Value) -> Tensor:
        """Each lane in turn, on the scalar unit."""
        over, column = self._over(lanes()), self.sweep.column
        if stage.op in ("min", "max"):
            check_operand(stage.value, stage.origin)
            check_operand(stage.body, stage.origin)
        if stage.dtype == np.float64 and not stage.range.fits(FLOAT):
            raise no_float64(stage.origin)
        band = self._gathers.band(stage)
        operands = over.vector(place, INT32), over.vector(self._as_stored(value, stage, lanes()), band.type)
        self._note(stage.origin)
        helper = f"ScatterInOrder<{c_type(stage.dtype if stage.dtype == np.uint16 else band.type)}>"
        count = last_of(column) - first_of(column) + 1
        self.program.call(helper, band.type, count, stage, *operands, operation(stage), result=band)
        return band

    def _write(self, result: Result, values: Iterable[Value], count: Dim) -> Tensor:
        stage, over, type = result.output, self._over(count), stored_type(result.output.dtype)
        is_output = any(stage.name == output.name for output in self.sweep.graph.outputs)
        origin = stage.body.origin if isinstance(stage, Map) else stage.origin
        if stage.dtype == np.float64 and is_output:
            raise origin.refusal("a float64 output", "ascend", "End with .astype(np.float32)")
        words = 2 if stage.dtype == np.int64 and is_output else 1
        if words == 2 and not stage.range.fits(INT32):
            raise too_wide(origin, stage.dtype)
        planes = (
            over.shift_right(INT32, value, 31) if word else self._as_stored(value, stage, count)
            for value in values
            for word in range(words)
        )
        window, cell = output_window(self.sweep, result, words), len(result.bodies) * words
        if cell == 1:
            vector = over.vector(next(planes), type)
        else:
            stacked = Tensor(HALF if BITS[type] == 8 else type, count * cell, "planes")
            for at, plane in enumerate(planes):
                self.program.store(over.vector(plane, stacked.type), Operand(stacked, count * at))
            self.program.note = f"Interleave the planes of {window.name}."
            offsets = self.program.interleaving(stacked.type, cell, count)
            interleaved = self.program.gather(Vector(stacked, stacked.count, range_of(type)), offsets)
            vector = self._over(stacked.count).vector(interleaved, type)
        self.outputs[window] = Tensor(type, count * cell, window.name, is_fixed=True)
        self.program.store(vector, Operand(self.outputs[window]))
        return self.outputs[window]

    def _as_stored(self, value: Value, array: Buffer, count: Dim) -> Value:
        return self._over(count).wrapped(value, np.dtype(INT16)) if array.dtype == np.uint16 else value


def _check_readable(array: Buffer, origin: Origin) -> None:
    if isinstance(array, Input) and array.dtype.itemsize > 4:
        raise origin.refusal(f"the {array.dtype} input {array.name}", "ascend", "Give it 32 bits")

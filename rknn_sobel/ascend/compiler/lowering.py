"""From a sweep to the vector calls of one tile: its inputs, its stages, and its outputs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.compiler.addressing import Addressing
from rknn_sobel.ascend.compiler.arithmetic import Arithmetic, check_type, too_wide
from rknn_sobel.ascend.compiler.indices import PITCH, Step, lanes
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
    suggest_name,
)
from rknn_sobel.ascend.compiler.sweep import Region, Result, Sweep
from rknn_sobel.ascend.compiler.windows import Window, input_windows, output_window
from rknn_sobel.graph import Buffer, Expr, Table
from rknn_sobel.spec import Dim

_STORED_AS = {"bool": "uint8", "uint16": INT16, "int64": INT32}
_MOST_TABLE_ELEMENTS = 2048  # the kernel has them on its stack while it fills the table


def stored_type(dtype: np.dtype) -> str:
    """The type that a kernel gives an input or an output."""
    return _STORED_AS.get(dtype.name, dtype.name)


class Lowering:
    """``inputs`` and ``outputs`` have the tensor of each window."""

    def __init__(self, sweep: Sweep, chip: Chip) -> None:
        self.sweep, self._chip = sweep, chip
        self.program = Program()
        self.inputs: dict[Window, Tensor] = {}
        self.outputs: dict[Window, Tensor] = {}
        self._addressing = Addressing(sweep, self.program, chip)
        self._values: dict[tuple[Expr, Step], Value] = {}
        self._regions: dict[Region, Value] = {}
        self._tables: dict[Table, Tensor] = {}
        self._windows = {region: window for window in input_windows(sweep) for region in window.regions}
        # In the order of the spec's lines, as far as they do not need each other.
        order: dict[Buffer, int] = {stage: at for at, stage in enumerate(sweep.graph.stages)}
        stages = {r: (r.body.origin.line, order[r.buffer]) for r in sweep.regions if r.body is not None}
        for region in sorted(stages, key=stages.__getitem__):
            self._region(region)
        for result in sweep.results:
            self._write(result)
        used = self.program.prune(self.outputs.values())
        self.inputs = {window: tensor for window, tensor in self.inputs.items() if tensor in used}

    def _over(self, count: Dim) -> Arithmetic:
        return Arithmetic(self.program, self._chip, count)

    def _evaluate(self, body: Expr, halo: Step) -> Value:
        for expr in self.sweep.exprs([body], halo):
            if (expr, halo) not in self._values:
                if expr.origin.text:
                    self.program.note = f"{expr.origin}: {expr.origin.text}"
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
        if expr.args:
            return over.compute(expr, lambda arg: self._values[arg, halo])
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
        return replace(whole, count=over.count, offset=offset, slide=whole.slide + place.columns)

    def _coordinate(self, expr: Expr, halo: Step) -> Value:
        """The value of an "index" or a "holds"."""
        axis = self.sweep.axis_of(expr.value, expr.origin)
        if axis is None:
            return Scalar(
                expr.value if expr.op == "index" else Dim.apply("clamp", expr.value + 1, 2), expr.range
            )
        line = self._addressing.along(axis, halo, expr.value)
        if expr.op == "index":
            return self._addressing.spread_out(line, axis, halo).within(expr.range)
        margins = self._addressing.spread_out(self._over(line.count).vector(line, FLOAT), axis, halo)
        return self._over(margins.count).compare("GE", FLOAT, margins, Scalar.of(0)).within(expr.range)

    def _region(self, region: Region) -> Value:
        if region not in self._regions:
            if region.body is None:
                self._regions[region] = self._read(region)
            else:
                self._regions[region] = self._movable(self._evaluate(region.body, region.halo))
                suggest_name(self._regions[region], region.buffer.name)
        return self._regions[region]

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
            return self._addressing.from_table(self._table(buffer, region), region)
        if buffer.dtype.itemsize > 4:
            raise region.origin.refusal(
                f"the {buffer.dtype} input {buffer.name}", "ascend", "Give it 32 bits"
            )
        window = self._windows[region]
        if window not in self.inputs:
            self.inputs[window] = Tensor(stored_type(buffer.dtype), window.size, buffer.name, is_fixed=True)
        over, source = self._over(window.size), Vector(self.inputs[window], window.size, buffer.range)
        if buffer.dtype == np.uint16:
            source = over.binary("AndBits", INT32, source.within(range_of(INT16)), 0xFFFF)
        elif BITS[source.type] == 8:
            source = over.vector(source, HALF)
        return self._addressing.from_window(source.within(buffer.range), window, region)

    def _table(self, table: Table, region: Region) -> Vector:
        if table.values.size > _MOST_TABLE_ELEMENTS:
            what = f"a constant array of more than {_MOST_TABLE_ELEMENTS} elements"
            raise region.origin.refusal(what, "ascend", "Make it an input")
        if table not in self._tables:
            wide = FLOAT if table.dtype.kind == "f" else INT32
            type = next((type for type in (HALF, INT16) if np.can_cast(table.dtype, type)), wide)
            self._tables[table] = self.program.table(table.name, type, table.values)
        return Vector(self._tables[table], self._tables[table].count, table.range)

    def _write(self, result: Result) -> None:
        window, over = output_window(self.sweep, result), self._over(lanes())
        type, count = stored_type(window.dtype), lanes() * window.cell
        planes = (plane for body in result.bodies for plane in self._words(body))
        if window.cell == 1:
            vector = over.vector(next(planes), type)
        else:
            stacked = Tensor(HALF if BITS[type] == 8 else type, count, "planes")
            for at, plane in enumerate(planes):
                self.program.store(over.vector(plane, stacked.type), Operand(stacked, lanes() * at))
            self.program.note = f"Interleave the planes of {window.name}."
            offsets = self.program.interleaving(stacked.type, window.cell, lanes())
            interleaved = self.program.gather(Vector(stacked, count, range_of(type)), offsets)
            vector = self._over(count).vector(interleaved, type)
        self.outputs[window] = Tensor(type, count, window.name, is_fixed=True)
        self.program.store(vector, Operand(self.outputs[window]))

    def _words(self, body: Expr) -> list[Value]:
        """An output's element, as one or two of its ``stored_type``."""
        value, over = self._evaluate(body, Step()), self._over(lanes())
        if body.dtype == np.int64:
            if not body.range.fits(INT32):
                raise too_wide(body, body.dtype)
            return [value, over.shift_right(INT32, value, 31)]
        if body.dtype == np.float64:
            raise body.origin.refusal("a float64 output", "ascend", "End with .astype(np.float32)")
        return [over.wrapped(value, np.dtype(INT16)) if body.dtype == np.uint16 else value]

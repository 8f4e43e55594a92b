"""Reductions and scans: within a tile, and from each tile to the next."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rknn_sobel.ascend.chips import REPEAT_BYTES, Chip
from rknn_sobel.ascend.compiler.addressing import Addressing
from rknn_sobel.ascend.compiler.arithmetic import Arithmetic, check_operand, no_float64
from rknn_sobel.ascend.compiler.indices import ONE, PITCH, ROWS, first_of, lanes, last_of, round_up
from rknn_sobel.ascend.compiler.program import (
    FLOAT,
    HALF,
    INT32,
    Program,
    Scalar,
    Tensor,
    Value,
    Vector,
    range_of,
)
from rknn_sobel.ascend.compiler.sweep import Sweep
from rknn_sobel.graph import Range, Reduce, Scan, Scatter
from rknn_sobel.spec import Dim

REPEAT_FLOATS = REPEAT_BYTES // 4
TRANSPOSED_ROWS = 16  # so that each column of a tile is whole blocks, once it is a row
_FOLD_CALLS, _LINE_SCAN_CALLS = Dim.of(12), Dim.of(26)
_IS_FIRST = "tile.isFirst"


def operation(stage: Reduce | Scan | Scatter) -> str:
    """The kernel's name for it."""
    return {None: "kSet", "or": "kMax", "and": "kMin"}.get(stage.op) or f"k{str(stage.op).title()}"


class Reductions:
    def __init__(self, sweep: Sweep, program: Program, addressing: Addressing, chip: Chip) -> None:
        self._sweep, self._program, self._addressing, self._chip = sweep, program, addressing, chip

    def along_rows(self, stage: Reduce, value: Value) -> Value:
        """Each row's result in each of its lanes, for a tile that spans whole rows."""
        results = self._fold_columns(stage, self._masked(stage, value, [self._sweep.column]), ROWS)
        spread = self._program.gather(results, self._program.ramp(results.type, lanes(), 1, 0))
        return self._finished(stage, spread)

    def accumulate(self, stage: Reduce, value: Value) -> Vector:
        """For each lane, the result of its values in all the tiles so far."""
        spanned = [axis for axis in self._sweep.serial if axis in self._sweep.tile_axes]
        part = self._masked(stage, value, spanned)
        total = self._program.keep(Tensor(part.type, lanes(), "total"))
        return self._program.call(
            "Accumulate", part.type, lanes(), part, operation(stage), _IS_FIRST, result=total
        )

    def finish(self, stage: Reduce, total: Vector) -> Value:
        """The results, in a tile's layout; or side by side, one for each row, if the columns were reduced."""
        rows = ROWS
        if self._sweep.row in self._sweep.serial:
            halves = ((total.type, (ROWS + 1) // 2 * PITCH),)
            args = total, operation(stage), ROWS
            total, rows = self._program.call("FoldRows", total.type, PITCH, *args, scratch=halves), ONE
        if self._sweep.column in self._sweep.serial:
            total = self._fold_columns(stage, total, rows)
        return self._finished(stage, total)

    def scan(self, stage: Scan, value: Value) -> Value:
        sweep, program, type = self._sweep, self._program, _working_type(stage)
        source, (along,) = Arithmetic(program, self._chip, lanes()).vector(value, type), sweep.serial
        length = last_of(along) - first_of(along) + 1

        def running(
            helper: str, a: Vector, width: Dim
        ) -> tuple[str, str, Dim, Vector, Vector, str, Scalar, str]:
            carry = Vector(program.keep(Tensor(type, width, "carry")), width, a.range)
            return helper, type, a.count, a, carry, operation(stage), _identity(stage, type), _IS_FIRST

        if along == sweep.row:
            result = program.call(*running("ScanRows", source, PITCH), length, PITCH, cost=ROWS)
        elif sweep.row is None and (stage.dtype.kind != "f" or stage.op in ("min", "max")):
            ramp, spare = program.ramp(type, lanes(), PITCH, 1), ((type, lanes() * 2), type)
            result = program.call(
                *running("ScanLine", source, PITCH), ramp, scratch=spare, cost=_LINE_SCAN_CALLS
            )
        else:  # floats round at each step, so they are taken in order, with the tile's rows side by side
            height, step = (ROWS, PITCH) if sweep.row else (Dim.of(TRANSPOSED_ROWS), Dim.of(0))
            turned = program.gather(source, program.ramp(type, PITCH * height, 1, step, pitch=height))
            turned = program.call(*running("ScanRows", turned, height), length, height, cost=PITCH)
            result = program.gather(turned, program.ramp(type, lanes(), 1, height))
        return self._finished(stage, result)

    def _masked(self, stage: Reduce, value: Value, axes: list[str]) -> Vector:
        """With the lanes past the end of these axes set to what changes no result."""
        over, type = Arithmetic(self._program, self._chip, lanes()), _working_type(stage)
        if not axes:
            return over.vector(value, type)
        return over.select(type, self._addressing.inside(axes), value, _identity(stage, type))

    def _fold_columns(self, stage: Reduce, a: Vector, rows: Dim) -> Vector:
        type, width, step, op = a.type, PITCH, 1, operation(stage)
        if type == FLOAT and stage.op != "mul":
            # The chip gives each least or greatest value with its index, which the fold steps over.
            width, step = PITCH // REPEAT_FLOATS, 1 + (stage.op != "add")
            a = self._program.call("ReduceRepeats", type, rows * width * step, a, op)
        spare = tuple((kind, rows * ((width + 1) // 2)) for kind in (INT32, type, type, type))
        count = round_up(rows, REPEAT_BYTES // 2)  # so that the results can be compared
        args = a, op, Dim.of(step), width
        return self._program.call(
            "FoldColumns", type, count, *args, scratch=spare, unused=count - rows, cost=_FOLD_CALLS
        )

    def _finished(self, stage: Reduce | Scan, result: Vector) -> Value:
        if (
            stage.dtype.kind != "f"
            and stage.op in ("add", "mul")
            and stage.range == Range.of_dtype(stage.dtype)
        ):
            over = Arithmetic(self._program, self._chip, result.count)
            return over.wrapped(result.within(range_of(INT32)), stage.dtype).within(stage.range)
        if stage.dtype == np.float16:
            result = Arithmetic(self._program, self._chip, result.count).vector(result, HALF)
        return result.within(stage.range)


def _working_type(stage: Reduce | Scan) -> str:
    if stage.dtype == np.float64 and not stage.range.fits(FLOAT):
        raise no_float64(stage.origin)
    if stage.dtype.kind == "f":
        return HALF if stage.dtype == np.float16 and isinstance(stage, Scan) else FLOAT
    if stage.op in ("add", "mul"):
        return INT32
    check_operand(stage.body, stage.origin)
    return FLOAT if stage.body.range.fits(FLOAT) else INT32


def _identity(stage: Reduce | Scan, type: str) -> Scalar:
    limits = range_of(type)
    zero = -0.0 if math.isinf(limits.high) else 0  # x + -0 is x, also for -0
    return replace(
        Scalar.of({"add": zero, "mul": 1, "min": limits.high, "max": limits.low}[stage.op]), type=type
    )

"""The steps that all arithmetic is made of: one call on scalars or vectors, and a change of type.

A value is held in any type that holds it exactly, and is converted only when a call needs another. So uint8
pixels, which the chips can do nothing with but cast to half, stay half for as long as that is enough.
"""

from __future__ import annotations

from dataclasses import replace

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.compiler.program import (
    BITS,
    FLOAT,
    HALF,
    INT16,
    INT32,
    MASK,
    Program,
    Scalar,
    Value,
    Vector,
)
from rknn_sobel.spec import Dim

_WITH_SCALAR = {"Add": "Adds", "Mul": "Muls", "Min": "Mins", "Max": "Maxs"}
_MIRRORED = {"LT": "GT", "LE": "GE", "GT": "LT", "GE": "LE", "EQ": "EQ", "NE": "NE"}
_TYPE_WORDS = {HALF: "Half", FLOAT: "Float", INT16: "Int16", INT32: "Int32"}
_HALF_OVERFLOWS = 65520  # the least magnitude that rounds to infinity


class Vectors:
    """Adds calls of ``count`` lanes to a program."""

    def __init__(self, program: Program, chip: Chip, count: Dim) -> None:
        self.program, self.chip, self.count = program, chip, count

    def call(self, function: str, type: str, *args: Value | str, scratch: tuple[str, ...] = ()) -> Vector:
        return self.program.call(function, type, self.count, *args, scratch=scratch)

    def unary(self, function: str, type: str, a: Value) -> Vector:
        return self.call(function, type, self.vector(a, type))

    def binary(self, function: str, type: str, a: Value, b: Value | float) -> Vector:
        """Add, Sub, Mul, Div, Min, Max, AndBits or OrBits, in its form with a scalar where there is one."""
        b = b if isinstance(b, Vector | Scalar) else Scalar.of(b)
        if function == "Sub" and isinstance(b, Scalar) and b.number is not None:
            function, b = "Add", Scalar.of(-b.number)
        if function in _WITH_SCALAR and isinstance(a, Scalar):
            a, b = b, a
        if function in _WITH_SCALAR and isinstance(b, Scalar):
            return self.with_scalar(_WITH_SCALAR[function], type, a, b)
        return self.call(function, type, self.vector(a, type), self.vector(b, type))

    def with_scalar(self, function: str, type: str, a: Value, b: Scalar) -> Vector:
        return self.call(function, type, self.vector(a, type), replace(b, type=type))

    def compare(self, mode: str, type: str, a: Value, b: Value) -> Vector:
        if isinstance(a, Scalar):
            mode, a, b = _MIRRORED[mode], b, a
        if isinstance(b, Scalar):
            return self.call(
                "CompareScalar", MASK, self.vector(a, type), replace(b, type=type), f"CMPMODE::{mode}"
            )
        return self.call("Compare", MASK, self.vector(a, type), self.vector(b, type), f"CMPMODE::{mode}")

    def select(self, type: str, condition: Value, a: Value, b: Value) -> Vector:
        mask, first = self.vector(condition, MASK), self.vector(a, type)
        if isinstance(b, Scalar) and type in (HALF, FLOAT):
            return self.call(
                "Select", type, mask, first, replace(b, type=type), "SELMODE::VSEL_TENSOR_SCALAR_MODE"
            )
        return self.call("Choose", type, mask, first, self.vector(b, type))

    def cast(self, a: Vector, type: str, mode: str) -> Vector:
        return self.call("Cast", type, a, f"RoundMode::CAST_{mode}")

    def vector(self, value: Value, type: str) -> Vector:
        """``value`` in a tensor of ``type``, rounded to the nearest if that is a float type."""
        if isinstance(value, Scalar):
            value = self.program.fill(replace(value, type=HALF if BITS[type] < 16 else type), self.count)
        if value.type == type:
            return value
        if value.is_whole or BITS[type] < 16:
            return self._convert(value, type).within(value.range)
        # A stencil's taps are parts of one tensor, which is converted once for all of them.
        whole = Vector(value.tensor, value.tensor.count, value.range)
        return replace(value, tensor=Vectors(self.program, self.chip, whole.count).vector(whole, type).tensor)

    def _convert(self, a: Vector, type: str) -> Vector:
        if type == MASK:
            return self.compare("GT", HALF if BITS[a.type] <= 16 else FLOAT, a, Scalar.of(0))
        if a.type == MASK:
            ones = self.select(HALF if BITS[type] <= 16 else FLOAT, a, Scalar.of(1), Scalar.of(0))
            return self.vector(ones.within(a.range), type)
        modes = self.chip.cast_modes(a.type, type)
        if not modes:
            return self.vector(self.vector(a, _stopover(a, type)), type)
        may_overflow = a.range.nan or a.range.magnitude >= _HALF_OVERFLOWS
        if (a.type, type) == (FLOAT, HALF) and may_overflow and self.chip.cast_to_half_saturates:
            result = self.call("ToHalf", HALF, a, scratch=(FLOAT, MASK))
        else:
            result = self.cast(a, type, "RINT" if "RINT" in modes else "NONE")
        if a.tensor.name and type in _TYPE_WORDS:
            result.tensor.name = result.tensor.name or a.tensor.name + _TYPE_WORDS[type]
        return result


def _stopover(a: Vector, type: str) -> str:
    """The type by way of which a conversion goes that no one Cast makes."""
    if 8 in (BITS[a.type], BITS[type]):
        return HALF
    return INT16 if a.type == INT32 and a.range.fits(INT16) else FLOAT

"""float16 on a CPU with no arithmetic for it: float32 values, rounded after each step.

Halide's software conversion turns NaN into infinity, so a CPU without F16C gets ours.
"""

from __future__ import annotations

import math

import halide as hl

from rknn_sobel.cpu.floats import F16, F32, F64, U32, is_nan, number, with_sign_of
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Range

U16 = hl.UInt(16)

_LEAST_STEP, _LEAST_NORMAL, _OVERFLOW = -24, 2.0**-14, 65520.0
_REBIAS = 127 - 15


def has_spare_bit(values: Range) -> bool:
    """Whether each value is within float16's range and needs at most 23 of float32's 24 bits."""
    return values.step >= _LEAST_STEP and values.magnitude <= min(2.0 ** (values.step + 23), _OVERFLOW - 1)


def rounded_product(x: hl.Expr, factor: float) -> hl.Expr:
    """``x * factor``, rounded; the product must have a spare bit. Both constants are exact in float32.

    Adding 8192 times a value pushes all but its top 11 bits out of a float32.
    """
    return x * number(8193 * factor, F32) - x * number(8192 * factor, F32)


def rounded(x: hl.Expr, values: Range, target: Target) -> hl.Expr:
    """The nearest float16, as a float32."""
    if has_spare_bit(values):
        return rounded_product(x, 1)
    underflows, overflows = values.step < _LEAST_STEP, values.magnitude >= _OVERFLOW
    if target.converts_half and (underflows or overflows):
        return hl.cast(F32, _converted(x))
    scaled = x * 8193.0
    near = scaled - (scaled - x)  # Veltkamp's splitting
    if underflows:  # near 0.75, float32 has the spacing of float16's denormals
        near = hl.select(
            hl.abs(x) < number(_LEAST_NORMAL, F32), with_sign_of(x, (hl.abs(x) + 0.75) - 0.75), near
        )
    return hl.select(hl.abs(x) < _OVERFLOW, near, x * number(math.inf, F32)) if overflows else near


def _converted(x: hl.Expr) -> hl.Expr:
    """With no product between, Halide would convert an integer behind ``x`` directly, in software."""
    return hl.cast(F16, hl.cast(F32, x) * 1.0)


def round_to_odd(x: hl.Expr) -> hl.Expr:
    """A float64 as a float32 that rounds to the same float16. The nearest float32 may not."""
    near = hl.cast(F32, x)
    back, bits = hl.cast(F64, near), hl.reinterpret(U32, near)
    toward_zero = bits - hl.cast(U32, hl.abs(back) > hl.abs(x))
    return hl.reinterpret(F32, toward_zero | hl.cast(U32, (back < x) | (back > x)))


def from_bits(bits: hl.Expr, target: Target) -> hl.Expr:
    if target.converts_half:
        return hl.reinterpret(F16, bits)
    size = hl.cast(U32, bits & 0x7FFF)
    wide = (size << 13) + hl.select(size < 0x7C00, hl.u32(_REBIAS << 23), hl.u32(2 * _REBIAS << 23))
    denormal = hl.reinterpret(U32, hl.f32(hl.i32(size)) * number(2.0**_LEAST_STEP, F32))
    return hl.reinterpret(F32, hl.select(size < 0x400, denormal, wide) | (hl.cast(U32, bits >> 15) << 31))


def to_bits(x: hl.Expr, target: Target) -> hl.Expr:
    """Of a value that float16 holds exactly."""
    if target.converts_half:
        return hl.reinterpret(U16, _converted(x))
    size = hl.abs(x)
    denormal = hl.reinterpret(U32, size + 0.5) & 0x3FF
    normal = hl.min((hl.reinterpret(U32, size) >> 13) - (_REBIAS << 10), hl.u32(0x7C00))
    bits = hl.select(is_nan(x), hl.u32(0x7E00), size < number(_LEAST_NORMAL, F32), denormal, normal)
    return hl.cast(U16, bits | (hl.reinterpret(U32, x) >> 31 << 15))

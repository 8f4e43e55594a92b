"""Narrowing int32 lanes to 8 or 16 bits, with saturation."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rknn_sobel.codegen.printer import call
from rknn_sobel.cpu.targets import Target
from rknn_sobel.cpu.values import Value, function, joined, literal
from rknn_sobel.graph import Range

_INT16 = np.dtype("int16")
SECTION = 16  # bytes. x86 packs and shuffles each such part of a register by itself
_INSTRUCTIONS = {"int16": "packssdw", "uint16": "packusdw", "int8": "packsswb", "uint8": "packuswb"}


def packed(x: Value, kind: np.dtype, fits: bool, target: Target, name: Callable[[Value], Value]) -> Value:
    """``fits``: no lane needs saturating."""
    size = min(target.vector_bytes, x.lanes * x.kind.itemsize)
    if not target.is_x86 or size < SECTION:
        # Arm saturates as it halves. The result may stay in 16 bits, which is what mostly reads it.
        half = np.dtype(f"{x.kind.kind}2") if kind.itemsize == 1 else kind
        return x.to(half) if fits else _clipped(_clipped(x, half).to(half), kind)
    x, count = name(x), size // x.kind.itemsize
    orders = [list(range(first, first + count)) for first in range(0, x.lanes, count)]
    registers = [(x.picked(order), order) for order in orders]
    for narrow in dict.fromkeys([_INT16 if kind.itemsize == 1 else kind, kind]):
        pairs = zip(registers[::2], registers[1::2] or registers, strict=True)
        registers = [_pack(a, b, narrow, name) for a, b in pairs]
    order = [lane for _, order in registers for lane in order]
    return name(joined([value for value, _ in registers])).picked(map(order.index, range(x.lanes)))


def _clipped(x: Value, kind: np.dtype) -> Value:
    limits = Range.of_dtype(kind)
    for op, limit in (("max", limits.low), ("min", limits.high)):
        x = function(f"__builtin_elementwise_{op}", x, literal(limit, x.kind).to(x.kind, x.lanes))
    return x


def _pack(
    a: tuple[Value, list[int]], b: tuple[Value, list[int]], kind: np.dtype, name: Callable[[Value], Value]
) -> tuple[Value, list[int]]:
    """Each register comes with the lanes that it holds, in its order."""
    wide, step = a[0], SECTION // a[0].kind.itemsize
    builtin = f"__builtin_ia32_{_INSTRUCTIONS[kind.name]}{8 * wide.lanes * wide.kind.itemsize}"
    order = [lane for at in range(0, wide.lanes, step) for _, own in (a, b) for lane in own[at : at + step]]
    return name(wide.written(call(builtin, wide, b[0])).bits_as(kind)), order

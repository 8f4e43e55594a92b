"""The functions that see a value as its bits. All targets are little-endian."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT32, INT32
from rknn_sobel.graph.tensors import Node, position
from rknn_sobel.graph.tracer import numbers, shapes, ufuncs
from rknn_sobel.graph.tracer.array import MEMBERS, Array, as_node
from rknn_sobel.graph.tracer.functions import flat_unless, numpy
from rknn_sobel.graph.tracer.shapes import elementwise
from rknn_sobel.graph.tracer.state import Refusal, node, require
from rknn_sobel.graph.tracer.ufuncs import apply, cast
from rknn_sobel.spec import Dim

_UINT8 = np.dtype("uint8")


def bits_of(x: Node) -> Node:
    """A float's bits as an int32 or an int64. Those of a float16 are its float32's."""
    x = cast(x, np.promote_types(x.dtype, FLOAT32))
    return elementwise("reinterpret", x, dtype=f"int{8 * x.dtype.itemsize}")


def _reinterpreted(x: Node, dtype: np.dtype) -> Node:
    if dtype == x.dtype:
        return x
    if FLOAT16 in (x.dtype, dtype) or dtype.kind not in "iuf":
        raise Refusal(f"viewing {x.dtype} as {dtype}")
    size, wanted, last = x.dtype.itemsize, dtype.itemsize, len(x.shape) - 1
    x, whole = bits_of(x) if x.dtype.kind == "f" else x, np.dtype(f"int{8 * wanted}")
    if wanted > size:
        count = wanted // size
        require(x.shape[last] % count, "the last axis does not divide into wider elements", equal=True)
        wide = cast(cast(x, f"uint{8 * size}"), np.promote_types(whole, INT32))
        parts = (
            shapes.remap(wide, last, x.shape[last] // count, position(last) * count + k) for k in range(count)
        )
        x = functools.reduce(
            functools.partial(apply, "or"), (apply("shl", y, 8 * size * k) for k, y in enumerate(parts))
        )
    elif wanted < size:
        count = size // wanted
        x = shapes.remap(x, last, x.shape[last] * count, position(last) // count)
        x = apply(
            "shr", x, cast(node("index", INT32, x.shape, value=position(last) % count * 8 * wanted), x.dtype)
        )
    return elementwise("reinterpret", cast(x, whole), dtype=dtype) if dtype.kind == "f" else cast(x, dtype)


def _view(x: Array, dtype: Any = None) -> Array:
    wanted = np.dtype(x.dtype if dtype is None else dtype)
    return x.viewed(lambda y: _reinterpreted(y, wanted), lambda base, y: _reinterpreted(y, base.dtype))


def _signbit(x: ufuncs.Operand) -> Node:
    (x,) = ufuncs.promoted(x)
    return ufuncs.compare("lt", bits_of(x) if x.dtype.kind == "f" else x, 0)


def _copysign(a: ufuncs.Operand, b: ufuncs.Operand) -> Node:
    a, b = ufuncs.floating(a, b)
    size = elementwise("abs", a)
    return ufuncs.where(_signbit(b), elementwise("neg", size), size)


def _bitwise_count(x: ufuncs.Operand) -> Node:
    """Sums of two bits, then of four, then of eight, side by side."""
    (x,) = ufuncs.promoted(x, for_bool=_UINT8)
    size = x.dtype.itemsize
    ones = int.from_bytes(b"\x01" * size, "little")
    n: Any = Array(cast(ufuncs.absolute(x), f"uint{8 * size}"))
    n = n - (n >> 1 & 0x55 * ones)
    n = (n & 0x33 * ones) + (n >> 2 & 0x33 * ones)
    n = n + (n >> 4) & 0x0F * ones
    return as_node(n * ones >> 8 * size - 8, _UINT8)


def _shift_of(bit: Dim | int, bitorder: str) -> Any:
    return {"big": 7 - bit, "little": bit}[bitorder]


@numpy("packbits")
def packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Node:
    x, at = flat_unless(a, axis)
    size, flags = x.shape[at], cast(cast(x, BOOL), _UINT8)
    parts = []
    for bit in range(8):
        place = 8 * position(at) + bit
        part = shapes.remap(flags, at, (size + 7) // 8, Dim.apply("clamp", place, size))
        parts.append(
            Array(shapes.choose([size - 1 - place], part, cast(0, _UINT8))) << _shift_of(bit, bitorder)
        )
    return functools.reduce(operator.or_, parts).node


@numpy("unpackbits")
def unpackbits(a: Any, axis: Any = None, count: Any = None, bitorder: str = "big") -> Node:
    x, at = flat_unless(a, axis)
    if x.dtype != _UINT8:
        raise TypeError("np.unpackbits takes uint8")
    whole = 8 * x.shape[at]
    length = whole if count is None else numbers.as_dim(count)
    length = whole + length if (length.constant or 0) < 0 else length
    place = position(at) // 8
    x = shapes.remap(x, at, length, place if count is None else Dim.apply("clamp", place, x.shape[at]))
    shift = node("index", INT32, x.shape, value=_shift_of(position(at) % 8, bitorder))
    return shapes.choose(
        [whole - 1 - position(at)], apply("and", apply("shr", x, cast(shift, _UINT8)), 1), cast(0, _UINT8)
    )


ufuncs.UFUNCS.update(signbit=_signbit, copysign=_copysign, bitwise_count=_bitwise_count)
MEMBERS["view"] = lambda x: functools.partial(_view, x)

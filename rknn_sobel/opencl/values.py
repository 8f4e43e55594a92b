"""Typed pieces of OpenCL C.

Whatever is narrower than 32 bits is computed in 32: float16 in a float, and bool in an int that is what a
comparison gives, 1 in a scalar and -1 in a vector.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rknn_sobel.codegen.printer import Text, call
from rknn_sobel.graph import Range
from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT32, INT32

_C_TYPES = {
    "bool": "uchar", "uint8": "uchar", "int8": "char", "uint16": "ushort", "int16": "short",
    "uint32": "uint", "int32": "int", "uint64": "ulong", "int64": "long",
    "float16": "ushort", "float32": "float", "float64": "double",
}  # fmt: skip
_SUFFIXES = {"uint": "u", "ulong": "UL", "long": "L", "float": "f"}


def computed_as(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if dtype == FLOAT16 else INT32 if dtype.itemsize < 4 else dtype


def stored_type(dtype: np.dtype, lanes: int = 1) -> str:
    return _C_TYPES[dtype.name] + width(lanes)


def c_type(dtype: np.dtype, lanes: int = 1) -> str:
    return stored_type(computed_as(dtype), lanes)


def width(lanes: int) -> str:
    """The end of a vector type's name."""
    return str(lanes) if lanes > 1 else ""


def swizzle(vectors: Sequence[str], picks: Sequence[int], element: str) -> Text:
    """A vector of the lanes ``picks``, counted through ``vectors``, which are all of that same width."""
    lanes, parts, at = len(picks), [], 0
    while at < lanes:
        vector = picks[at] // lanes
        run = next((n for n, pick in enumerate(picks[at:]) if pick // lanes != vector), lanes - at)
        run = next(size for size in (16, 8, 4, 3, 2, 1) if size <= run)
        taken = [pick % lanes for pick in picks[at : at + run]]
        digits = "".join(f"{lane:x}" for lane in taken)
        parts.append(vectors[vector] if taken == list(range(lanes)) else f"{vectors[vector]}.s{digits}")
        at += run
    return Text(parts[0]) if len(parts) == 1 else call(f"({element}{lanes})", *parts)


@dataclass(frozen=True)
class Value:
    """``lanes`` is 1 for a value that is the same in all.

    ``regrouped`` is set on a float whose making the compiler can see, and so may regroup with what is made of
    it. It bounds every partial result of any such regrouping.
    """

    code: Text
    dtype: np.dtype
    lanes: int
    range: Range
    regrouped: Range | None = None

    @property
    def c_type(self) -> str:
        return c_type(self.dtype, self.lanes)

    @property
    def constant(self) -> float | None:
        return self.range.low if self.range.low == self.range.high and not self.range.nan else None

    def written(self, code: Text | str) -> Value:
        return replace(self, code=Text(code) if isinstance(code, str) else code)

    def spread(self, lanes: int) -> Value:
        """This, as a vector if ``lanes`` is more than 1."""
        if self.lanes == lanes:
            return self
        scalar = f"-{self.code.within()}" if self.dtype == BOOL else self.code
        return replace(self, code=call(f"({c_type(self.dtype, lanes)})", scalar), lanes=lanes)


def literal(number: float, dtype: np.dtype) -> Value:
    """A finite number of this dtype."""
    held = computed_as(dtype)
    suffix = _SUFFIXES.get(c_type(held), "")
    if held.kind == "f":
        assert math.isfinite(number)
        code = Text(str(held.type(number)) + suffix)
    elif held.kind == "i" and number == np.iinfo(held).min:
        code = Text(f"{c_type(held).upper()}_MIN")
    else:
        code = Text(f"{int(number)}{suffix}")
    return Value(code, dtype, 1, Range.of_values(dtype.type(number)))

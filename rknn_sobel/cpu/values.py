"""Typed pieces of C, in clang's vector extension. A bool is a mask: a signed integer, 0 or all ones."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rknn_sobel.codegen.printer import Text, call, number


def element_type(dtype: np.dtype) -> str:
    return "u8" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def mask_for(dtype: np.dtype) -> np.dtype:
    """What comparing two of these gives."""
    return np.dtype(f"i{dtype.itemsize}")


@dataclass(frozen=True)
class Value:
    """``kind`` is the machine's type. One lane is a vector too; no lanes is a plain C number."""

    code: Text
    kind: np.dtype
    lanes: int

    def __str__(self) -> str:
        return self.code.text

    @property
    def c_type(self) -> str:
        return f"{element_type(self.kind)}x{self.lanes}"

    @property
    def scalar(self) -> Text:
        """The first lane."""
        return Text(f"{self.code.within()}[0]") if self.lanes else self.code

    def written(self, code: Text | str) -> Value:
        return replace(self, code=Text(code) if isinstance(code, str) else code)

    def to(self, kind: np.dtype, lanes: int | None = None) -> Value:
        """Converted as C does, and spread over the lanes if it has no more than one."""
        result = Value(self.code, kind, self.lanes if lanes is None else lanes)
        if result.lanes != self.lanes or not self.lanes:
            return result.written(
                f"(({result.c_type if result.lanes else element_type(kind)}){self.scalar.within()})"
            )
        return self if kind == self.kind else result.written(call("RS_CONVERT", self, result.c_type))

    def bits_as(self, kind: np.dtype) -> Value:
        result = Value(self.code, kind, self.lanes * self.kind.itemsize // kind.itemsize)
        return result.written(call("RS_BITS", self, result.c_type))

    def picked(self, picks: Iterable[int], other: Value | None = None) -> Value:
        """Some of the lanes of this, followed by ``other``."""
        lanes = list(picks)
        if lanes == list(range(self.lanes)):
            return self
        return Value(call("RS_PICK", self, other or self, *lanes), self.kind, len(lanes))


def literal(value: float, kind: np.dtype) -> Value:
    return Value(Text(f"{value}ULL") if kind.kind == "u" and value >= 2**63 else number(value), kind, 0)


def joined(parts: Sequence[Value]) -> Value:
    """One vector of the lanes of several that are alike."""
    if len(parts) == 1:
        return parts[0]
    half = 1 << (len(parts) - 1).bit_length() - 1
    first, second = joined(parts[:half]), joined(parts[half:])
    padded = second.picked([*range(second.lanes), *[-1] * (first.lanes - second.lanes)])
    return first.picked(range(first.lanes + second.lanes), padded)


def at(pointer: Text, kind: np.dtype, lanes: int) -> Value:
    """The elements in memory, to read or to assign."""
    value = Value(pointer, kind, lanes)
    return value.written(call("RS_AT", value.c_type, pointer))


def function(name: str, *args: Value) -> Value:
    """A call whose result is like its first argument."""
    return args[0].written(call(name, *args))

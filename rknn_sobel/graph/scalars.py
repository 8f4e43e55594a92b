"""Python arithmetic on attributes and sizes. The host does it, in int64 and double, before a kernel runs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.tensors import counters_in
from rknn_sobel.spec import Attrs

# The functions of floats, by their names in ``math`` and in C.
MATH = (
    *("sqrt", "pow", "exp", "expm1", "log", "log2", "log10", "log1p", "erf", "fmod"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
)
_LONGEST_SHIFT = 2**16


def _shift_left(number: int, count: int) -> int:
    if number and count > _LONGEST_SHIFT:
        raise OverflowError("the shift is too long")
    return number << count


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "shl": _shift_left,
    "shr": operator.rshift,
    **{name: getattr(math, name) for name in MATH},
    "trunc": math.trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "rint": round,
    "float": float,
}


@dataclass(frozen=True)
class Scalar:
    """``op`` is in ``OPERATIONS``, or a leaf whose ``value`` is a number ("const"), a ``Dim`` ("size"), or
    an attribute's name and the position in its tuple or None ("attr"). ``kind`` is bool, int or float.

    One that ``varies`` in a loop is for the kernel to compute, and never reaches a graph. It may also have
    the leaf "node", and the operation "where".
    """

    op: str
    kind: type
    args: tuple[Scalar, ...] = ()
    value: Any = None

    def leaves(self) -> Iterator[Scalar]:
        if not self.args:
            yield self
        for arg in self.args:
            yield from arg.leaves()

    @cached_property
    def attrs(self) -> frozenset[str]:
        return frozenset([self.value[0]] if self.op == "attr" else ()).union(
            *(arg.attrs for arg in self.args)
        )

    @cached_property
    def varies(self) -> bool:
        if self.op == "size":
            return bool(counters_in([self.value]))
        return self.op == "node" or any(arg.varies for arg in self.args)

    @cached_property
    def length(self) -> int:
        """How many operations and leaves it has, written out."""
        return 1 + sum(arg.length for arg in self.args)

    def evaluate(self, sizes: Mapping[str, int], attrs: Attrs) -> Any:
        if self.op == "const":
            return self.value
        if self.op == "size":
            return self.value.evaluate(sizes)
        if self.op == "attr":
            name, position = self.value
            value: Any = attrs[name]
            return value if position is None else value[position]
        return OPERATIONS[self.op](*(arg.evaluate(sizes, attrs) for arg in self.args))

    def range_as(self, dtype: np.dtype) -> Range:
        """The values that this can have once it is a ``dtype``; one that does not fit is refused."""
        full = Range.of_dtype(dtype)
        if self.kind is float:
            return full
        low, high = self._interval()
        return Range(max(low, full.low), min(high, full.high)).stored_as(dtype)

    def _interval(self) -> tuple[float, float]:
        if self.op == "const":
            return self.value, self.value
        if self.op == "size":
            return intervals.interval(self.value)
        if self.op in ("min", "max"):
            a, b = (arg._interval() for arg in self.args)
            return OPERATIONS[self.op](a[0], b[0]), OPERATIONS[self.op](a[1], b[1])
        return (0, 1) if self.kind is bool else (-(2**63), 2**63 - 1)

    def __repr__(self) -> str:
        if self.op == "node":
            return f"{self.value.name or 'value'}#{self.value.serial}"
        if self.op == "attr":
            return self.value[0] + ("" if self.value[1] is None else f"[{self.value[1]}]")
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else repr(self.value)


def convert(number: Any, dtype: np.dtype) -> np.generic:
    """A Python number as NumPy 2 takes it into an operation: floats round, and integers must fit."""
    if dtype.kind in "iu" and not Range(number, number).fits(dtype):
        raise OverflowError(f"Python integer {number} out of bounds for {dtype}")
    with np.errstate(over="ignore"):
        return dtype.type(float(number) if dtype.kind == "f" else number)

"""Scalar expressions, and the arrays that they read.

Slices, pads, transposes, stacks and broadcasting are gone by now: they live in the indices of loads.
Equal expressions are one object. An expression's ``op`` is a row of ``operations``, or one of these:

=========  ==================================================================================================
``const``  ``value`` is a NumPy scalar
``param``  ``value`` is a ``Scalar``, computed by the host from attributes and sizes
``index``  int32; ``value`` is a ``Dim`` of axes and sizes
``holds``  bool: whether the ``Dim`` in ``value`` is at least 0
``load``   ``value`` is a ``Buffer``; ``index`` has a ``Dim`` for each axis, or an int32 ``Expr`` (which is in
           ``args`` too). Every load is in bounds, even in the unchosen arm of a ``where``
=========  ==================================================================================================

uint16, uint32, int64 and uint64 appear only where int32 is not provably enough.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph.ranges import Range
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

BOOL, INT32, FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("bool", "int32", "float16", "float32", "float64"))

# An axis of at most this many elements (colour channels) is meant to be unrolled: see Graph.at.
SMALL_AXIS = 4


def is_small(extent: Dim) -> bool:
    return extent.constant is not None and extent.constant <= SMALL_AXIS


@dataclass(frozen=True)
class Origin:
    """A line of a spec."""

    file: str
    line: int
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def refusal(
        self, construct: str, backend: str, fix: str = "Build with --backend numpy"
    ) -> UnsupportedError:
        return UnsupportedError(
            f"{self}: {construct} cannot be compiled for '{backend}'. {fix}, or see docs/specs.md."
        )


@dataclass(frozen=True)
class Check:
    """What tracing assumed of the sizes: that ``dim`` is 0 (``equal``), or else at least 0."""

    dim: Dim
    equal: bool
    origin: Origin = field(compare=False)

    def __str__(self) -> str:
        rest = self.dim - self.dim.offset
        return f"{rest} {'==' if self.equal else '>='} {-self.dim.offset}"


@dataclass(eq=False, repr=False)
class Expr:
    """``range`` holds every value. ``exact`` holds them before wrapping or rounding to ``dtype``."""

    op: str
    dtype: np.dtype
    args: tuple[Expr, ...]
    value: Any
    index: tuple[Dim | Expr, ...]
    range: Range
    exact: Range
    axes: frozenset[str]  # those that the value depends on: none, if it is the same everywhere
    origin: Origin
    name: str | None = None  # the spec's variable; not unique, and not always a C identifier

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype} at {self.origin}>"

    @property
    def dims(self) -> list[Dim]:
        """Its own indices that do not come from data."""
        return [item for item in (self.value, *self.index) if isinstance(item, Dim)]


@dataclass(eq=False, repr=False)
class Buffer:
    """An array in row-major order. Names are ASCII identifiers, unique in a graph."""

    name: str
    dtype: np.dtype
    shape: tuple[Dim, ...]
    range: Range

    def __repr__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}"

    def address(self, index: Sequence[object]) -> Dim:
        """How many elements into the array an index is, leaving out its items that come from data."""
        offset = Dim.of(0)
        for extent, item in zip(self.shape, index, strict=True):
            offset = offset * extent + (item if isinstance(item, Dim) else 0)
        return _undivided(offset)


def _undivided(offset: Dim) -> Dim:
    """Without the divisions that a reshape's indices undo: ``i // W * W + i % W`` is ``i``."""

    def calls(dim: Dim) -> int:
        return sum(isinstance(atom, Call) for atom in dim.atoms())

    def apply(function: str, a: Dim, b: Dim) -> Dim:
        return a - a // b * b if function == "mod" else Dim.apply(function, a, b)

    if not any(isinstance(atom, Call) and atom.function == "mod" for atom in offset.atoms()):
        return offset
    return min(offset, offset.fold(Dim.of, Dim.of, apply), key=calls)


class Input(Buffer):
    """An argument of the op."""


@dataclass(eq=False, repr=False)
class Table(Buffer):
    """A constant array."""

    values: np.ndarray


Item = TypeVar("Item", bound=Any)


def walk(roots: Iterable[Item]) -> list[Item]:
    """Every expression (or tracer's node) under the roots, once, each after its operands."""
    order: dict[Item, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        expr, ready = stack.pop()
        if ready:
            order[expr] = None
        elif expr not in order:
            stack += [(expr, True), *((arg, False) for arg in reversed(expr.args))]
    return list(order)


def loads(*roots: Expr) -> list[Expr]:
    return [expr for expr in walk(roots) if expr.op == "load"]


def calls_in(*roots: Expr) -> list[Call]:
    """The functions in the indices: pads, divisions and so on."""
    atoms = (atom for expr in walk(roots) for dim in expr.dims for atom in dim.atoms())
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, Call)))

"""A tile's vector calls, as data.

A type is a NumPy dtype's name, or ``MASK``: one bit for each lane, as ``Compare`` writes them.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rknn_sobel.ascend.compiler.indices import ONE, PITCH, ZERO, nominal
from rknn_sobel.graph import Buffer, Expr, Range
from rknn_sobel.spec import Dim

MASK, HALF, FLOAT, INT16, INT32, OFFSETS = "mask", "float16", "float32", "int16", "int32", "uint32"
BITS = {MASK: 1, "uint8": 8, "int8": 8, HALF: 16, INT16: 16, FLOAT: 32, INT32: 32, OFFSETS: 32}

# The helpers that go on reading their operands after they have begun to write, and Gather.
_NOT_IN_PLACE = (
    "Gather",
    "ToHalf",
    "ReflectLanes",
    "FloorDivide",
    "ExactFmod",
    "HyperbolicTangent",
    "ShiftBy",
    "GatherGlobal",
    "ReduceRepeats",
    "FoldRows",
    "FoldColumns",
    "ScanRows",
    "ScanLine",
    "CopyBits",
    "RepeatRow",
)


class Part(enum.IntEnum):
    """When a call is made. Only a fixed tensor passes from one part to another."""

    PLACE = 0  # for a tile that meets the pads otherwise than the last one did
    TILE = 1
    FINISH = 2  # after the last tile of a reduction


@dataclass(eq=False)
class Tensor:
    """Part of the Unified Buffer. Unless it ``is_fixed``, it gets a slot, or lies inside its ``home``."""

    type: str
    count: Dim
    name: str | None = None
    is_fixed: bool = False  # in a queue, or kept from one tile to the next
    home: Operand | None = None

    @property
    def root(self) -> Tensor:
        return self.home.tensor.root if self.home else self

    @property
    def bytes(self) -> Dim:
        return (self.count * BITS[self.type] + 7) // 8


@dataclass(frozen=True)
class Operand:
    tensor: Tensor
    offset: Dim = ZERO


@dataclass(frozen=True)
class Vector:
    """``count`` lanes of a tensor, which hold values in ``range`` exactly.

    They start at ``offset + slide``. An operand must be aligned, so using a ``slide`` costs a Gather.
    """

    tensor: Tensor
    count: Dim
    range: Range
    offset: Dim = ZERO
    slide: int = 0

    @property
    def type(self) -> str:
        return self.tensor.type

    @property
    def is_whole(self) -> bool:
        return (self.count, self.offset, self.slide) == (self.tensor.count, ZERO, 0)

    def within(self, known: Range) -> Vector:
        return replace(self, range=known)


@dataclass(frozen=True)
class Scalar:
    """The same value in each lane: a number, a ``Dim`` of sizes and outer axes, or a "param" expression."""

    value: float | Dim | Expr
    range: Range
    type: str = INT32
    # 0.0 and -0.0 are equal, but a call with one is not a call with the other.
    _spelling: str = field(init=False, default="")

    def __post_init__(self) -> None:
        object.__setattr__(self, "_spelling", repr(self.number))

    @staticmethod
    def of(value: float | Dim) -> Scalar:
        if isinstance(value, Dim):
            return Scalar(value, range_of(INT32)) if value.constant is None else Scalar.of(value.constant)
        return Scalar(value, Range.of_values(value))

    @property
    def number(self) -> Any:
        return self.value if isinstance(self.value, int | float) else None

    def within(self, known: Range) -> Scalar:
        return replace(self, range=known)


@dataclass(eq=False)
class Cache:
    """Holds a box of an array in global memory, which is taken as ``lines`` of ``length`` elements.

    They are copied into ``raw``. Gather takes nothing narrower than 16 bits, so bytes go on to ``held``.
    """

    array: Buffer
    lines: Dim
    length: Dim
    raw: Tensor
    held: Tensor


Value = Vector | Scalar
Argument = Operand | Scalar | Dim | Cache | Buffer | str
Scratch = str | tuple[str, Dim]  # a type, and a count if that is not the result's


@dataclass(frozen=True)
class Call:
    """``function(result, *args, count)``. A helper's ``scratch`` tensors are among its ``args``."""

    function: str
    result: Tensor
    args: tuple[Argument, ...]
    count: Dim
    note: str
    part: Part
    scratch: tuple[Tensor, ...] = ()
    cost: Dim = ONE  # about how many vector calls it stands for

    @property
    def operands(self) -> list[Operand]:
        return [arg for arg in self.args if isinstance(arg, Operand)]

    @property
    def may_overwrite(self) -> bool:
        """Whether the result may lie exactly on an operand."""
        return self.function not in _NOT_IN_PLACE


def range_of(type: str) -> Range:
    return Range.of_dtype(np.dtype(bool if type == MASK else type))


def suggest_name(value: Value, name: str | None) -> None:
    """A tensor keeps the first name that it gets."""
    if isinstance(value, Vector) and value.is_whole:
        value.tensor.name = value.tensor.name or name


class Program:
    """The calls of one tile, and the constants that they read. New calls get ``note`` as their comment."""

    def __init__(self) -> None:
        self.note, self.part = "", Part.TILE
        self.kept: list[Tensor] = []
        self.calls: list[Call] = []
        self.tables: dict[Tensor, np.ndarray] = {}
        self.offsets: dict[
            tuple[str, tuple[Dim, ...]], Tensor
        ] = {}  # by the helper and arguments that fill them
        self._made: dict[object, Tensor] = {}
        self._fills: dict[Argument, object] = {}  # so that calls on equal constants count as equal

    def call(
        self,
        function: str,
        type: str,
        count: Dim,
        *args: Value | Argument,
        scratch: tuple[Scratch, ...] = (),
        shared: bool = True,
        unused: Dim | int = 0,
        cost: Dim = ONE,
        result: Tensor | None = None,
    ) -> Vector:
        """The result, which if ``shared`` may be an equal call's. Its last ``unused`` lanes are not set."""
        plain = tuple(self.operand(arg) if isinstance(arg, Vector) else arg for arg in args)
        key = (function, type, count, self.part, result, tuple(self._fills.get(arg, arg) for arg in plain))
        if not shared or key not in self._made:
            sized = ((kind, count) if isinstance(kind, str) else kind for kind in scratch)
            spare = tuple(Tensor(kind, size, "spare") for kind, size in sized)
            self._made[key] = result = result or Tensor(type, count)
            operands = (*plain, *map(Operand, spare))
            self.calls.append(
                Call(function, result, operands, count - unused, self.note, self.part, spare, cost)
            )
        return Vector(self._made[key], count, range_of(type))

    @contextlib.contextmanager
    def within(self, part: Part) -> Iterator[None]:
        before, self.part = self.part, part
        yield
        self.part = before

    def keep(self, tensor: Tensor) -> Tensor:
        """Give it bytes of its own, so that it lasts from one tile to the next."""
        if not tensor.is_fixed:
            tensor.is_fixed = True
            self.kept.append(tensor)
        return tensor

    def fill(self, scalar: Scalar, count: Dim) -> Vector:
        """Each use has its own: a call is cheaper than a tensor that lives long."""
        filled = self.call("Duplicate", scalar.type, count, scalar, shared=False)
        self._fills[Operand(filled.tensor)] = ("Duplicate", scalar)
        return filled.within(scalar.range)

    def operand(self, vector: Vector) -> Operand:
        """The whole tensor slides at once, so that its rows share one Gather."""
        source = vector.tensor
        if vector.slide:
            whole = Vector(source, source.count, vector.range)
            slid = self.gather(
                whole, self.ramp(source.type, source.count, PITCH, 1), Dim.of(vector.slide), vector.slide
            )
            slid.tensor.name = slid.tensor.name or (source.name and f"{source.name}Right{vector.slide}")
            source = slid.tensor
        return Operand(source, vector.offset)

    def gather(self, source: Vector, offsets: Vector, start: Dim = ZERO, unused: int = 0) -> Vector:
        """``start`` counts elements of the source, and ``offsets`` bytes from there."""
        base = start * (BITS[source.type] // 8)
        picked = self.call("Gather", source.type, offsets.count, source, offsets, base, unused=unused)
        return picked.within(source.range)

    def ramp(
        self, type: str, count: Dim, row_step: Dim | int, column_step: Dim | int, pitch: Dim = PITCH
    ) -> Vector:
        """The offsets of a tile whose rows and columns are so many elements of ``type`` apart."""
        steps = (Dim.of(step) * (BITS[type] // 8) for step in (row_step, column_step))
        if self.part == Part.PLACE:  # which is seldom run, and so need not take room for good
            return self.call("FillRamp", OFFSETS, count, pitch, *steps)
        return self._offsets("FillRamp", count, pitch, *steps)

    def interleaving(self, type: str, planes: int, count: Dim) -> Vector:
        """The offsets that take one lane from each of some planes in turn."""
        size = Dim.of(BITS[type] // 8)
        return self._offsets("FillInterleaving", count * planes, Dim.of(planes), count * size, size)

    def _offsets(self, helper: str, count: Dim, *args: Dim) -> Vector:
        name = "ramp" if helper == "FillRamp" else "interleaving"
        table = self.offsets.setdefault((helper, args), Tensor(OFFSETS, count, name, is_fixed=True))
        table.count = max(table.count, count, key=nominal)
        return Vector(table, count, range_of(OFFSETS))

    def table(self, name: str, type: str, values: np.ndarray) -> Tensor:
        tensor = Tensor(type, Dim.of(values.size), name, is_fixed=True)
        self.tables[tensor] = values.ravel()
        return tensor

    def store(self, vector: Vector, home: Operand) -> None:
        """Have ``vector`` computed in ``home``, or copy it there."""
        if not vector.is_whole or vector.tensor.is_fixed or vector.tensor.home:
            type, count = vector.type, vector.count
            if BITS[type] == 8:
                wide = self.call("Cast", HALF, count, vector, "RoundMode::CAST_NONE")
                vector = self.call("Cast", type, count, wide, "RoundMode::CAST_RINT", shared=False)
            else:
                vector = self.call(
                    "Muls", type, count, vector, replace(Scalar.of(1), type=type), shared=False
                )
        vector.tensor.home = home

    @property
    def caches(self) -> list[Cache]:
        return list(dict.fromkeys(arg for call in self.calls for arg in call.args if isinstance(arg, Cache)))

    def prune(self, outputs: Iterable[Tensor]) -> set[Tensor]:
        """Drop what no output needs, and tell which tensors are left."""
        needed, kept = set(outputs), []
        for call in sorted(self.calls, key=lambda call: call.part)[::-1]:
            if call.result in needed or call.result.root in needed:
                kept.append(call)
                needed |= {operand.tensor for operand in call.operands}
                needed |= {t for arg in call.args if isinstance(arg, Cache) for t in (arg.raw, arg.held)}
        self.calls, self.kept = kept[::-1], [tensor for tensor in self.kept if tensor in needed]
        self.tables = {tensor: values for tensor, values in self.tables.items() if tensor in needed}
        self.offsets = {key: tensor for key, tensor in self.offsets.items() if tensor in needed}
        return needed

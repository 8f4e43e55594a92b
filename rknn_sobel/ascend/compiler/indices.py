"""The sizes of a tile, and what an index does across one.

A tile's values are ``ROWS`` rows of ``PITCH`` lanes. Both stay symbols until the plan has chosen them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rknn_sobel.graph import Origin
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

PITCH_UNIT = 32  # so that each row starts on a 32-byte boundary, whatever its type
ZERO, ONE = Dim.of(0), Dim.of(1)
ROWS, PITCH = Dim.of("#rows"), Dim.of("#units") * PITCH_UNIT


class Step(NamedTuple):
    """A distance in a tile."""

    rows: int = 0
    columns: int = 0


class Untileable(Exception):
    """Neighbours in a tile are not near each other in what they read."""

    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.origin = origin


def tile_sizes(rows: int, pitch: int) -> dict[str, int]:
    """The values of the symbols in ``ROWS`` and ``PITCH``."""
    return {"#rows": rows, "#units": pitch // PITCH_UNIT}


def nominal(size: Dim) -> int:
    """A size in a typical tile, by which sizes are compared before the tile is chosen."""
    return size.evaluate(tile_sizes(32, 128))


def lanes(halo_rows: int = 0) -> Dim:
    return (ROWS + halo_rows) * PITCH


def first_of(span: str) -> Dim:
    """Where a tile starts on one of its axes, or a window on one of its levels. The kernel works it out."""
    return Dim.of(f"#first{span}")


def last_of(span: str) -> Dim:
    return Dim.of(f"#last{span}")


def round_up(size: Dim, multiple: int) -> Dim:
    return (size + multiple - 1) // multiple * multiple


def shift_of(index: Iterable[Dim], axis: str) -> int:
    """How many steps along ``axis`` the index's constant amounts to: 2 for ``clamp(3*i + 7, W)``."""
    for dim in index:
        for monomial, coefficient in dim.terms:
            if monomial == (axis,):
                return dim.offset // coefficient
        for atom in dim.atoms():
            if isinstance(atom, Call) and axis in atom.a.names:
                return shift_of([atom.a], axis)
    return 0


def spread(dim: Dim, reach: Mapping[str, Dim]) -> Dim | None:
    """The most that ``dim`` can change while each axis moves by its ``reach``; None if there is no limit."""
    total = ZERO
    for monomial, coefficient in dim.terms:
        moving = [atom for atom in monomial if not Dim.of(atom).names.isdisjoint(reach)]
        if not moving:
            continue
        part = _spread_of_atom(moving[0], reach) if len(monomial) == 1 else None
        if part is None:
            return None
        total += part * abs(coefficient)
    return total


def _spread_of_atom(atom: str | Call, reach: Mapping[str, Dim]) -> Dim | None:
    if isinstance(atom, str):
        return reach[atom]
    a, b = spread(atom.a, reach), spread(atom.b, reach)
    if a is None or b is None or (b != ZERO and atom.function not in ("min", "max")):
        return None
    if atom.function == "mod":
        return None if atom.b.constant is None else atom.b - 1
    if atom.function == "floordiv" and atom.b.constant is not None:
        return (a + atom.b - 1) // atom.b
    return a + b

"""The sizes of a tile, and places in it.

A tile's values are ``ROWS`` rows of ``PITCH`` lanes. Both stay symbols until the plan has chosen them.
"""

from __future__ import annotations

from typing import NamedTuple

from rknn_sobel.spec import Dim

PITCH_UNIT = 32  # so that each row starts on a 32-byte boundary, whatever its type
ZERO, ONE = Dim.of(0), Dim.of(1)
ROWS, PITCH = Dim.of("#rows"), Dim.of("#units") * PITCH_UNIT


class Step(NamedTuple):
    """A distance in a tile."""

    rows: int = 0
    columns: int = 0


class Untileable(Exception):
    """Neighbours in a tile are not near each other in this ``array``; or, with none, the layout is no use."""

    def __init__(self, array: str | None = None) -> None:
        super().__init__(array)
        self.array = array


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

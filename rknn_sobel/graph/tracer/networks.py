"""Sorting networks. A comparator whose result nothing reads is never lowered, so they select too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")

# Floyd's: the rows of a 3x3 square, its columns, then its diagonals. Its median takes 30 minima and maxima.
_NINE = (
    *((row + a, row + b) for row in (0, 3, 6) for a, b in ((0, 1), (1, 2), (0, 1))),
    *((0, 3), (3, 6), (0, 3), (1, 4), (4, 7), (1, 4), (5, 8), (2, 5), (5, 8)),
    *((1, 3), (5, 7), (2, 6), (4, 6), (2, 4), (2, 3), (5, 6)),
)


def comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2M)."""
    if count == 9:
        yield from _NINE
        return
    part = top = (1 << (count - 1).bit_length()) // 2
    while part:
        limit, side, gap = top, 0, part
        while gap:
            yield from ((at, at + gap) for at in range(count - gap) if at & part == side)
            limit, side, gap = limit // 2, part, limit - part
        part //= 2


def run(items: Sequence[Item], exchange: Callable[[Item, Item], tuple[Item, Item]]) -> list[Item]:
    """The items in ascending order. ``exchange`` gives the lesser and the greater of two."""
    wires = list(items)
    for a, b in comparators(len(wires)):
        wires[a], wires[b] = exchange(wires[a], wires[b])
    return wires

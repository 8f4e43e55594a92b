"""Finds stencils: loads that differ only by whole steps along some axes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rknn_sobel.graph.ir import Expr
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

Index = tuple[Dim, ...]
Steps = tuple[int, ...]  # along each direction


@dataclass(frozen=True)
class Stencil:
    """Each of the ``taps`` reads ``index`` some steps further on."""

    index: Index
    taps: dict[Expr, Steps]

    @property
    def halo(self) -> Steps:
        return tuple(map(max, zip(*self.taps.values(), strict=True)))


def find_stencils(
    loads: Mapping[Expr, Index], directions: Sequence[Collection[str]], reach: float = math.inf
) -> list[Stencil]:
    """Groups loads of one buffer. The axes of a direction step together. Taps lie within ``reach`` steps."""

    def moved(index: Index, steps: Sequence[int]) -> Index:
        moves = {a: Dim.of(a) + step for axes, step in zip(directions, steps, strict=True) for a in axes}
        return tuple(dim.substitute(moves) for dim in index)

    alike: dict[Index, list[dict[Expr, Steps]]] = defaultdict(list)
    for load, index in loads.items():
        shift = tuple(next((_shift(index, a) for a in axes if a in load.axes), 0) for axes in directions)
        groups = alike[moved(index, [-step for step in shift])]
        near = (group for group in groups if math.dist(shift, next(iter(group.values()))) <= reach)
        if (group := next(near, None)) is None:
            groups.append(group := {})
        group[load] = shift
    found = []
    for index, groups in alike.items():
        for group in groups:
            first = list(map(min, zip(*group.values(), strict=True)))
            taps = {load: tuple(map(int.__sub__, shift, first)) for load, shift in group.items()}
            found.append(Stencil(moved(index, first), taps))
    return found


def _shift(index: Sequence[Dim], axis: str) -> int:
    """How many steps along ``axis`` the index's constant amounts to: 2 for ``clamp(3*i + 7, W)``."""
    for dim in index:
        if coefficient := dict(dim.terms).get((axis,)):
            return dim.offset // coefficient
        for atom in dim.atoms():
            if isinstance(atom, Call) and axis in atom.a.names:
                return _shift([atom.a], axis)
    return 0

"""Stencils under a pad, as in a blur whose result is padded for the next filter.

Such a stencil reads ``x[clamp(i) + 1]``, which is no shift of ``x[clamp(i)]``. Its taps would each be
computed from scratch, and a chain of filters would grow exponentially. So it is computed in a frame of its
own, whose axis runs over the values of ``clamp(i)``, and one Gather then pads the result.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from rknn_sobel.graph import Buffer, Expr, walk
from rknn_sobel.graph.passes.borders import PADS
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call


@dataclass(frozen=True)
class Frame:
    """``axis`` runs over the values of ``pad``, which follows ``parent`` for a tile and ``halo`` more."""

    axis: str
    parent: str
    pad: Call
    halo: int


@dataclass(frozen=True)
class _Use:
    """How an expression uses an axis: through which pads (None: bare), and in which loads' indices."""

    pads: frozenset[Call | None] = frozenset()
    taps: frozenset[tuple[Buffer, Dim]] = frozenset()

    @property
    def stencil_pad(self) -> Call | None:
        is_stencil = len(self.taps) > len({buffer for buffer, _ in self.taps})
        return next(iter(self.pads)) if is_stencil and len(self.pads) == 1 else None


def padded_stencils(roots: Iterable[Expr], axes: Collection[str]) -> dict[Expr, dict[str, Call]]:
    """Each expression that is a stencil along some of the axes, under one pad: with that pad, by axis."""
    uses: dict[tuple[Expr, str], _Use] = {}
    found: dict[Expr, dict[str, Call]] = {}
    for expr in walk(roots):
        for axis in sorted(expr.axes.intersection(axes)):
            own = [dim for dim in expr.dims if axis in dim.names]
            inner = [uses[arg, axis] for arg in expr.args if axis in arg.axes]
            pads = frozenset(pad for dim in own for pad in _pads(dim, axis))
            taps = frozenset((expr.value, dim) for dim in own if expr.op == "load")
            uses[expr, axis] = _Use(
                pads.union(*(u.pads for u in inner)), taps.union(*(u.taps for u in inner))
            )
            if pad := uses[expr, axis].stencil_pad:
                found.setdefault(expr, {})[axis] = pad
    return found


def _pads(dim: Dim, axis: str) -> Iterator[Call | None]:
    """For each time that the axis occurs, the pad that is applied straight to it."""
    for atom in (atom for monomial, _ in dim.terms for atom in monomial):
        if atom == axis:
            yield None
        elif isinstance(atom, Call) and atom.function in PADS and atom.a.stride(axis) == 1:
            yield atom
        elif isinstance(atom, Call):
            yield from (*_pads(atom.a, axis), *_pads(atom.b, axis))

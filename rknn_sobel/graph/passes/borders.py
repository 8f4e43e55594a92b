"""Cuts an axis into pieces in which pads, joins and assigned slices have no conditions left.

A padded row is an interior, whose loads are dense, between two borders. Pieces are right at every size; which
of them are worth having is judged at a few typical sizes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import BOOL, Expr, calls_in, walk
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

PADS = ("clamp", "reflect")
_TYPICAL_SIZES = (720, 1200, 960, 1440)
_LEAST_COVER = 0.9  # of a piece, by the pieces that it is cut into


@dataclass(frozen=True)
class Piece:
    """From ``start`` up to ``stop``, ``values`` equal the axis's own. It may be empty."""

    start: Dim
    stop: Dim
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class _Case:
    """Within all these limits, a test or a function of an index is ``result``."""

    starts: tuple[Dim, ...]
    stops: tuple[Dim, ...]
    result: Dim | bool


def find_pieces(
    graph: Graph,
    values: Sequence[Expr],
    axis: str,
    shortest: int,
    most: int,
    inner: Set[str] = frozenset(),
    pads: bool = True,
) -> list[Piece]:
    """About ``most`` pieces at most, which do not overlap, and may leave gaps: those under ``shortest`` are.

    With ``pads``, functions of indices are resolved too. No end depends on an axis that is ``inner``.
    """
    return _Cutter(graph, axis, shortest, most, inner, pads).cut(
        Piece(Dim.of(0), graph.builder.extents[axis], tuple(values))
    )


class _Cutter:
    def __init__(
        self, graph: Graph, axis: str, shortest: int, most: int, inner: Set[str], pads: bool
    ) -> None:
        self.inner = inner
        self.graph, self.axis, self.shortest, self.spare, self.pads = graph, axis, shortest, most - 1, pads
        self.samples = [_Typical(graph, sizes) for sizes in (_TYPICAL_SIZES, _TYPICAL_SIZES[::-1])]

    def cut(self, piece: Piece) -> list[Piece]:
        found = {
            key: cases for key, all_cases in self._choices(piece) if (cases := self._kept(piece, all_cases))
        }
        if settled := {key: cases[0] for key, cases in found.items() if len(cases) == 1}:
            return self.cut(self._assuming(piece, settled))
        tests = [key for key in found if isinstance(key, Expr) or not any(isinstance(k, Expr) for k in found)]
        if not tests or len(found[key := tests[len(tests) // 2]]) - 1 > self.spare:
            return [piece]
        self.spare -= len(found[key]) - 1
        return [part for case in found[key] for part in self.cut(self._assuming(piece, {key: case}))]

    def _choices(self, piece: Piece) -> Iterator[tuple[Expr | Call, list[_Case | None]]]:
        for expr in walk(piece.values):
            if expr.op == "holds" and self.axis in expr.axes:
                yield expr, [self._case(True, expr.value), self._case(False, -expr.value - 1)]
        for call in calls_in(*piece.values) if self.pads else ():
            if self.axis in Dim.of(call).names:
                yield call, [self._case(*case) for case in _cases_of(call, self.axis)]

    def _case(self, result: Dim | bool, *conditions: Dim) -> _Case | None:
        limits = [_solved(condition, self.axis) for condition in conditions]
        if any(limit is None or limit[1].names & self.inner for limit in limits):
            return None
        starts, stops = (tuple(x[1] for x in limits if x and x[0] is side) for side in (True, False))
        return _Case(starts, stops, result)

    def _kept(self, piece: Piece, cases: Sequence[_Case | None]) -> list[_Case]:
        """The cases that are long enough, in order; none, if they leave out much."""
        whole = self._spans(piece, _Case((), (), True))
        spans = {case: self._spans(piece, case) for case in cases if case}
        kept = [case for case in spans if max(map(len, spans[case])) >= self.shortest]
        for at, span in enumerate(whole):
            if sum(len(spans[case][at]) for case in kept) < _LEAST_COVER * len(span) - 2 * self.shortest:
                return []
        return sorted(kept, key=lambda case: sum(span.start + span.stop for span in spans[case]))

    def _spans(self, piece: Piece, case: _Case) -> list[range]:
        starts, stops = (piece.start, *case.starts), (piece.stop, *case.stops)
        return [
            range(max(x.evaluate(at) for x in starts), min(x.evaluate(at) for x in stops))
            for at in self.samples
        ]

    def _assuming(self, piece: Piece, cases: Mapping[Expr | Call, _Case]) -> Piece:
        builder = self.graph.builder
        known = {
            key: builder.const(case.result, BOOL) for key, case in cases.items() if isinstance(key, Expr)
        }
        calls = {key: Dim.of(case.result) for key, case in cases.items() if isinstance(key, Call)}
        values = self.graph.rewrite_all(
            piece.values, functools.partial(replace_calls, new=calls.get), known=known
        )
        start = _outermost("max", [piece.start, *(x for case in cases.values() for x in case.starts)])
        stop = _outermost("min", [piece.stop, *(x for case in cases.values() for x in case.stops)])
        return Piece(start, stop, tuple(values))


class _Typical(dict[str, int]):
    """Sizes, and the middle of each axis."""

    def __init__(self, graph: Graph, sizes: Sequence[int]) -> None:
        super().__init__(
            graph.with_computed({name: sizes[at % len(sizes)] for at, name in enumerate(graph.sizes)})
        )
        self._extents = graph.builder.extents

    def __missing__(self, axis: str) -> int:
        return self._extents[axis].evaluate(self) // 2


def _cases_of(call: Call, axis: str) -> list[tuple[Dim, ...]]:
    """Each simpler form of a function, followed by what must be at least 0 for it."""
    a, b = call.a, call.b
    inside = (a, a, b - 1 - a)
    match call.function:
        case "clamp":
            return [(Dim.of(0), -a - 1), inside, (b - 1, a - b)]
        case "reflect":
            return [(-a, -a - 1, a + b - 1), inside, (2 * b - 2 - a, a - b, 2 * b - 2 - a)]
        case "floordiv" | "mod" if a.stride(axis) == 1 and b.constant is None and (a - Dim.of(axis)).names:
            row = a - Dim.of(axis)  # as a reshape leaves it: the quotient mostly stays for the whole row
            within = row % b + Dim.of(axis)
            return [(row // b if call.function == "floordiv" else within, b - 1 - within)]
        case "mod":
            return [(a + b, -a - 1, a + b), inside, (a - b, a - b, 2 * b - 1 - a)]
        case "min" | "max":
            low, high = (a, b) if call.function == "min" else (b, a)
            return [(low, b - a), (high, a - b - 1)]
    return []


def _solved(condition: Dim, axis: str) -> tuple[bool, Dim] | None:
    """Where ``condition`` is at least 0: from a place on (True), or before it."""
    moving = [(monomial, step) for monomial, step in condition.terms if axis in Dim(((monomial, 1),)).names]
    if len(moving) != 1 or len(moving[0][0]) != 1:
        return None
    ((atom,), step), rest = moving[0], condition - Dim(tuple(moving))
    limit = -(rest // step) if step > 0 else rest // -step + 1  # of the atom
    if isinstance(atom, str):
        return step > 0, limit
    if atom.function != "floordiv" or axis in atom.b.names:
        return None
    return _solved(atom.a - limit * atom.b if step > 0 else limit * atom.b - 1 - atom.a, axis)


def _outermost(function: str, ends: Sequence[Dim]) -> Dim:
    """The "min" or the "max". Of ends that differ by a constant, one is enough."""
    parts = [part for end in ends for part in _operands(function, end)]
    ordered = sorted(parts, key=lambda end: end.offset, reverse=function == "min")
    return functools.reduce(
        functools.partial(Dim.apply, function), {x - x.offset: x for x in ordered}.values()
    )


def _operands(function: str, dim: Dim) -> list[Dim]:
    if isinstance(call := dim.atom, Call) and call.function == function:
        return _operands(function, call.a) + _operands(function, call.b)
    return [dim]


def replace_calls(dim: Dim, new: Callable[[Call], Dim | None]) -> Dim:
    """``dim`` with what ``new`` gives, if anything, for each function in it, the innermost first."""
    if not any(isinstance(atom, Call) for atom in dim.atoms()):
        return dim
    return dim.fold(Dim.of, Dim.of, lambda f, a, b: new(Call(f, a, b)) or Dim.apply(f, a, b))


def without_pads(dim: Dim, is_idle: Callable[[Call], object]) -> tuple[Dim, list[Call]]:
    """``dim`` where the chosen functions leave their index as it is, and those functions."""
    dropped: list[Call] = []

    def plain(call: Call) -> Dim | None:
        dropped.extend([call] if is_idle(call) else [])
        return call.a if call in dropped else None

    return replace_calls(dim, plain), dropped

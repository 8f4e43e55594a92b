"""A joined array in pieces, so that each lane computes only the part that it belongs to."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from rknn_sobel.ascend.compiler.layouts import looped_axes
from rknn_sobel.graph import Graph, Map, Stage, walk
from rknn_sobel.spec import Dim

_FEW_OPERATIONS, _MOST_PIECES = 32, 32
_WORTH = 0.5  # of the whole's operations, that the pieces may take


@dataclass(eq=False, repr=False)
class Piece(Map):
    """The elements from ``start`` on of an array of the shape ``whole``."""

    whole: tuple[Dim, ...]
    start: tuple[int, ...]


def pieces_of(graph: Graph, stage: Stage) -> list[Stage]:
    """Cut along an axis of fixed length that lies before a tile's rows; or else the stage itself."""
    exprs, looped = walk([stage.body]), list(looped_axes(stage))
    operations = _operations(stage)
    for axis in looped[:-1] if isinstance(stage, Map) and operations > _FEW_OPERATIONS else ():
        length = stage.domain[axis].constant or 0
        tests = [expr.value for expr in exprs if expr.op == "holds" and expr.value.names == {axis}]
        cuts = {
            -dim.offset if dim.stride(axis) == 1 else dim.offset + 1
            for dim in tests
            if dim.stride(axis) in (1, -1)
        }
        ends = sorted({0, length, *(cut for cut in cuts if 0 < cut < length)})
        if 2 < len(ends) <= _MOST_PIECES + 1:
            spans = list(itertools.starmap(range, itertools.pairwise(ends)))
            pieces = [_piece(graph, stage, axis, span) for span in spans]
            work = sum(len(span) * _operations(piece) for span, piece in zip(spans, pieces, strict=True))
            if work <= _WORTH * length * operations:
                return pieces
    return [stage]


def _operations(stage: Stage) -> int:
    """Its own, and those of the maps that it is likely to compute on the way."""
    count, seen, pending = 0, {stage}, [stage]
    while pending:
        exprs = walk([pending.pop().body])
        count += len(exprs)
        pending += (new := {expr.value for expr in exprs if isinstance(expr.value, Map)} - seen)
        seen |= new
    return count


def _piece(graph: Graph, stage: Stage, axis: str, span: range) -> Stage:
    short = graph.builder.axis(Dim.of(len(span)))
    axes = tuple(short if own == axis else own for own in stage.axes)
    shape = tuple(Dim.of(len(span)) if own == axis else extent for own, extent in stage.domain.items())
    body = graph.rewrite(stage.body, {axis: Dim.of(short) + span.start})
    start = tuple(span.start * (own == axis) for own in stage.axes)
    return Piece(
        stage.name,
        stage.dtype,
        shape,
        stage.range,
        axes,
        body,
        stage.origin,
        stage.shape,
        start,
        loops=stage.loops,
    )

"""Finds the ranks of each sort that are ever loaded, so that a top-k or a median need not sort the rest."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rknn_sobel.graph import intervals
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Expr
from rknn_sobel.graph.stages import Sort
from rknn_sobel.spec import Dim


def narrow_sorts(graph: Graph) -> Graph:
    if not any(isinstance(stage, Sort) for stage in graph.stages):
        return graph
    graph = graph.copy()
    exprs, extents = graph.exprs, graph.builder.extents
    for stage in graph.stages:
        if isinstance(stage, Sort):
            ranks = [load.index[-1] for load in exprs if load.value is stage]
            lows, highs = zip(*(_span(rank, extents) for rank in ranks), strict=True)
            stage.start = _extreme("max", [Dim.of(0), _extreme("min", lows)])
            stage.stop = _extreme("min", [stage.shape[-1], _extreme("max", highs) + 1])
    return graph


def _span(rank: Dim | Expr, extents: intervals.Extents) -> tuple[Dim, Dim]:
    if isinstance(rank, Expr):
        return Dim.of(int(rank.range.low)), Dim.of(min(int(rank.range.high), intervals.LARGEST_SIZE - 1))
    low, high = (intervals.extreme(rank, extents, direction) for direction in (-1, +1))
    if (low.names | high.names).isdisjoint(extents):
        return low, high
    least, most = intervals.interval(rank, extents)
    return Dim.of(max(least, 0)), Dim.of(min(most, intervals.LARGEST_SIZE - 1))


def _extreme(function: str, dims: Sequence[Dim]) -> Dim:
    return functools.reduce(functools.partial(Dim.apply, function), dict.fromkeys(dims))

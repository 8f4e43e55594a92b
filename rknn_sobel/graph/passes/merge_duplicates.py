"""Keeps one of the stages that compute the same, as the means of ``x.mean()`` and ``x.var()`` do."""

from __future__ import annotations

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Buffer
from rknn_sobel.graph.stages import Map, Reduce
from rknn_sobel.spec import Dim


def merge_duplicates(graph: Graph) -> Graph:
    if sum(isinstance(stage, Reduce) for stage in graph.stages) < 2:
        return graph
    graph = graph.copy()
    axes: dict[tuple[int, Dim], Dim] = {}  # the same for every stage, so that equal bodies are one object
    firsts: dict[object, Buffer] = {}
    merged: dict[Buffer, Buffer] = {}
    for stage in graph.all_stages:
        stage.change(lambda root: graph.redirect(root, merged))
        if isinstance(stage, Map | Reduce) and not stage.loops and stage not in graph.outputs:
            places = list(enumerate(stage.domain.values()))
            axes |= {place: Dim.of(graph.builder.axis(place[1])) for place in places if place not in axes}
            body = graph.rewrite(
                stage.body, dict(zip(stage.domain, map(axes.__getitem__, places), strict=True))
            )
            key = body, stage.shape, tuple(places), isinstance(stage, Reduce) and stage.op
            if (first := firsts.setdefault(key, stage)) is not stage:
                merged[stage] = first
    graph.stages[:] = [stage for stage in graph.stages if stage not in merged]
    return graph

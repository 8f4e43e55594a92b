"""Gives an output back the axes that a last reshape merged, so that its indices need no division."""

from __future__ import annotations

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import calls_in
from rknn_sobel.graph.passes.borders import replace_calls
from rknn_sobel.graph.passes.merge_axes import replace_axes
from rknn_sobel.graph.stages import Map
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call


def split_reshapes(graph: Graph) -> Graph:
    graph = graph.copy()
    for stage in (output for output in graph.outputs if isinstance(output, Map)):
        while call := next((call for call in calls_in(stage.body) if _splits(stage, call)), None):
            _split(graph, stage, str(call.a), call.b)
    return graph


def _splits(stage: Map, call: Call) -> bool:
    extent = stage.domain.get(call.a.name or "")
    return (
        call.function == "mod" and extent is not None and extent != call.b and (extent % call.b).constant == 0
    )


def _split(graph: Graph, stage: Map, axis: str, length: Dim) -> None:
    at = stage.axes.index(axis)
    outer, inner = map(graph.builder.axis, (stage.shape[at] // length, length))

    def quotient(call: Call) -> Dim | None:
        if call.a.name != axis or call.function not in ("floordiv", "mod") or (call.b % length).constant != 0:
            return None
        coarse = Dim.apply(call.function, Dim.of(outer), call.b // length)
        return coarse if call.function == "floordiv" else coarse * length + Dim.of(inner)

    whole = {axis: Dim.of(outer) * length + Dim.of(inner)}
    replace_axes(graph, stage, slice(at, at + 1), [outer, inner])
    (stage.body,) = graph.rewrite_all(
        [stage.body], lambda dim: replace_calls(dim, quotient).substitute(whole)
    )

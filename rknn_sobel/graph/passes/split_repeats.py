"""Gives an output that reads ``a[y // 2]`` an axis of 2, so that both rows share the work on ``a``."""

from __future__ import annotations

from collections.abc import Callable

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import SMALL_AXIS, calls_in
from rknn_sobel.graph.passes.merge_axes import replace_axes
from rknn_sobel.graph.stages import Map
from rknn_sobel.spec import Dim


def split_repeats(graph: Graph, is_wanted: Callable[[int], bool] = bool) -> Graph:
    """``is_wanted`` is asked of the number of repeats."""
    graph = graph.copy()
    for stage in (output for output in graph.outputs if isinstance(output, Map)):
        for call in calls_in(stage.body):
            axis, times = (call.a - call.a.offset).name, call.b.constant
            if call.function != "floordiv" or axis not in stage.axes or not times or times > SMALL_AXIS:
                continue
            at = stage.axes.index(axis)
            if (
                (stage.shape[at] % times).constant == 0
                and stage.shape[at].constant != times
                and is_wanted(times)
            ):
                outer, inner = map(graph.builder.axis, (stage.shape[at] // times, Dim.of(times)))
                replace_axes(graph, stage, slice(at, at + 1), [outer, inner])
                stage.body = graph.rewrite(stage.body, {axis: Dim.of(outer) * times + Dim.of(inner)})
    return graph

"""Makes one axis of two that walk memory as one: long rows have few tails, and any shape fills vectors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Expr, walk
from rknn_sobel.graph.stages import Map, Reduce, Scan, Stage
from rknn_sobel.spec import Dim


def can_merge(outer: str, inner: str, extent: Dim, exprs: Iterable[Expr], stores: Iterable[Dim] = ()) -> bool:
    """Whether running ``inner`` on past its ``extent`` does just what a step of ``outer`` would."""
    places = list(stores)
    for expr in exprs:
        places += [expr.value.address(expr.index)] if expr.op == "load" else expr.dims
    merged = {outer: Dim.of(0), inner: Dim.of(outer) * extent + Dim.of(inner)}
    unit = {inner: 0} if extent.constant == 1 else {}
    return all(place.substitute(merged).substitute(unit) == place for place in places)


def merge_axes(graph: Graph) -> Graph:
    """Merges the outputs' axes, and reduced ones. An index into an input may then run past its own axis."""
    graph = graph.copy()

    def merge(stage: Stage, outer: str, inner: str) -> str | None:
        exprs, extents = walk([stage.body]), stage.domain
        stages = (expr for expr in exprs if isinstance(expr.value, Stage))
        if any(dim.names & {outer, inner} for load in stages for dim in load.dims):
            return None
        if extents[outer].constant != 1 and not can_merge(outer, inner, extents[inner], exprs):
            return None
        axis = graph.builder.axis(extents[outer] * extents[inner])
        stage.body = graph.rewrite(stage.body, {outer: 0, inner: Dim.of(axis)})
        return axis

    for stage in graph.outputs:
        for at in reversed(range(len(stage.axes) - 1)):
            pair = stage.axes[at : at + 2]
            is_free = isinstance(stage, Map | Reduce) or (isinstance(stage, Scan) and stage.along not in pair)
            if is_free and (axis := merge(stage, *pair)):
                replace_axes(graph, stage, slice(at, at + 2), [axis])
    for stage in graph.all_stages:
        while isinstance(stage, Reduce) and len(stage.reduced) > 1:
            *rest, outer, inner = stage.reduced
            if not (axis := merge(stage, outer, inner)):
                break
            stage.reduced = {name: graph.builder.extents[name] for name in (*rest, axis)}
    return graph


def replace_axes(graph: Graph, stage: Stage, old: slice, new: Sequence[str]) -> None:
    stage.axes = (*stage.axes[: old.start], *new, *stage.axes[old.stop :])
    stage.shape = tuple(graph.builder.extents[axis] for axis in stage.axes)

"""Computes a stage again where it is read, in place of storing it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Expr
from rknn_sobel.graph.stages import Carry, Map, Scatter, Stage
from rknn_sobel.spec import Dim


def inline(graph: Graph, is_worth: Callable[[Graph, Map], bool]) -> Graph:
    """Without the maps that ``is_worth`` picks. It is asked of the last first, in the graph as it then is."""
    graph = graph.copy()
    for stage in graph.stages[::-1]:
        readers = graph.readers(stage)
        if isinstance(stage, Map) and all(can_inline(stage, r) for r in readers) and is_worth(graph, stage):
            for reader in readers:
                reader.change(functools.partial(inlined, graph, stage=stage))
            graph.stages.remove(stage)
    return graph


def can_inline(stage: Map, reader: Stage) -> bool:
    """In a loop, what overwrites an array must not compute from it meanwhile."""
    return stage.loops == reader.loops and not (reader.loops and isinstance(reader, Carry | Scatter))


def inlined(graph: Graph, root: Expr, stage: Map, keep: Collection[Expr] = ()) -> Expr:
    """``root`` with the stage's body for each load of it but those to ``keep``. None may be a gather."""

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        if expr.value is stage and expr not in keep:
            return graph.at(stage, [item for item in index if isinstance(item, Dim)])
        return graph.builder.load(expr.value, index)

    return graph.rewrite(root, {}, load)

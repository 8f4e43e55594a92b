"""Writes a stage straight to the output that only copies it."""

from __future__ import annotations

from dataclasses import replace

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.stages import Stage


def elide_copies(graph: Graph, *kinds: type[Stage]) -> Graph:
    """A stage of one of these kinds takes that output's place and name, if nothing else reads it."""
    graph = replace(graph, stages=list(graph.stages), outputs=list(graph.outputs))
    for number, output in enumerate(graph.outputs):
        if isinstance(stage := output.copied, kinds) and graph.readers(stage) == [output]:
            graph.stages.remove(stage)
            graph.outputs[number] = replace(stage, name=output.name)
    return graph

"""Replacing stages, so that those after them see the new ranges."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from rknn_sobel.graph import Buffer, Graph, Map, Stage


def rewritten(graph: Graph, expand: Callable[[Stage], list[Stage]]) -> Graph:
    """``expand`` gets a copy of each stage. It gives any new stages, and last the one in its place."""
    stages: list[Stage] = []
    new: dict[Buffer, Stage] = {}
    for old in graph.all_stages:
        (stage := replace(old)).change(lambda root: graph.redirect(root, new))
        graph.builder.origin = stage.origin
        *helpers, new[old] = expand(stage)
        if isinstance(old, Map):
            new[old].range = new[old].body.range
        stages += [*helpers, new[old]] if old in graph.stages else []
    return replace(graph, stages=stages, outputs=[new[output] for output in graph.outputs])

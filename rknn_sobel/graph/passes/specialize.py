"""Makes a graph for some sizes' values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from typing_extensions import assert_never

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Buffer
from rknn_sobel.graph.stages import Carry, Map, Reduce, Scan, Scatter, Sort, Stage, State
from rknn_sobel.spec import Dim


def specialize(graph: Graph, known: Mapping[str, int]) -> Graph:
    """The result takes the same arguments, but has numbers for the ``known`` sizes in its stages."""
    inputs: dict[Buffer, Buffer] = {
        x: replace(x, shape=tuple(extent.substitute(known) for extent in x.shape)) for x in graph.inputs
    }

    def specialized(stage: Stage) -> Stage:
        extents = {axis: extent.substitute(known) for axis, extent in stage.domain.items()}
        new = {axis: graph.builder.axis(extent) for axis, extent in extents.items()}
        values: dict[str, Dim | int] = {**known, **{old: Dim.of(axis) for old, axis in new.items()}}
        axes, shape = tuple(new[axis] for axis in stage.axes), tuple(extents[axis] for axis in stage.axes)
        stage = replace(stage, axes=axes, shape=shape)
        stage.change(lambda root: graph.redirect(graph.rewrite(root, values), inputs))
        match stage:
            case Map() | Sort() | State() | Carry():
                return stage
            case Reduce():
                return replace(stage, reduced={new[axis]: extents[axis] for axis in stage.reduced})
            case Scan():
                return replace(stage, along=new[stage.along])
            case Scatter():
                return replace(stage, over={new[axis]: extents[axis] for axis in stage.over})
        assert_never(stage)

    return graph.copy(specialized) if known else graph

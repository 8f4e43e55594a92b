"""Which stages a CPU keeps, and which it adds. Nothing here changes a result."""

from __future__ import annotations

from collections.abc import Callable

from rknn_sobel.cpu import access
from rknn_sobel.graph import Buffer, Expr, Graph, Input, Map, Stage
from rknn_sobel.graph.ir import calls_in, loads
from rknn_sobel.graph.passes.borders import find_interior
from rknn_sobel.graph.passes.inline import inlined

# What keeping a stage costs beyond its store, in instructions: its own loop, and its room in the cache.
_KEEPING_COST = 5


def is_cheap(graph: Graph, stage: Map) -> bool:
    """Whether the stage costs less to compute again than to store and load."""
    readers = graph.readers(stage)
    if not all(_reads_once(reader, stage) for reader in readers):
        return False
    kept = access.cost(stage.body) + _KEEPING_COST + sum(access.cost(reader.body) for reader in readers)
    return sum(access.cost(inlined(graph, reader.body, stage)) for reader in readers) <= kept


def _reads_once(reader: Stage, stage: Stage) -> bool:
    """Whether each load of ``stage`` moves on with each of the reader's loops, and with plain indices."""
    loops = {*access.large_axes(reader), *reader.domain.keys() - reader.axes}
    mine = [load for load in loads(reader.body) if load.value is stage]
    is_plain = not any(call.a.names & loops for call in calls_in(*mine))
    return is_plain and all(not load.args and loops <= load.axes for load in mine)


def stage_borders(graph: Graph) -> None:
    """An output with borders is made in a row buffer: Halide fuses producers into one loop alone."""
    for stage in graph.outputs:
        large = access.large_axes(stage)
        if isinstance(stage, Map) and large and find_interior(graph, [stage.body], large[-1]):
            stage_apart(graph, stage)


def stage_apart(graph: Graph, stage: Map) -> Map:
    """Move a map's work into a new stage, which the map then copies."""
    work = _new(graph, f"{stage.name}_rows", stage, lambda new: graph.at(stage, new.position), stage)
    stage.body = graph.builder.load(work, stage.position)
    return work


def copy_input(graph: Graph, source: Input, reader: Map) -> None:
    """Let a stage read an input through a copy, whose layout the schedule may choose."""
    copy = _new(
        graph, f"{source.name}_copy", source, lambda new: graph.builder.load(source, new.position), reader
    )
    reader.body = graph.redirect(reader.body, {source: copy})


def _new(graph: Graph, name: str, like: Buffer, body: Callable[[Map], Expr], before: Map) -> Map:
    axes = tuple(map(graph.builder.axis, like.shape))
    stage = Map(name, like.dtype, like.shape, like.range, axes, before.body, before.origin)
    stage.body = body(stage)
    graph.stages.insert(graph.all_stages.index(before), stage)
    return stage

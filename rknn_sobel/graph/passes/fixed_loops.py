"""Finds fixed loops that are better unrolled, for a backend whose loops pass through memory in 32 bits."""

from __future__ import annotations

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import walk
from rknn_sobel.graph.stages import Carry, Map, Stage

_MOST_OPERATIONS = 4000


def is_better_unrolled(graph: Graph) -> bool:
    """If the loops repeat element-wise steps; or have 64-bit values, whose ranges only unrolling shows."""
    counts = {c: graph.builder.extents[c].constant for stage in graph.stages for c in stage.loops}
    inside = [stage for stage in graph.stages if any(counts[counter] for counter in stage.loops)]
    exprs = [(stage, expr) for stage in inside for expr in walk(stage.roots)]
    if any(expr.dtype.itemsize > 4 and not expr.range.fits("int32") for _, expr in exprs):
        return True
    is_plain = all(isinstance(stage, Map | Carry) and len(stage.loops) == 1 for stage in inside)
    is_in_place = all(expr.index == stage.position for stage, expr in exprs if isinstance(expr.value, Stage))
    operations = sum(counts[stage.loops[0]] or 0 for stage, _ in exprs)
    return is_plain and is_in_place and 0 < operations <= _MOST_OPERATIONS

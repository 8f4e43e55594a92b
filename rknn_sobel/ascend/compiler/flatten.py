"""Element-wise outputs as one long row, so that tiles are full whatever the shape is."""

from __future__ import annotations

from collections.abc import Sequence

from rknn_sobel.ascend.compiler.indices import ONE
from rknn_sobel.graph import Expr, Graph, Input, Map, Stage, walk
from rknn_sobel.spec import Dim


def flattened_outputs(graph: Graph) -> list[Stage]:
    """The graph's outputs. One that reads only where it writes gets one axis, and so do its inputs."""
    flat = {x: Input(x.name, x.dtype, (Dim.product(x.shape),), x.range) for x in graph.inputs}

    def flatten(output: Stage) -> Stage:
        length = Dim.product(output.shape)
        axis = graph.builder.axis(length)
        body = graph.rewrite(
            output.body, {}, lambda load, _: graph.builder.load(flat[load.value], [Dim.of(axis)])
        )
        return Map(output.name, output.dtype, (length,), output.range, (axis,), body, output.origin)

    return [flatten(y) if all(_is_in_place(e, y) for e in walk([y.body])) else y for y in graph.outputs]


def _is_in_place(expr: Expr, output: Stage) -> bool:
    if expr.op != "load":
        return expr.op not in ("index", "holds")
    own = _long_axes(tuple(map(Dim.of, output.axes)), output.shape)
    return isinstance(expr.value, Input) and _long_axes(expr.index, expr.value.shape) == own


def _long_axes(index: Sequence[Dim | Expr], shape: Sequence[Dim]) -> list[tuple[Dim | Expr, Dim]]:
    return [(place, extent) for place, extent in zip(index, shape, strict=True) if extent != ONE]

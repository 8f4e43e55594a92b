"""Arrays under other shapes: element-wise stages as one long row, and an input as its reshape has it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from rknn_sobel.ascend.compiler.indices import ONE
from rknn_sobel.graph import Buffer, Carry, Expr, Graph, Input, Map, Stage, State, walk
from rknn_sobel.graph.ir import calls_in
from rknn_sobel.spec import Dim


class Flattener:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._views: dict[Buffer, Buffer] = {}

    def flattened(self, stage: Stage, is_stored: Callable[[Buffer], bool]) -> Stage:
        """One that reads only where it writes, and only from memory, gets one axis, as do its operands."""
        own = _long_axes(tuple(map(Dim.of, stage.axes)), stage.shape)

        def is_in_place(expr: Expr) -> bool:
            if expr.op != "load":
                return expr.op not in ("index", "holds") or expr.axes.isdisjoint(stage.axes)
            return is_stored(expr.value) and _long_axes(expr.index, expr.value.shape) == own

        varying = (expr for expr in walk([stage.body]) if not expr.axes.isdisjoint(stage.axes))
        if not isinstance(stage, Map | State | Carry) or not all(map(is_in_place, varying)):
            return stage
        builder, length = self._graph.builder, Dim.product(stage.shape)
        axis = builder.axis(length)

        def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
            return (
                expr
                if expr.axes.isdisjoint(stage.axes)
                else builder.load(self._view(expr.value), [Dim.of(axis)])
            )

        return replace(stage, shape=(length,), axes=(axis,), body=self._graph.rewrite(stage.body, {}, load))

    def _view(self, buffer: Buffer) -> Buffer:
        kind = Input if isinstance(buffer, Input) else Buffer
        flat = kind(buffer.name, buffer.dtype, (Dim.product(buffer.shape),), buffer.range)
        return self._views.setdefault(buffer, flat)


def without_reshapes(graph: Graph) -> Graph:
    """A load that only divides its axes to find an input's own reads a view of that input instead."""
    views: dict[tuple[str, tuple[Dim, ...]], Input] = {}

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        array, extents = expr.value, graph.builder.extents
        if isinstance(array, Input) and not expr.args and calls_in(expr):
            address, axes, size = array.address(index), list[str](), ONE
            while found := [
                a
                for a in expr.axes
                if a not in axes and address.substitute({a: Dim.of(a) + 1}) - address == size
            ]:
                axes.insert(0, min(found))
                size *= extents[axes[0]]
            shape = tuple(extents[axis] for axis in axes)
            view, place = Input(array.name, array.dtype, shape, array.range), [Dim.of(axis) for axis in axes]
            if view.address(place) == address and size == Dim.product(array.shape):
                return graph.builder.load(views.setdefault((array.name, shape), view), place)
        return graph.builder.load(array, index)

    def changed(stage: Stage) -> Stage:
        (stage := replace(stage)).change(lambda root: graph.rewrite(root, {}, load))
        return stage

    return graph.copy(changed) if any(calls_in(*stage.roots) for stage in graph.all_stages) else graph


def _long_axes(index: Sequence[Dim | Expr], shape: Sequence[Dim]) -> list[tuple[Dim | Expr, Dim]]:
    return [(place, extent) for place, extent in zip(index, shape, strict=True) if extent != ONE]

"""A padded row is an interior, where indices are plain and loads are dense, between two short borders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import BOOL, Expr, calls_in, walk
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

PADS = ("clamp", "reflect")

# A condition marks a border, and not a concatenation, if it cuts little off a row of a typical size.
_TYPICAL_SIZE, _WIDEST_BORDER = 1000, 0.1


@dataclass(frozen=True)
class Interior:
    """From ``start`` to ``stop`` along a row, ``values`` equal the row's own."""

    start: Dim
    stop: Dim
    values: tuple[Expr, ...]


def find_interior(graph: Graph, values: Sequence[Expr], axis: str) -> Interior | None:
    """None if the row has no borders."""
    extent = graph.builder.extents[axis]
    typical = dict.fromkeys(graph.sizes, _TYPICAL_SIZE)

    def limits(*conditions: Dim) -> list[tuple[Dim, Dim]]:
        """Where along the row each condition is at least 0; nothing, unless that is most of it."""
        found = []
        for condition in conditions:
            stride = condition.stride(axis)
            rest = condition.substitute({axis: 0})
            if not stride or not rest.names <= typical.keys():
                return []
            start, stop = (-(rest // stride), extent) if stride > 0 else (Dim.of(0), rest // -stride + 1)
            if (start + extent - stop).evaluate(typical) > _WIDEST_BORDER * extent.evaluate(typical):
                return []
            found.append((start, stop))
        return found

    pads = [call for call in calls_in(*values) if call.function in PADS]
    plain = {call: limits(call.a, call.b - 1 - call.a) for call in pads}
    true = {expr: limits(expr.value) for expr in walk(values) if expr.op == "holds"}
    spans = [span for found in (*plain.values(), *true.values()) for span in found]
    if not spans:
        return None
    start, stop = Dim.of(0), extent
    for low, high in dict.fromkeys(spans):
        start, stop = Dim.apply("max", start, low), Dim.apply("min", stop, high)
    known = {expr: graph.builder.const(True, BOOL) for expr, found in true.items() if found}

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        where = [without_pads(item, plain.get)[0] if isinstance(item, Dim) else item for item in index]
        return graph.builder.load(expr.value, where)

    return Interior(start, stop, tuple(graph.rewrite(value, {}, load, known) for value in values))


def without_pads(dim: Dim, is_idle: Callable[[Call], object]) -> tuple[Dim, list[Call]]:
    """``dim`` where the chosen functions leave their index as it is, and those functions."""
    dropped = []

    def apply(function: str, a: Dim, b: Dim) -> Dim:
        if is_idle(call := Call(function, a, b)):
            dropped.append(call)
            return a
        return Dim.apply(function, a, b)

    return dim.fold(Dim.of, Dim.of, apply), dropped

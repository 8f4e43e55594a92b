"""A padded row is an interior, where indices are plain and loads are dense, between two short borders."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from rknn_sobel.cpu.access import calls_in
from rknn_sobel.graph import Expr, Graph, walk
from rknn_sobel.graph.ir import BOOL
from rknn_sobel.spec import Dim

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

    pads = [call for call in calls_in(*values) if call.function in ("clamp", "reflect")]
    plain = {(call.function, call.a, call.b): limits(call.a, call.b - 1 - call.a) for call in pads}
    true = {expr: limits(expr.value) for expr in walk(values) if expr.op == "holds"}
    spans = [span for found in (*plain.values(), *true.values()) for span in found]
    if not spans:
        return None
    start, stop = Dim.of(0), extent
    for low, high in dict.fromkeys(spans):
        start, stop = Dim.apply("max", start, low), Dim.apply("min", stop, high)
    plain_calls = {call for call, found in plain.items() if found}
    true_tests = {expr for expr, found in true.items() if found}
    return Interior(start, stop, tuple(_assume(graph, value, plain_calls, true_tests) for value in values))


def _assume(
    graph: Graph, root: Expr, plain: Collection[tuple[str, Dim, Dim]], true: Collection[Expr]
) -> Expr:
    def apply(function: str, a: Dim, b: Dim) -> Dim:
        return a if (function, a, b) in plain else Dim.apply(function, a, b)

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        simpler = [item.fold(Dim.of, Dim.of, apply) if isinstance(item, Dim) else item for item in index]
        return graph.builder.load(expr.value, simpler)

    return graph.rewrite(root, {}, load, known=dict.fromkeys(true, graph.builder.const(True, BOOL)))

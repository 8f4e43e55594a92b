"""A costly function of one byte, such as a gamma curve, is computed for its 256 values and then looked up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from rknn_sobel.cpu import access
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.staging import loop_axes, new_map
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Expr, Graph, Stage, walk
from rknn_sobel.graph.ir import INT32
from rknn_sobel.spec import Dim

_UINT8, _INT8 = np.dtype("uint8"), np.dtype("int8")
_VECTOR_LOOKUP = 20  # instructions for a register of bytes, with some margin
_SCALAR_LOOKUP = 4  # for one element


def tabulate_bytes(graph: Graph, target: Target) -> Graph:
    graph = graph.copy()
    for stage in (stage for stage in graph.all_stages if loop_axes(stage) and not stage.loops):
        known = {
            expr: _looked_up(graph, stage, expr, byte)
            for expr, byte in _functions_of_a_byte(stage)
            if _pays(expr, byte, target)
        }
        stage.change(lambda root, known=known: graph.rewrite(root, {}, known=known))  # type: ignore[misc]
    return graph


def _functions_of_a_byte(stage: Stage) -> Iterator[tuple[Expr, Expr]]:
    """The largest expressions that vary with one byte alone, each with that byte."""
    sources: dict[Expr, set[Expr]] = {}
    for expr in walk(stage.roots):
        is_source = expr.op in ("load", "index", "holds", "saturate") and expr.axes
        is_result = expr.op == "saturate" and all(x.dtype in (_UINT8, _INT8) for x in sources[expr.args[0]])
        sources[expr] = (
            {expr} if is_source and not is_result else set().union(*map(sources.__getitem__, expr.args))
        )
    operands = (arg for expr, own in sources.items() for arg in expr.args if sources[arg] != own)
    for expr in dict.fromkeys([*stage.roots, *operands]):
        byte, *others = sources[expr] or [expr]
        if not others and byte.dtype in (_UINT8, _INT8) and expr.dtype.kind != "b":
            yield expr, byte


def _pays(expr: Expr, byte: Expr, target: Target) -> bool:
    steps = {step for step in walk([expr]) if step.axes}.difference(walk([byte]))
    work = sum(access.own_cost(step) * narrowest(step.dtype, step.range, target).itemsize for step in steps)
    is_vector = target.looks_up_bytes and expr.dtype in (_UINT8, _INT8)
    return work >= (_VECTOR_LOOKUP if is_vector else _SCALAR_LOOKUP * target.vector_bytes)


def _looked_up(graph: Graph, stage: Stage, expr: Expr, byte: Expr) -> Expr:
    builder = graph.builder

    def entry(place: Sequence[Dim]) -> Expr:
        # What was simplified for the byte's range may go wrong outside it.
        low, high = (builder.const(limit, byte.dtype) for limit in (byte.range.low, byte.range.high))
        value = builder.make(
            "min", builder.make("max", builder.cast(builder.index(place[0]), byte.dtype), low), high
        )
        result = graph.rewrite(expr, {}, known={byte: value})
        return builder.cast(result, _UINT8) if expr.dtype == _INT8 else result

    table = new_map(graph, expr.name or "curve", [Dim.of(256)], stage, entry)
    return builder.cast(builder.load(table, [builder.cast(builder.cast(byte, _UINT8), INT32)]), expr.dtype)

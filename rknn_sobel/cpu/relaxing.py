"""Fuses a product into its sum, and multiplies in place of dividing, where the spec's tolerance allows."""

from __future__ import annotations

from collections.abc import Set

from rknn_sobel.cpu.staging import loop_axes
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Expr, Graph, Sort, Stage, walk
from rknn_sobel.graph.builder import Builder
from rknn_sobel.graph.ir import FLOAT32
from rknn_sobel.graph.precision import SUMS, Group, loose_in

_FAR = 2.0**64


def relax(graph: Graph, target: Target) -> Graph:
    """A product that is exact is fused in any case."""
    graph = graph.copy()
    groups = [
        Group(walk(stage.roots), [(stage, root) for root in stage.roots], isinstance(stage, Sort))
        for stage in graph.all_stages
    ]
    loose = loose_in(graph, groups)[0] if graph.op.atol or graph.op.rtol else set()
    for stage in graph.all_stages:
        stage.change(_relaxed(graph, stage, loose, target).__getitem__)
    return graph


def _relaxed(graph: Graph, stage: Stage, loose: Set[Expr], target: Target) -> dict[Expr, Expr]:
    builder, row, new = graph.builder, set(loop_axes(stage)[-1:]), dict[Expr, Expr]()

    def is_fusable(product: Expr, total: Expr) -> bool:
        is_free = product.exact.fits(FLOAT32) or (product in loose and total in loose)
        return product.op == "mul" and product.axes == total.axes and is_free

    for expr in walk(stage.roots):
        builder.origin, args = expr.origin, [new[arg] for arg in expr.args]
        products = [arg for arg in expr.args if expr.op in SUMS and is_fusable(arg, expr)]
        if expr.dtype == FLOAT32 and products and target.has_fma:
            at = expr.args.index(products[-1])
            terms = [*(new[factor] for factor in products[-1].args), args[1 - at]]
            if expr.op == "sub":
                terms[2 - at] = builder.make("neg", terms[2 - at])
            new[expr] = builder.make("fma", *terms)
        elif expr.dtype == FLOAT32 and expr.op == "div" and expr in loose and row & expr.axes - args[1].axes:
            new[expr] = _times_reciprocal(builder, *args)
        else:
            new[expr] = graph.rebuilt(expr, new)
        new[expr].name = new[expr].name or expr.name
    return new


def _times_reciprocal(builder: Builder, x: Expr, divisor: Expr) -> Expr:
    """A tiny or a huge divisor has no good reciprocal, so both are scaled first. A root is never either."""
    one, far, near = (builder.const(value, FLOAT32) for value in (1, _FAR, 1 / _FAR))
    if divisor.op != "sqrt":
        size = builder.make("abs", divisor)
        scale = builder.make("where", builder.make("lt", far, size), near, one)
        scale = builder.make("where", builder.make("lt", size, near), far, scale)
        x, divisor = builder.make("mul", x, scale), builder.make("mul", divisor, scale)
    return builder.make("mul", x, builder.make("div", one, divisor))

"""Computes in float32 what a spec has in float64, where that gives the same bits: a Mali has no double."""

from __future__ import annotations

from dataclasses import replace

from rknn_sobel.graph import Buffer, Expr, Graph, Map, Range, Reduce, Table, walk
from rknn_sobel.graph.builder import Builder
from rknn_sobel.graph.ir import FLOAT32, FLOAT64
from rknn_sobel.graph.operations import COMPARISONS, ROUNDINGS

_UNROUNDED = ("where", "neg", "abs", "min", "max", "fmod", *ROUNDINGS)
# float64 has more than twice the bits, so rounding to it first changes none of these.
_ROUNDED_ONCE = ("add", "sub", "mul", "div", "sqrt")


def narrow_floats(graph: Graph) -> Graph:
    if not any(expr.dtype == FLOAT64 for expr in graph.exprs):
        return graph
    graph = graph.copy()
    builder = graph.builder
    narrowed: dict[Buffer, Buffer] = {
        table: replace(table, dtype=FLOAT32, values=table.values.astype(FLOAT32))
        for table in graph.tables
        if table.dtype == FLOAT64 and _holds_float32(table)
    }
    made: dict[Expr, Expr] = {}
    for at, stage in enumerate(graph.all_stages):
        for expr in walk(stage.roots):
            builder.origin = expr.origin
            made[expr] = _remade(builder, expr, made, narrowed)
            made[expr].name = made[expr].name or expr.name
        stage.change(made.__getitem__)
        picks = isinstance(stage, Map) or (isinstance(stage, Reduce) and stage.op in ("min", "max"))
        if picks and at < len(graph.stages) and (body := _as_float32(builder, stage.body)):
            graph.stages[at] = narrowed[stage] = replace(stage, dtype=FLOAT32, body=body, range=body.range)
    return graph


def _holds_float32(table: Table) -> bool:
    return table.range.magnitude < 2.0**127 and bool((table.values.astype(FLOAT32) == table.values).all())


def _as_float32(builder: Builder, x: Expr) -> Expr | None:
    """A float32 with the very value of this float64, if one is known."""
    if x.dtype != FLOAT64:
        return None
    if x.op == "const":
        number = float(x.value)
        return (
            builder.cast(x, FLOAT32) if not x.range.finite or Range.of_values(number).fits(FLOAT32) else None
        )
    if x.op == "cast" and (x.args[0].dtype.kind == "f" or x.args[0].range.fits(FLOAT32)):
        return builder.cast(x.args[0], FLOAT32)
    return None


def _in_float32(builder: Builder, op: str, args: list[Expr] | tuple[Expr, ...]) -> Expr | None:
    """The operation on float32 operands, if all its float64 ones are such."""
    operands = [_as_float32(builder, arg) if arg.dtype == FLOAT64 else arg for arg in args]
    known = [operand for operand in operands if operand]
    return builder.make(op, *known) if len(known) == len(args) else None


def _remade(builder: Builder, expr: Expr, made: dict[Expr, Expr], narrowed: dict[Buffer, Buffer]) -> Expr:
    """A float64 that float32 holds becomes a cast of that, which its readers then see through."""
    args = [made[arg] for arg in expr.args]
    if expr.op == "load":
        index = [made[item] if isinstance(item, Expr) else item for item in expr.index]
        return builder.cast(builder.load(narrowed.get(expr.value, expr.value), index), expr.dtype)
    if not args:
        return expr
    last = args[-1]
    if expr.op == "cast":
        rounds = expr.dtype == FLOAT32 and last.dtype == FLOAT64 and last.op in _ROUNDED_ONCE
        narrow = _in_float32(builder, last.op, last.args) if rounds else _as_float32(builder, last)
        return builder.cast(narrow or last, expr.dtype)
    if expr.op in ("saturate", "reinterpret"):
        return builder.cast(last, expr.dtype, expr.op)
    is_exact = expr.op in _ROUNDED_ONCE and expr.exact.fits(FLOAT32)
    if last.dtype == FLOAT64 and (is_exact or expr.op in (*_UNROUNDED, *COMPARISONS)):
        return builder.cast(_in_float32(builder, expr.op, args) or builder.make(expr.op, *args), expr.dtype)
    return builder.make(expr.op, *args)

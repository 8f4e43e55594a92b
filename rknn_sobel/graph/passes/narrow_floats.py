"""Computes in float32 what NumPy does in float64, if the error provably stays within the spec's ``atol``.

``np.dot(rgb, [0.299, 0.587, 0.114])`` and ``image / 255`` are float64 by accident. That is half as fast on a
CPU, and a Mali GPU cannot do it at all. Errors are bounded from the values' ranges, which must be finite.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import FLOAT32, FLOAT64, Buffer, Expr, Table, walk
from rknn_sobel.graph.operations import CONVERSIONS, ROUNDINGS
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.stages import Map, Stage
from rknn_sobel.spec import Dim

_SHARE = 0.5  # of a float's tolerance. The rest is for sums in another order, and the like
_LARGEST = 2.0**100
_LEAST_ERROR = 2.0**-126  # of a rounding, which may flush a tiny value to zero


def narrow_floats(graph: Graph) -> Graph:
    """All of the graph's float64 go, or none."""
    if not graph.op.atol or not any(expr.dtype == FLOAT64 for expr in graph.exprs):
        return graph
    if any(
        stage.dtype == FLOAT64 and (stage in graph.outputs or not isinstance(stage, Map))
        for stage in graph.all_stages
    ):
        return graph
    narrowing = _Narrowing(graph)
    stages, outputs = ([narrowing.stage(stage) for stage in part] for part in (graph.stages, graph.outputs))
    if any(narrowing.errors[stage] > _allowed(graph, stage) for stage in graph.all_stages):
        return graph
    return replace(graph, stages=stages, outputs=outputs)


def _allowed(graph: Graph, stage: Stage) -> float:
    if stage in graph.outputs:
        return graph.op.atol * (_SHARE if stage.dtype.kind == "f" else 1)
    return _LARGEST if isinstance(stage, Map) else 0


class _Narrowing:
    """``errors`` bounds how far each of the old values and arrays is from its new one."""

    def __init__(self, graph: Graph) -> None:
        self._builder = graph.builder
        self._exprs: dict[Expr, Expr] = {}
        self._buffers: dict[Buffer, Buffer] = {}
        self.errors: dict[Expr | Buffer, float] = {}

    def stage(self, stage: Stage) -> Stage:
        for expr in (expr for expr in walk(stage.roots) if expr not in self._exprs):
            self._builder.origin = expr.origin
            self._exprs[expr] = new = self._expr(expr)
            new.name = new.name or expr.name
            self.errors[expr] = self._error(expr, new)
        self._buffers[stage] = narrow = replace(stage)
        narrow.change(self._exprs.__getitem__)
        if isinstance(narrow, Map):
            narrow.dtype, narrow.range = narrow.body.dtype, narrow.body.range
        self.errors[stage] = max(self.errors[root] for root in stage.roots)
        return narrow

    def _expr(self, expr: Expr) -> Expr:
        builder, dtype = self._builder, FLOAT32 if expr.dtype == FLOAT64 else expr.dtype
        args = [self._exprs[arg] for arg in expr.args]
        if expr.op == "load":
            index = [item if isinstance(item, Dim) else self._exprs[item] for item in expr.index]
            return builder.cast(builder.load(self._buffer(expr.value), index), dtype)
        if not args:
            return builder.cast(expr, dtype)
        if expr.op == "reinterpret" and FLOAT64 in (expr.dtype, expr.args[0].dtype):
            return builder.cast(expr, dtype)  # whose error has no bound
        return (
            builder.cast(args[0], dtype, expr.op) if expr.op in CONVERSIONS else builder.make(expr.op, *args)
        )

    def _buffer(self, buffer: Buffer) -> Buffer:
        if (
            isinstance(buffer, Table)
            and buffer.dtype == FLOAT64
            and buffer not in self._buffers
            and buffer.range.magnitude < _LARGEST
        ):
            values = buffer.values.astype(FLOAT32)
            self._buffers[buffer] = replace(
                buffer, dtype=FLOAT32, range=Range.of_values(values), values=values
            )
        return self._buffers.get(buffer, buffer)

    def _error(self, expr: Expr, new: Expr) -> float:
        errors = [self.errors[arg] for arg in expr.args]
        if expr.op == "load":
            errors = [math.inf if any(errors) else self.errors.get(expr.value, 0)]
        if not any(errors) and FLOAT64 not in (expr.dtype, *(arg.dtype for arg in expr.args)):
            return 0
        values = [x.range for x in (expr, new, *expr.args) if x.dtype.kind == "f"]
        if math.inf in errors or not all(x.finite and x.magnitude < _LARGEST for x in values):
            return math.inf
        error = _carried(expr, errors)
        if expr.dtype.kind != "f":
            wraps = any(not x.exact.fits(x.dtype) for x in (expr, new))
            return math.inf if error and wraps else error
        is_exact = not error and expr.range.fits(new.dtype)
        if is_exact or expr.op in ("where", "min", "max", "neg", "abs", *ROUNDINGS):
            return error
        # Of the old value too, unless that is a float64.
        roundings = 2 if expr.dtype != FLOAT64 else 1.01
        unit = 2.0 ** -(11 if new.dtype.itemsize == 2 else 24)
        return error + roundings * max(
            unit * (expr.range.magnitude + error), _LEAST_ERROR if unit < 1e-6 else 2.0**-24
        )


def _carried(expr: Expr, errors: Sequence[float]) -> float:
    """What the operands' errors become, before the result is rounded."""
    sizes = [arg.range.magnitude for arg in expr.args]
    match expr.op:
        case "const" | "param":
            return 0
        case "add" | "sub":
            return sum(errors)
        case "mul":
            return sizes[0] * errors[1] + sizes[1] * errors[0] + errors[0] * errors[1]
        case "div":
            least = max(expr.args[1].range.low, -expr.args[1].range.high) - errors[1]
            return (errors[0] + expr.range.magnitude * errors[1]) / least if least > 0 else math.inf
        case "sqrt" if expr.args[0].range.low >= errors[0]:
            return math.sqrt(errors[0]) if errors[0] else 0
        case "where":
            return math.inf if errors[0] else max(errors)
        case "load" | "min" | "max" | "neg" | "abs":
            return max(errors)
        case "cast" if expr.dtype.kind == "f":
            return errors[0]
        case "cast" | "saturate" | "floor" | "ceil":
            return math.ceil(errors[0])
        case "rint":  # ties go both ways
            return math.floor(errors[0]) + 1 if errors[0] else 0
        case "lt" | "le" | "eq" | "ne" if not any(errors):
            return 0
    return math.inf

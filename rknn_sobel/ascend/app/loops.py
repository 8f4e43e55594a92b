"""A graph as plain C++ loops, for one set of shapes and attributes. ``scalar.h`` has the operations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import assert_never

from rknn_sobel.ascend.naming import c_type
from rknn_sobel.codegen.dialects import APP_INDICES, APP_VALUES
from rknn_sobel.codegen.printer import Text, call, infix, number, offset
from rknn_sobel.graph import (
    Binding,
    Buffer,
    Carry,
    Expr,
    Graph,
    Input,
    Map,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Stage,
    State,
    Table,
    walk,
)
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.spec import Dim
from rknn_sobel.support.templates import comment


@dataclass(frozen=True)
class Array:
    name: str
    c_type: str
    values: Sequence[str] = ()  # of a table


@dataclass(frozen=True)
class Nest:
    """The loops that fill one array. ``output`` is its place among the op's outputs, if it is one."""

    array: Array
    output: int | None
    elements: int
    comment: str
    loops: dict[str, str]  # variable: extent
    statements: list[str]


class Loops:
    """What ``cpu_op.cpp`` is rendered from. A prefix keeps each of the spec's names apart from C++'s."""

    def __init__(self, graph: Graph, binding: Binding) -> None:
        graph = decompose(graph, APP_VALUES.forms, "ascend")
        self._graph, self._binding = graph, binding
        self._params = dict(zip(graph.params, binding.params, strict=True))
        self._names = {name: f"size_{name}" for name in binding.sizes}
        self.sizes = {self._names[name]: size for name, size in binding.sizes.items()}
        self.inputs = [self._array(buffer) for buffer in graph.inputs]
        self.tables = [self._array(table) for table in graph.tables]
        self.nests = [self._nest(stage) for stage in graph.all_stages]

    def _array(self, buffer: Buffer) -> Array:
        role = "in" if isinstance(buffer, Input) else "out" if buffer in self._graph.outputs else "all"
        values = [_literal(value).text for value in buffer.values.flat] if isinstance(buffer, Table) else []
        return Array(f"{role}_{buffer.name}", c_type(buffer.dtype), values)

    def _nest(self, stage: Stage) -> Nest:
        self._names |= {axis: f"i{at}" for at, axis in enumerate(stage.domain)}
        values: dict[Expr, Text] = {}
        statements: list[str] = []
        for expr in walk([stage.body]):
            values[expr] = self._value(expr, values)
            if expr.op != "const":
                variable = f"v{len(statements)}"
                remark = f"  // {comment(expr.name)}" if expr.name else ""
                statements.append(f"const {c_type(expr.dtype)} {variable} = {values[expr]};{remark}")
                values[expr] = Text(variable)
        place = self._element(stage, stage.position, values)
        return Nest(
            self._array(stage),
            self._graph.outputs.index(stage) if stage in self._graph.outputs else None,
            math.prod(size.evaluate(self._binding.sizes) for size in stage.shape),
            f"{stage}, from {stage.origin}",
            {self._names[axis]: self._index(n).text for axis, n in stage.domain.items()} or {"once": "1"},
            [*statements, f"{place} = {self._result(stage, place, values[stage.body])};"],
        )

    def _result(self, stage: Stage, place: Text, body: Text) -> Text:
        match stage:
            case Map():
                return body
            case Reduce():
                is_first = Text(" && ".join(f"{self._names[axis]} == 0" for axis in stage.reduced))
                return APP_VALUES.apply("where", is_first, body, APP_VALUES.apply(stage.op, place, body))
            case Scan():
                before = self._element(
                    stage, [dim - int(dim.name == stage.along) for dim in stage.position], {}
                )
                is_first = Text(f"{self._names[stage.along]} == 0")
                return APP_VALUES.apply("where", is_first, body, APP_VALUES.apply(stage.op, before, body))
            case Scatter() | Sort() | State() | Carry():
                raise stage.origin.refusal(stage.construct, "ascend --app", "Leave out --app")
        assert_never(stage)

    def _value(self, expr: Expr, values: dict[Expr, Text]) -> Text:
        match expr.op:
            case "const":
                return _literal(expr.value)
            case "param":
                return _literal(self._params[expr])
            case "index":
                return self._index(expr.value)
            case "holds":
                return infix(self._index(expr.value), ">=", number(0))
            case "load":
                return self._element(expr.value, expr.index, values)
            case "cast":
                return call(f"Cast<{c_type(expr.dtype)}>", values[expr.args[0]])
        return APP_VALUES.apply(expr.op, *(values[arg] for arg in expr.args))

    def _element(self, buffer: Buffer, index: Sequence[Dim | Expr], values: dict[Expr, Text]) -> Text:
        items = [self._index(item) if isinstance(item, Dim) else values[item] for item in index]
        return Text(f"{self._array(buffer).name}[{offset(items, map(self._index, buffer.shape))}]")

    def _index(self, dim: Dim) -> Text:
        return APP_INDICES.index(dim, self._names.__getitem__)


def _literal(value: np.generic) -> Text:
    return call(c_type(value.dtype), number(value.item()))

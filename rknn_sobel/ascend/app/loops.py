"""A graph as plain C++ loops, for one set of shapes and attributes. ``scalar.h`` has the operations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.ascend.naming import c_type
from rknn_sobel.graph import Binding, Buffer, Expr, Graph, Input, Stage, Table, c_text, walk
from rknn_sobel.spec import Dim
from rknn_sobel.support.templates import comment

_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_REDUCTIONS = {"sum": "Add", "min": "Min", "max": "Max"}
_INDEX_OPERATORS = {"add": "+", "sub": "-", "mul": "*"}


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
        self._graph, self._binding = graph, binding
        self._params = dict(zip(graph.params, binding.params, strict=True))
        self._names = {name: f"size_{name}" for name in binding.sizes}
        self.sizes = {self._names[name]: size for name, size in binding.sizes.items()}
        self.inputs = [self._array(buffer) for buffer in graph.inputs]
        self.tables = [self._array(table) for table in graph.tables]
        self.nests = [self._nest(stage) for stage in (*graph.stages, *graph.outputs)]

    def _array(self, buffer: Buffer) -> Array:
        role = "in" if isinstance(buffer, Input) else "out" if buffer in self._graph.outputs else "all"
        values = [_literal(value) for value in buffer.values.flat] if isinstance(buffer, Table) else []
        return Array(f"{role}_{buffer.name}", c_type(buffer.dtype), values)

    def _nest(self, stage: Stage) -> Nest:
        if stage.kind not in ("map", *_REDUCTIONS):
            raise stage.origin.refusal(f"np.{stage.kind}", "ascend")
        extents = dict(zip(stage.axes, stage.shape, strict=True)) | stage.reduced
        self._names |= {axis: f"i{number}" for number, axis in enumerate(extents)}
        values: dict[Expr, str] = {}
        statements: list[str] = []
        for expr in walk([stage.body]):
            values[expr] = self._value(expr, values)
            if expr.op != "const":
                variable = f"v{len(statements)}"
                remark = f"  // {comment(expr.name)}" if expr.name else ""
                statements.append(f"const {c_type(expr.dtype)} {variable} = {values[expr]};{remark}")
                values[expr] = variable
        place = self._element(stage, [Dim.of(axis) for axis in stage.axes], values)
        result = values[stage.body]
        if stage.reduced:
            is_first = " && ".join(f"{self._names[axis]} == 0" for axis in stage.reduced)
            result = f"{is_first} ? {result} : {_REDUCTIONS[stage.kind]}({place}, {result})"
        loops = {self._names[axis]: self._index(extent) for axis, extent in extents.items()}
        return Nest(
            self._array(stage),
            self._graph.outputs.index(stage) if stage in self._graph.outputs else None,
            math.prod(size.evaluate(self._binding.sizes) for size in stage.shape),
            f"{stage}, from {stage.origin}",
            loops or {"once": "1"},
            [*statements, f"{place} = {result};"],
        )

    def _value(self, expr: Expr, values: dict[Expr, str]) -> str:
        operands = [values[arg] for arg in expr.args]
        match expr.op:
            case "const":
                return _literal(expr.value)
            case "param":
                return _literal(self._params[expr])
            case "index":
                return self._index(expr.value)
            case "holds":
                return f"{self._index(expr.value)} >= 0"
            case "load":
                return self._element(expr.value, expr.index, values)
            case "cast":
                return f"Cast<{c_type(expr.dtype)}>({operands[0]})"
            case "where":
                return "{} ? {} : {}".format(*operands)
            case name if name in _COMPARISONS:
                return f" {_COMPARISONS[name]} ".join(operands)
        return f"{expr.op.capitalize()}({', '.join(operands)})"

    def _element(self, buffer: Buffer, index: Sequence[Dim | Expr], values: dict[Expr, str]) -> str:
        offset = "0"
        for size, item in zip(buffer.shape, index, strict=True):
            position = self._index(item) if isinstance(item, Dim) else values[item]
            if size.constant != 1:
                offset = _apply("add", _apply("mul", offset, self._index(size)), position)
        return f"{self._array(buffer).name}[{offset}]"

    def _index(self, dim: Dim) -> str:
        return dim.fold(c_text.number, self._names.__getitem__, _apply)


def _apply(function: str, a: str, b: str) -> str:
    if function not in _INDEX_OPERATORS:
        return f"{function.capitalize()}<int64_t>({a}, {b})"
    if a == "0" and function != "sub":
        return b if function == "add" else a
    left, right = (f"({text})" if " " in text else text for text in (a, b))
    return (
        f"{left if function == 'mul' else a} {_INDEX_OPERATORS[function]} {b if function == 'add' else right}"
    )


def _literal(value: np.generic) -> str:
    return f"{c_type(value.dtype)}({c_text.number(value.item())})"

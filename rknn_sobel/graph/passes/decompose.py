"""Writes each operation that a backend lacks in terms of those that it has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rknn_sobel.graph.builder import Builder
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import FLOAT16, FLOAT32, Expr, Table, walk
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.stages import Stage

_BY_FUNCTION = {row.numpy: name for name, row in OPERATIONS.items()}
_MIRRORED: dict[Any, str] = {np.greater: "lt", np.greater_equal: "le"}


def decompose(
    graph: Graph, native: Collection[str], backend: str, own: Mapping[str, Callable[..., Any]] | None = None
) -> Graph:
    """A graph of ``native`` operations alone. One that cannot be written in them is refused.

    The backend's ``own`` decompositions go before the table's.
    """
    lacking = OPERATIONS.keys() - native
    if not any(expr.op in lacking for expr in graph.exprs):
        return graph

    def decomposed(stage: Stage) -> Stage:
        known: dict[Expr, Expr] = {}
        for expr in (expr for expr in walk(stage.roots) if expr.op in lacking):
            args = [graph.rewrite(arg, {}, known=known) for arg in expr.args]
            graph.builder.origin = expr.origin
            known[expr] = _Decomposer(graph.builder, native, expr, backend, own or {}).make(expr.op, args)
        (stage := replace(stage)).change(lambda root: graph.rewrite(root, {}, known=known))
        return stage

    return graph.copy(decomposed)


@dataclass
class _Decomposer:
    builder: Builder
    native: Collection[str]
    source: Expr
    backend: str
    own: Mapping[str, Callable[..., Any]]

    def make(self, op: str, args: Sequence[Expr]) -> Expr:
        if op in self.native:
            return self.builder.make(op, *args)
        if (formula := self.own.get(op, OPERATIONS[op].decomposition)) is None:
            name = OPERATIONS[self.source.op].numpy.__name__
            raise self.source.origin.refusal(f"np.{name}", self.backend, "Use --backend cpu")
        dtype = args[0].dtype
        terms = (_Term(self, arg).astype(FLOAT32 if dtype == FLOAT16 else dtype) for arg in args)
        return self.builder.cast(formula(*terms).expr, dtype)


class _Term(NDArrayOperatorsMixin):
    """What a decomposition gets in place of an array. A Python number takes its neighbour's dtype."""

    def __init__(self, decomposer: _Decomposer, expr: Expr) -> None:
        self._decomposer, self.expr, self.dtype = decomposer, expr, expr.dtype

    def astype(self, dtype: Any) -> _Term:
        return _Term(self._decomposer, self._decomposer.builder.cast(self.expr, np.dtype(dtype)))

    def view(self, dtype: Any) -> _Term:
        return _Term(
            self._decomposer, self._decomposer.builder.cast(self.expr, np.dtype(dtype), "reinterpret")
        )

    def look_up(self, table: Table) -> _Term:
        return _Term(self._decomposer, self._decomposer.builder.load(table, [self.expr]))

    @property
    def constant(self) -> Any:
        return self.expr.value if self.expr.op == "const" else None

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> _Term:
        if ufunc in _MIRRORED:
            return self._make(_MIRRORED[ufunc], operands[::-1])
        return self._make(_BY_FUNCTION[ufunc], operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> _Term:
        return self._make(_BY_FUNCTION[function], operands)

    def _make(self, op: str, operands: Sequence[Any]) -> _Term:
        dtype = [x.dtype for x in operands if isinstance(x, _Term)][-1]
        args = [
            x.expr if isinstance(x, _Term) else self._decomposer.builder.const(x, dtype) for x in operands
        ]
        return _Term(self._decomposer, self._decomposer.make(op, args))

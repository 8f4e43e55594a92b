"""Evaluates a graph with NumPy, and follows the values that a backend is free to compute differently.

There are two such freedoms: a float cast to an integer that cannot hold it may give anything, and an OpenCL
device may flush denormals to zero. Each sets a flag, which every value computed from it inherits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import assert_never

from rknn_sobel.graph import Carry, Expr, Graph, Map, Origin, Reduce, Scan, Scatter, Sort, Stage, State, walk
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.stages import Loop, in_loops
from rknn_sobel.spec import Attrs, Dim

UNFIT_CAST, DENORMAL = 1, 2

Flagged = tuple[np.ndarray, np.ndarray]  # values, and a uint8 of flags that broadcasts to them
_CLEAN = np.zeros((), np.uint8)


def _reflect(index: Any, size: int) -> Any:
    period = max(2 * size - 2, 1)
    return np.minimum(index % period, period - index % period)


_INDEX_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "clamp": lambda index, size: np.clip(index, 0, size - 1),
    "reflect": _reflect,
}


def _apply(name: str, *operands: Any) -> Any:
    return (_INDEX_FUNCTIONS.get(name) or OPERATIONS[name].numpy)(*operands)


@dataclass(frozen=True)
class UnfitCast:
    origin: Origin
    dtype: np.dtype
    example: float


@dataclass
class Evaluation:
    """``flags`` has an array for each output. ``casts`` are those that met a value that does not fit."""

    outputs: list[np.ndarray] = field(default_factory=list)
    flags: list[np.ndarray] = field(default_factory=list)
    casts: list[UnfitCast] = field(default_factory=list)


def may_cast_unfit(graph: Graph) -> bool:
    """Whether the graph has a cast from float to integer whose operand is not proved to fit."""
    for expr in filter(_is_float_to_integer, graph.exprs):
        known, limits = expr.args[0].range, np.iinfo(expr.dtype)
        if known.nan or known.low <= limits.min - 1 or known.high >= limits.max + 1:
            return True
    return False


def _is_float_to_integer(expr: Expr) -> bool:
    return expr.op == "cast" and expr.args[0].dtype.kind == "f" and expr.dtype.kind in "iu"


def evaluate(graph: Graph, arrays: Sequence[np.ndarray], attrs: Attrs) -> Evaluation:
    return Interpreter(graph, arrays, attrs).run()


class Interpreter:
    def __init__(self, graph: Graph, arrays: Sequence[np.ndarray], attrs: Attrs) -> None:
        self.graph = graph
        binding = graph.bind([array.shape for array in arrays], attrs)
        self.sizes, self.params = binding.sizes, dict(zip(graph.params, binding.params, strict=True))
        given = [*zip(graph.inputs, arrays, strict=True), *((table, table.values) for table in graph.tables)]
        self.buffers: dict[str, Flagged] = {
            buffer.name: (array, np.broadcast_to(_CLEAN, array.shape)) for buffer, array in given
        }
        self.casts: list[UnfitCast] = []
        self.names: dict[str, Any] = dict(self.sizes)  # and the counters and axes

    def run(self) -> Evaluation:
        with np.errstate(all="ignore"):
            self._run(in_loops(self.graph.all_stages, lambda stage: stage.loops))
        results = [self.buffers[stage.name] for stage in self.graph.outputs]
        return Evaluation([values for values, _ in results], [flags for _, flags in results], self.casts)

    def _run(self, items: Sequence[Stage | Loop[Stage]]) -> None:
        for item in items:
            if not isinstance(item, Loop):
                self.buffers[item.name] = self._stage(item)
                continue
            carries = [stage for stage in item.body if isinstance(stage, Carry)]
            for count in range(self.graph.builder.extents[item.counter].evaluate(self.names)):
                self.names[item.counter] = count
                self._run(item.body)
                self.buffers |= {carry.state: self.buffers[carry.name] for carry in carries}
            self.buffers |= {carry.name: self.buffers[carry.state] for carry in carries}

    def _over(self, extents: Mapping[str, Dim], root: Expr) -> Flagged:
        shape = tuple(extent.evaluate(self.names) for extent in extents.values())
        self.names |= zip(extents, np.indices(shape, sparse=True), strict=True)
        known: dict[Expr, Flagged] = {}
        for expr in walk([root]):
            values, flags = self.expr(expr, known)
            known[expr] = _with_denormals_flagged(np.asarray(values), flags)
        return np.broadcast_to(known[root][0], shape), np.broadcast_to(known[root][1], shape)

    def _stage(self, stage: Stage) -> Flagged:
        own = dict(zip(stage.axes, stage.shape, strict=True))
        values, flags = self._over(stage.domain if isinstance(stage, Reduce) else own, stage.body)
        match stage:
            case Map() | State() | Carry():
                return values, flags
            case Reduce():
                combine, axes = OPERATIONS[stage.op].numpy, tuple(range(len(own), values.ndim))
                result = np.asarray(combine.reduce(values, axes, stage.dtype))
                return result, np.bitwise_or.reduce(flags, axes)
            case Scan():
                combine, axis = OPERATIONS[stage.op].numpy, stage.axes.index(stage.along)
                return combine.accumulate(values, axis, stage.dtype), np.bitwise_or.accumulate(flags, axis)
            case Scatter():
                return self._scatter(stage, values.copy(), flags.copy())
            case Sort():
                result = (
                    np.argsort(values, kind="stable").astype(np.int32) if stage.places else np.sort(values)
                )
                return result, np.broadcast_to(np.bitwise_or.reduce(flags, -1, keepdims=True), flags.shape)
        assert_never(stage)

    def _scatter(self, stage: Scatter, values: np.ndarray, flags: np.ndarray) -> Flagged:
        (places, doubts), (updates, marks) = (self._over(stage.over, x) for x in (stage.place, stage.value))
        valid = places >= 0
        if stage.op is None:
            values.reshape(-1)[places[valid]] = updates[valid]
        else:
            OPERATIONS[stage.op].numpy.at(values.reshape(-1), places[valid], updates[valid])
        np.bitwise_or.at(flags.reshape(-1), places[valid], marks[valid])
        return values, flags | np.bitwise_or.reduce(doubts, None)  # a doubtful place may be any

    def index(self, dim: Dim) -> Any:
        return dim.fold(int, self.names.__getitem__, _apply)

    def expr(self, expr: Expr, known: dict[Expr, Flagged]) -> tuple[Any, np.ndarray]:
        operands = [known[arg][0] for arg in expr.args]
        flags = functools.reduce(np.bitwise_or, (known[arg][1] for arg in expr.args), _CLEAN)
        match expr.op:
            case "const":
                return expr.value, flags
            case "param":
                return self.params[expr], flags
            case "index":
                return np.asarray(self.index(expr.value), np.int32), flags
            case "holds":
                return self.index(expr.value) >= 0, flags
            case "load":
                where = tuple(self.index(i) if isinstance(i, Dim) else known[i][0] for i in expr.index)
                values, stored = self.buffers[expr.value.name]
                return values[where], flags | stored[where]
            case "where":  # the arm that is not chosen does no harm
                condition, chosen, other = (known[arg][1] for arg in expr.args)
                return np.where(*operands), condition | np.where(operands[0], chosen, other)
        if _is_float_to_integer(expr):
            flags = flags | self._unfit(expr, operands[0])
        return OPERATIONS[expr.op].evaluate(expr.dtype, *operands), flags

    def _unfit(self, expr: Expr, operand: np.ndarray) -> np.ndarray:
        whole, limits = np.trunc(operand.astype(np.float64)), np.iinfo(expr.dtype)
        unfit = ~((whole >= limits.min) & (whole < float(limits.max + 1)))
        if unfit.any():
            self.casts.append(UnfitCast(expr.origin, expr.dtype, float(operand[unfit][0])))
        return unfit * np.uint8(UNFIT_CAST)


def _with_denormals_flagged(values: np.ndarray, flags: np.ndarray) -> Flagged:
    if values.dtype != np.float32:
        return values, flags
    denormal = (values != 0) & (np.abs(values) < np.finfo(np.float32).tiny)
    return values, flags | denormal * np.uint8(DENORMAL)

"""What a backend must give for one set of inputs, and where it is free to differ."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Graph, Reduce, trace_for
from rknn_sobel.graph.operations import APPROXIMATE
from rknn_sobel.oracle import compare, interpreter
from rknn_sobel.spec import Attrs, Op, Shape, wire


@dataclass(frozen=True)
class Verdict:
    differences: list[compare.Difference]
    flushed: int = 0  # values that differ only where a denormal was involved, on a backend that may flush


class Judge:
    """Gathers ``unfit_casts`` over all the cases that it sees, by the spec's line."""

    def __init__(self, op: Op, attrs: Attrs) -> None:
        self.op, self.attrs = op, op.coerce_attrs(attrs)
        self.unfit_casts: dict[str, interpreter.UnfitCast] = {}
        self._graphs: list[Graph] = []

    def graph_for(self, shapes: Sequence[Shape]) -> Graph | None:
        """None if the spec cannot be traced. Then NumPy alone runs it, which has no freedoms."""
        if known := next((graph for graph in self._graphs if graph.serves(shapes)), None):
            return known
        try:
            self._graphs.append(trace_for(self.op, self.attrs, shapes))
        except InputError:
            return None
        return self._graphs[-1]

    def case(self, arrays: Sequence[np.ndarray], kind: str = "") -> Case:
        """Runs the spec, and raises ``InputError`` if it rejects these inputs."""
        return Case(self, list(arrays), kind)


class Case:
    def __init__(self, judge: Judge, arrays: list[np.ndarray], kind: str) -> None:
        self.judge, self.arrays, self.kind = judge, arrays, kind
        self.shapes = [array.shape for array in arrays]
        self.expected = judge.op.evaluate(arrays, judge.attrs)

    def __str__(self) -> str:
        return f"{', '.join(map(compare.describe, self.arrays))} ({self.kind})"

    @functools.cached_property
    def _as_plugin_sees(self) -> Case:
        if all(np.can_cast(array.dtype, np.float32) for array in self.arrays):
            return self
        return self.judge.case(compare.as_plugin_sees(self.judge.op, self.arrays), self.kind)

    @functools.cached_property
    def graph(self) -> Graph | None:
        return self.judge.graph_for(self.shapes)

    @functools.cached_property
    def _flags(self) -> list[np.ndarray]:
        if self.graph is None:
            return [np.zeros(result.shape, np.uint8) for result in self.expected]
        evaluation = interpreter.evaluate(self.graph, self.arrays, self.judge.attrs)
        if any((flags & interpreter.UNFIT_CAST).any() for flags in evaluation.flags):
            for cast in evaluation.casts:
                self.judge.unfit_casts.setdefault(str(cast.origin), cast)
        return evaluation.flags

    def unspecified_count(self) -> int:
        """How many output values come from a cast that does not fit."""
        if self.graph is None or not interpreter.may_cast_unfit(self.graph):
            return 0
        return sum(int(np.count_nonzero(flags & interpreter.UNFIT_CAST)) for flags in self._flags)

    def verdict(
        self, actual: Sequence[np.ndarray], *, plugin: bool = False, may_flush: bool = False
    ) -> Verdict:
        op, case = self.judge.op, self._as_plugin_sees if plugin else self
        expected = [wire.to_float32(result) for result in case.expected] if plugin else case.expected
        if not compare.differences(op, expected, actual):
            return Verdict([])
        strict = compare.differences(
            op, expected, actual, [f & interpreter.UNFIT_CAST != 0 for f in case._flags]
        )
        if not may_flush:
            return Verdict(strict)
        left = compare.differences(op, expected, actual, [flags != 0 for flags in case._flags])
        return Verdict(left, sum(d.count for d in strict) - sum(d.count for d in left))

    def tolerance_hint(self, differences: Sequence[compare.Difference]) -> str | None:
        """Advice, if the differences are what another math library or another order of summing gives."""
        op, graph = self.judge.op, self.graph
        if graph is None or any(difference.wrong is None for difference in differences):
            return None
        inexact = [f"np.{e.op} at {e.origin}" for e in graph.exprs if e.op in APPROXIMATE]
        sums = [
            stage
            for stage in graph.stages
            if isinstance(stage, Reduce) and stage.op == "add" and stage.dtype.kind == "f"
        ]
        inexact += [f"the float sum at {stage.origin}" for stage in sums]
        if not inexact:
            return None
        largest = max(float(difference.errors().max()) for difference in differences)
        scale = max(
            float(np.abs(np.nan_to_num(d.expected[d.wrong].astype(float))).max()) for d in differences
        )
        kinds = {tensor.dtype.kind for tensor in op.outputs if tensor.name in {d.output for d in differences}}
        if kinds != {"f"}:
            advice = "atol=1" if largest <= 1 else None
        else:
            least = 2e-3 if any(e.dtype == np.float16 for e in graph.exprs) else 1e-5
            limit = max(least, 10 * op.atol, 10 * op.rtol)
            advice = f"atol={limit:g}, rtol={limit:g}" if largest <= 1e-2 * (1 + scale) else None
        return advice and f"{inexact[0]} cannot be the same to the last bit everywhere. Give rs.op {advice}."

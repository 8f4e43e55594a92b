"""What a backend must give for one set of inputs, and where it is free to differ."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Graph, Reduce, trace, trace_for
from rknn_sobel.graph.operations import APPROXIMATE, OPERATIONS
from rknn_sobel.oracle import compare, inputs, interpreter, open_choices, rounding, sizes
from rknn_sobel.spec import Attrs, Op, Shape, wire

# The noise of each run that looks for ill-conditioned values, in units in the last place: what a good math
# library may be off by, and, to tell a wrong program from a right one, far more.
_LAST_BITS = (4,) * 16
_ANY_ROUNDING = (16,) * 4 + (256,) * 20
_ANY_ROUNDING_ULPS = 64  # of a result itself
# These become plain arithmetic in the graph, but NumPy has an order of its own for them.
_OWN_ALGORITHM = re.compile(r"\b(\w+\.)*(i?r?fft2?|interp|matmul|dot|tensordot|einsum)(?=\()|@")


@dataclass(frozen=True)
class Verdict:
    """The counts are of values that differ from NumPy's, but are not wrong."""

    differences: list[compare.Difference]
    flushed: int = 0  # a denormal was involved, on a backend that may flush
    reordered: int = 0  # NumPy leaves their order open
    ill_conditioned: int = 0  # the last bits of the spec's own arithmetic move them as far


class Judge:
    """Gathers ``unfit_casts`` over all the cases that it sees, by the spec's line.

    ``graphs`` are the op's own, if some are at hand.
    """

    def __init__(self, op: Op, attrs: Attrs, graphs: Iterable[Graph] = ()) -> None:
        self.op, self.attrs = op, op.coerce_attrs(attrs)
        self.unfit_casts: dict[str, interpreter.UnfitCast] = {}
        self._graphs = list(graphs)
        self._untraceable: set[tuple[Shape, ...]] = set()

    def graph_for(self, shapes: Sequence[Shape]) -> Graph | None:
        """None if the spec cannot be traced. Then NumPy alone runs it, which has no freedoms."""
        if known := next((graph for graph in self._graphs if graph.serves(shapes)), None):
            return known
        if tuple(shapes) in self._untraceable:
            return None
        try:
            self._graphs.append(trace_for(self.op, self.attrs, shapes))
        except InputError:
            self._untraceable.add(tuple(shapes))
            return None
        return self._graphs[-1]

    def case(self, arrays: Sequence[np.ndarray], kind: str = "") -> Case:
        """Runs the spec, and raises ``InputError`` if it rejects these inputs."""
        return Case(self, list(arrays), kind)

    def case_with_valid_indices(self, arrays: Sequence[np.ndarray], kind: str = "") -> Case:
        """``case``. If NumPy finds an index out of range, the integers are made smaller until it does not."""
        try:
            return self.case(arrays, kind)
        except InputError as error:
            if any(array.dtype.kind in "iu" for array in arrays):
                shapes = [array.shape for array in arrays]
                for low, high in inputs.index_bounds(shapes, self.attrs, signed=kind == "noise"):
                    with contextlib.suppress(InputError):
                        indices = inputs.as_indices(self.op, arrays, low, high)
                        return self.case(indices, f"{kind}, with integers from {low} to {high}")
            raise error

    def work(self, shapes: Sequence[Shape], *, slow_sorts: bool = False) -> int:
        """What a call costs, if a graph can tell. Most shapes that are asked about need none of their own."""
        with contextlib.suppress(InputError):
            general = self._general
            if general and (rough := sizes.rough_work(general, shapes, slow_sorts=slow_sorts)) is not None:
                return rough
            if graph := self.graph_for(shapes):
                return sizes.work(graph, shapes, self.attrs)
        return 0

    @functools.cached_property
    def _general(self) -> Graph | None:
        with contextlib.suppress(InputError):
            self._graphs.append(trace(self.op, self.attrs))
            return self._graphs[-1]
        return None


class Case:
    def __init__(self, judge: Judge, arrays: list[np.ndarray], kind: str) -> None:
        self.judge, self.arrays, self.kind = judge, arrays, kind
        self.shapes = [array.shape for array in arrays]
        self.expected = judge.op.evaluate(arrays, judge.attrs)
        self._has_unsorted_table = False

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
    def _evaluation(self) -> interpreter.Evaluation | None:
        """None without a graph, or with one so wrong that it can excuse nothing."""
        if self.graph is None:
            return None
        try:
            evaluation = interpreter.evaluate(self.graph, self.arrays, self.judge.attrs)
        except (InputError, IndexError, OverflowError):
            return None
        if [x.shape for x in evaluation.outputs] != [x.shape for x in self.expected]:
            return None
        if any((flags & interpreter.UNFIT_CAST).any() for flags in evaluation.flags):
            for cast in evaluation.casts:
                self.judge.unfit_casts.setdefault(str(cast.origin), cast)
        return evaluation

    @property
    def _flags(self) -> list[np.ndarray]:
        if self._evaluation is None:
            return [np.zeros(result.shape, np.uint8) for result in self.expected]
        return self._evaluation.flags

    @functools.cached_property
    def _in_our_order(self) -> list[np.ndarray]:
        """``expected``, with our choices where NumPy leaves one open. Failing that, the graph has them."""
        try:
            with contextlib.suppress(InputError):
                return open_choices.evaluate(self.judge.op, self.arrays, self.judge.attrs)
        except open_choices.OutOfReach as reason:
            self._has_unsorted_table = isinstance(reason, open_choices.UnsortedTable)
            if self._evaluation is not None:
                return self._evaluation.outputs
        return self.expected

    def follow_ups(self) -> list[Case]:
        """After a ``verdict`` for which the function had no say, the cases on which it may have one."""
        if self._has_unsorted_table:
            with contextlib.suppress(InputError):
                arrays = [np.sort(array) if array.ndim else array for array in self.arrays]
                return [self.judge.case(arrays, f"{self.kind}, sorted")]
        return []

    def unspecified_count(self) -> int:
        """How many output values come from a cast that does not fit."""
        if self.graph is None or not interpreter.may_cast_unfit(self.graph):
            return 0
        return sum(int(np.count_nonzero(flags & interpreter.UNFIT_CAST)) for flags in self._flags)

    def verdict(
        self,
        actual: Sequence[np.ndarray],
        *,
        plugin: bool = False,
        may_flush: bool = False,
        any_rounding: bool = False,
    ) -> Verdict:
        """With ``any_rounding``, last bits are free even if the op declares no tolerance."""
        op, case = self.judge.op, self._as_plugin_sees if plugin else self

        def on_the_wire(results: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
            return [wire.to_float32(result) for result in results] if plugin else results

        def left_over(expected: Sequence[np.ndarray]) -> list[compare.Difference]:
            return compare.differences(op, expected, actual, excused)

        expected = on_the_wire(case.expected)
        excused = [np.zeros(result.shape, bool) for result in expected]
        found = left_over(expected)
        if not found or any(difference.wrong is None for difference in found):
            return Verdict(found)
        if any_rounding:
            excused = list(map(_is_near, expected, actual))
            if not (found := left_over(expected)):
                return Verdict([])
        expected, before = on_the_wire(case._in_our_order), _count(found)
        self._has_unsorted_table = case._has_unsorted_table
        reordered = max(before - _count(found := left_over(expected)), 0)
        if not found or any(difference.wrong is None for difference in found):
            return Verdict(found, reordered=reordered)

        def excuse(masks: Iterable[np.ndarray]) -> int:
            """How many wrong values these take out."""
            before = _count(found)
            excused[:] = map(np.logical_or, excused, masks)
            found[:] = left_over(expected)
            return before - _count(found)

        excuse(flags & interpreter.UNFIT_CAST != 0 for flags in case._flags)
        flushed = excuse(flags != 0 for flags in case._flags) if may_flush else 0
        ill_conditioned = 0
        if found and (any_rounding or op.atol or op.rtol):
            for masks in case._explained_by_rounding(expected, actual, any_rounding):
                ill_conditioned += excuse(masks)
                if not found:
                    break
        return Verdict(found, flushed, reordered, ill_conditioned)

    def _explained_by_rounding(
        self, expected: Sequence[np.ndarray], actual: Sequence[np.ndarray], any_rounding: bool
    ) -> Iterator[list[np.ndarray]]:
        """Masks of the values that other rounding could have made of the expected ones: more at each step."""
        op, graph, evaluation = self.judge.op, self.graph, self._evaluation
        if graph is None or evaluation is None or all(expr.dtype.kind != "f" for expr in graph.exprs):
            return
        # Whether infinities end as one or as NaN depends on the algorithm, as in a Fourier transform.
        yield [
            (np.isnan(wanted) & np.isinf(got) | np.isinf(wanted) & np.isnan(got))
            & (rounding.distance(own, got) == 0)
            for wanted, got, own in zip(expected, actual, evaluation.outputs, strict=True)
        ]
        gaps = [
            rounding.distance(wanted, got) - op.atol - op.rtol * rounding.magnitude(wanted)
            for wanted, got in zip(expected, actual, strict=True)
        ]
        ulps = _ANY_ROUNDING if any_rounding else _LAST_BITS
        for margins in rounding.margins(graph, self.arrays, self.judge.attrs, evaluation.outputs, ulps):
            yield list(map(np.less_equal, gaps, margins))

    def tolerance_hint(self, differences: Sequence[compare.Difference]) -> str | None:
        """Advice, if the differences are what another math library or another order of summing gives."""
        op, graph = self.judge.op, self.graph
        if graph is None or any(difference.wrong is None for difference in differences):
            return None
        functions = [expr for expr in graph.exprs if expr.op in APPROXIMATE]
        inexact = [f"np.{OPERATIONS[expr.op].numpy.__name__} at {expr.origin}" for expr in functions]
        sums = [
            stage
            for stage in graph.stages
            if isinstance(stage, Reduce) and stage.op == "add" and stage.dtype.kind == "f"
        ]
        inexact += [f"the float sum at {stage.origin}" for stage in sums]
        calls = ((_OWN_ALGORITHM.search(e.origin.text), e.origin) for e in graph.exprs if e.dtype.kind == "f")
        inexact += [f"{call[0]} at {origin}" for call, origin in calls if call]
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


def _count(differences: Sequence[compare.Difference]) -> int:
    return sum(difference.count for difference in differences)


def _is_near(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Floats that differ in their last bits alone. Whole numbers are a plugin's integers, and must not."""
    if expected.dtype.kind != "f":
        return np.zeros(expected.shape, bool)
    share = min(_ANY_ROUNDING_ULPS * float(np.finfo(expected.dtype).eps), 2.0**-10)
    is_near = rounding.distance(expected, actual) <= share * rounding.magnitude(expected)
    return is_near & (expected != np.rint(expected))

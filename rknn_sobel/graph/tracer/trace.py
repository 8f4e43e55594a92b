"""``trace``: from an op and its attributes to a graph."""

from __future__ import annotations

import contextlib
import sys
import time
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import Error, InputError, SpecError, UnsupportedError
from rknn_sobel.graph.builder import Builder
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import FLOAT32, Origin, walk
from rknn_sobel.graph.lowering import lower
from rknn_sobel.graph.passes.fixed_loops import is_better_unrolled
from rknn_sobel.graph.passes.merge_duplicates import merge_duplicates
from rknn_sobel.graph.passes.narrow_floats import narrow_floats
from rknn_sobel.graph.passes.narrow_sorts import narrow_sorts
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import Dims, Node, scope
from rknn_sobel.graph.tracer import overflow
from rknn_sobel.graph.tracer import shapes as moves
from rknn_sobel.graph.tracer.array import Array, as_node
from rknn_sobel.graph.tracer.histograms import close_lengths
from rknn_sobel.graph.tracer.namespace import with_proxies
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.numbers import size as as_number
from rknn_sobel.graph.tracer.open_lengths import OpenLengths
from rknn_sobel.graph.tracer.plans import Lessons
from rknn_sobel.graph.tracer.state import (
    MOST_SECONDS,
    STATE,
    NeedsAnswer,
    NeedsPlan,
    NeedsTracing,
    NeedsValues,
    Refusal,
    State,
    agree,
    is_the_spec,
    node,
    require,
)
from rknn_sobel.graph.tracer.ufuncs import cast
from rknn_sobel.graph.tracer.watch import watched
from rknn_sobel.spec import Attrs, AttrValue, Dim, Op, Shape, TensorSpec, numpy2
from rknn_sobel.spec.layout import DECLARED, PLANAR, Arrangement, Layout

_MOST_AXES = 6
_WITHOUT_LOOPS = ("ascend --app",)  # for these backends, a fixed loop is always unrolled
_WITH_SLOW_LOOPS = ("ascend",)  # and for these, where that is better


@dataclass(frozen=True)
class Wire:
    """Trace the op as the RKNN runtime meets it: all tensors are float32, in the ``arrangement``'s layouts.

    ``planar`` is short for an arrangement in which the tensors of these names are ``[N,c,H,W]``.
    """

    planar: frozenset[str] = frozenset()
    arrangement: Arrangement = field(default_factory=Arrangement)

    def layout_of(self, tensor: TensorSpec) -> Layout:
        return PLANAR if tensor.name in self.planar else self.arrangement[tensor]


def trace(
    op: Op,
    attrs: Attrs | None = None,
    *,
    shapes: Sequence[Shape] | None = None,
    wire: Wire | None = None,
    backend: str = "cpu",
    fix: Collection[str] = (),
) -> Graph:
    """The graph of an op, for all sizes that pass its checks.

    ``shapes`` (in the spec's layout) give only the number of inputs and the ranks that ``...`` leaves open.
    ``fix`` names attributes and sizes to fix although tracing does not need their values; sizes take theirs
    from ``shapes``. ``backend`` is for the message if the spec is refused, and may have no loops.
    """
    graph = _trace(op, attrs, shapes, wire, backend, fix, rolls=backend not in _WITHOUT_LOOPS)
    if backend in _WITH_SLOW_LOOPS and is_better_unrolled(graph):
        with contextlib.suppress(UnsupportedError):
            return _trace(op, attrs, shapes, wire, backend, fix, rolls=False)
    return graph


def _trace(
    op: Op,
    attrs: Attrs | None,
    shapes: Sequence[Shape] | None,
    wire: Wire | None,
    backend: str,
    fix: Collection[str],
    rolls: bool,
) -> Graph:
    values = op.coerce_attrs(attrs)
    if shapes is None and any(tensor.group for tensor in op.inputs):
        shapes = op.example_shapes(values)
    fixed = {name for name, attr in op.attrs.items() if attr.kind is str or name in fix} | op.shape_attrs
    sizes = op.bind(shapes, values) if shapes is not None else {}
    known: dict[str, Any] = {name: sizes[name] for name in fix if name in sizes}
    known |= {name: values[name] for name in op.shape_attrs}
    ranks = [len(tensor.dims) for tensor in op.inputs] if shapes is None else [len(shape) for shape in shapes]
    code = op.function.__code__
    start = Origin(Path(code.co_filename).name, code.co_firstlineno)
    traced_constants: set[Origin] = set()
    answers: list[bool] = []
    lessons = Lessons()
    deadline = time.monotonic() + MOST_SECONDS
    lengths = OpenLengths()

    def attempt(*guesses: bool) -> Graph:
        constants = traced_constants.union(*(plan.constants for plan in lessons.plans.values()))
        state = State(
            start,
            sys._getframe(),
            constants,
            [*answers, *guesses],
            _fixable(op, sizes),
            lessons,
            rolls,
            deadline,
        )
        state.open_lengths, lengths.origins = lengths, {}
        token = STATE.set(state)
        try:
            return _Attempt(op, values, fixed, known, ranks, wire, state).run()
        except (Refusal, Exception) as error:
            if not (guesses and _is_raised_by_spec(error)) and state.replan(error):
                raise NeedsPlan from None
            raise
        finally:
            STATE.reset(token)

    while True:
        try:
            try:
                return attempt()
            except NeedsAnswer as needed:
                answers.append(_answer_to_guard(attempt, needed.refusal))
        except NeedsValues as needed:
            fixed |= needed.attrs
            known |= {name: sizes[name] for name in needed.attrs & sizes.keys()}
            answers.clear()
            lessons.plans.clear()
        except NeedsPlan:
            answers.clear()
        except NeedsTracing as needed:
            if needed.origin in traced_constants:
                raise needed.origin.refusal(
                    "writing traced values into this constant array", backend
                ) from None
            traced_constants.add(needed.origin)
        except Refusal as refusal:
            raise refusal.origin.refusal(refusal.construct, backend) from None
        except Error:
            raise
        except (Exception, SystemExit) as error:
            raise _explain(error, op, values, shapes, backend, start) from error


def _fixable(op: Op, sizes: Mapping[str, int]) -> set[str]:
    """The sizes under ``...`` that are small enough to count axes, as the length of a row of indices does.

    Such a graph is made for one rank already, so it may be made for one value of these too.
    """
    under_dots = tuple(f"{tensor.name}_" for tensor in op.inputs if tensor.group == tensor.name)
    return {name for name, size in sizes.items() if name.startswith(under_dots) and size <= _MOST_AXES}


def _is_raised_by_spec(error: BaseException) -> bool:
    return is_the_spec(traceback.extract_tb(error.__traceback__)[-1].filename)


def _answer_to_guard(attempt: Callable[[bool], Graph], refusal: Refusal) -> bool:
    """A graph has no branches. But an ``assert`` or an ``if H < 3: raise`` has only one way on."""

    def raises(guess: bool) -> bool:
        try:
            attempt(guess)
        except (NeedsAnswer, Refusal, Error):
            return False
        except Exception as error:
            return _is_raised_by_spec(error)
        return False

    ways_on = [guess for guess in (True, False) if not raises(guess)]
    if len(ways_on) != 1:
        raise refusal
    return ways_on[0]


def trace_for(
    op: Op, attrs: Attrs | None, shapes: Sequence[Shape], *, wire: Wire | None = None, backend: str = "cpu"
) -> Graph:
    """The most general graph that serves these shapes, which are in the spec's layout.

    Tracing assumes that no slice is empty and that a named size is not broadcast. Where that is not so, the
    sizes that are 1 are fixed, and failing that all of them.
    """
    sizes = op.bind(shapes, attrs)
    for fix in ((), [name for name, size in sizes.items() if size == 1]):
        graph = trace(op, attrs, shapes=shapes, wire=wire, backend=backend, fix=fix)
        if graph.failed_check(sizes) is None:
            return graph
    return trace(op, attrs, shapes=shapes, wire=wire, backend=backend, fix=sizes)


@dataclass
class _Attempt:
    op: Op
    values: dict[str, AttrValue]
    fixed: set[str]
    known: dict[str, int]
    ranks: list[int]
    wire: Wire | None
    state: State

    def run(self) -> Graph:
        op = self.op
        tensors = op.inputs_for(len(self.ranks))
        inputs = [self._input(tensor, rank) for tensor, rank in zip(tensors, self.ranks, strict=True)]
        arrays = [Array(self._from_wire(*each)) for each in zip(tensors, self.ranks, inputs, strict=True)]
        attrs = {name: self._attribute(name, value) for name, value in self.values.items()}
        with numpy2.semantics():
            returned = watched(lambda: with_proxies(op.function)(*arrays, **attrs))
        if self.state.doubt:
            raise self.state.doubt
        self.state.check_innermost(None)
        self.state.collect_names()
        results = zip(op.outputs, op.split_results(returned), strict=True)
        outputs = {tensor.name: self._output(tensor, as_node(result)) for tensor, result in results}
        if any(size.constant == 0 for x in walk(outputs.values()) for size in x.shape):
            raise Refusal("an empty array")
        builder = Builder(self.state.start)
        fixed = {name: value for name, value in self.values.items() if name in self.fixed}
        free = {n: len(v) if isinstance(v, tuple) else None for n, v in self.values.items() if n not in fixed}
        computed = {name: formula for formula, name in self.state.computed_sizes.items()}
        checks = list(self.state.checks)
        graph = Graph(
            op, *lower(inputs, outputs, builder, self.state.tick), checks, computed, fixed, free, builder
        )
        close_lengths(graph)
        overflow.fix_wide_attributes(graph, self.values)
        graph.checks += overflow.index_checks(graph)
        return narrow_sorts(narrow_floats(merge_duplicates(graph)))

    def _dims(self, dims: Sequence[Dim] | None) -> Dims:
        return tuple(dim.substitute(self.known) for dim in dims or ())

    def _layout(self, tensor: TensorSpec) -> Layout:
        return self.wire.layout_of(tensor) if self.wire else DECLARED

    def _input(self, tensor: TensorSpec, rank: int) -> Node:
        shape = self._dims(tensor.with_rank(rank))
        for size in shape:
            require(size - 1, f"{tensor.name} is empty")
        stored = tuple(map(Dim.of, self._layout(tensor).stored_shape(shape)))
        return node("input", FLOAT32 if self.wire else tensor.dtype, stored, value=tensor.name)

    def _from_wire(self, tensor: TensorSpec, rank: int, x: Node) -> Node:
        shape = tuple(map(as_number, self._dims(tensor.with_rank(rank))))
        x = as_node(self._layout(tensor).load(Array(x), shape))
        if x.dtype != tensor.dtype and tensor.dtype.kind in "iu":
            return moves.elementwise("saturate", x, dtype=tensor.dtype)
        return cast(x, tensor.dtype)

    def _attribute(self, name: str, value: AttrValue) -> Any:
        if name in self.fixed:
            return value
        kind = self.op.attrs[name].kind
        if isinstance(value, tuple):
            return tuple(Number(Scalar("attr", kind, value=(name, at))) for at in range(len(value)))
        return Number(Scalar("attr", kind, value=(name, None)))

    def _output(self, tensor: TensorSpec, x: Node) -> Node:
        self.op.check_result_dtype(tensor, x.dtype)
        declared = self.op.declared_output(tensor, self.ranks)
        if declared is not None:
            shape = self._dims(declared)
            try:
                for have, want in zip(x.shape, shape, strict=True):
                    agree(have, want)
                    require(want - 1, "the output is empty")
            except ValueError:
                raise SpecError(
                    f"{self.op.location}: {self.op.name} returns shape {list(x.shape)} for {tensor.name}, "
                    f"which is declared {tensor}. Fix the function or the signature."
                ) from None
            x = moves.broadcast(x, shape)
        x = as_node(self._layout(tensor).store(Array(x)))
        if scope(x):
            raise Refusal("returning a value from inside a loop that none of its variables carries out")
        return cast(x, FLOAT32) if self.wire else x


def _explain(
    error: BaseException, op: Op, attrs: Attrs, shapes: Sequence[Shape] | None, backend: str, start: Origin
) -> InputError:
    """Tracing raised. If NumPy raises too, the spec is wrong; otherwise it only cannot be traced."""
    try:
        sample = zip(op.inputs, shapes or op.example_shapes(attrs), strict=False)
        op.evaluate([np.zeros(shape, tensor.dtype) for tensor, shape in sample], attrs)
    except InputError as failure:
        return failure
    frames = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == op.source_file]
    origin = Origin(start.file, frames[-1].lineno or 0, frames[-1].line or "") if frames else start
    cause = f"{type(error).__name__}: {next(iter(str(error).strip().splitlines()), '')}"
    return origin.refusal(f"`{origin.text or op.name}` ({cause[:120]})", backend)

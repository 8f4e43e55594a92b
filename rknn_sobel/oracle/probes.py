"""The few small inputs on which a fresh kernel must agree with its function."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError, MismatchError
from rknn_sobel.graph import Graph
from rknn_sobel.oracle import compare, inputs, interpreter, rounding, sizes
from rknn_sobel.oracle.builds import Build, Kernel
from rknn_sobel.oracle.judge import Case, Judge
from rknn_sobel.spec import Attrs, Shape, TensorSpec, value_ranges, wire
from rknn_sobel.spec.layout import DECLARED, Layout
from rknn_sobel.spec.signature import evaluate_shape

# The named sizes, innermost first: odd and wider than any vector; even and tall; and tiny.
_WIDE, _TALL, _TINY = (71, 5, 3, 2), (12, 66, 2, 3), (3, 2, 1)
_SMALLER = (19, 7, 3)  # limits on every size, for a spec whose work grows fast
# The bounds of floats and of integers. None is 0, where most functions agree with most others.
_POSITIVE, _SIGNED, _PIXELS = ((0.05, 1), (1, 229)), ((-4, 4), (-(2**24), 2**24)), ((0, 255), (-100, 100))
_CHEAP, _COSTLY, _MOST_INTERPRETED, _MOST_WORK = 1 << 22, 1 << 24, 1 << 27, 1 << 32
_MOST_ELEMENTS = 1 << 26
_UNWRITTEN = 0xA5


def try_out(build: Build, backend: str) -> str:
    """Raise ``MismatchError`` on a wrong result. If nothing could be compared, say why."""
    trial = _Trial(build, backend)
    probes = [(_WIDE, _POSITIVE, build.attrs), (_TALL, _SIGNED, build.attrs), (_TINY, _PIXELS, build.attrs)]
    probes += [(_WIDE, _PIXELS, attrs) for attrs in _other_attrs(build.graph, build.attrs)]
    for seed, (wanted, bounds, attrs) in enumerate(probes):
        if trial.work < _COSTLY or not trial.compared:
            trial.run(wanted, bounds, attrs, seed)
    return "" if trial.compared else trial.obstacle


def _other_attrs(graph: Graph, attrs: Attrs) -> Iterator[Attrs]:
    """The attributes that are read at run time may take any value: larger ones, and smaller ones."""

    def moved(value: Any, step: int) -> Any:
        if isinstance(value, tuple):
            return tuple(moved(item, step) for item in value)
        return value + step if isinstance(value, int) else value * 1.5**step if value else 0.375 * step

    for step in (1, -1) if graph.runtime_attrs else ():
        with contextlib.suppress(InputError):
            yield graph.op.coerce_attrs({**attrs, **{n: moved(attrs[n], step) for n in graph.runtime_attrs}})


class _Trial:
    def __init__(self, build: Build, backend: str) -> None:
        self.build, self.backend, self.graph, self.op = build, backend, build.graph, build.graph.op
        self.kernel: Kernel | None = build.make_kernel() if build.make_kernel else None
        self.compared, self.work = False, 0
        self.obstacle = "no valid shapes were found. Give rs.op an example=."
        # The inputs' dimensions in the spec's layout.
        self.dims = [
            self._layout(tensor).spec_shape(tensor, buffer.shape)  # type: ignore[arg-type]
            for tensor, buffer in zip(self.op.inputs, self.graph.inputs, strict=False)
        ]

    def _layout(self, tensor: TensorSpec) -> Layout:
        return self.build.wire.layout_of(tensor) if self.build.wire else DECLARED

    def run(self, wanted: Sequence[int], bounds: Any, attrs: Attrs, seed: int) -> None:
        for shapes, work in self._shapes(wanted, attrs):
            limit = _MOST_WORK if self.kernel else _MOST_INTERPRETED
            if work > limit or inputs.element_count(shapes) > _MOST_ELEMENTS:
                self.obstacle = "even its smallest input is too large to try. Run rknn-sobel check."
            elif case := self._case(shapes, bounds, attrs, seed):
                self.work = work
                self._compare(case)
                for other in case.follow_ups():
                    self._compare(other)
                return

    def _shapes(self, wanted: Sequence[int], attrs: Attrs) -> Iterator[tuple[list[Shape], int]]:
        """Input shapes that the graph serves, best first, each with its work."""
        dims: Any = self.dims
        names = list(dict.fromkeys(dim.name for shape in dims for dim in reversed(shape) if dim.name))
        costly = []
        for limit in (max(wanted), *_SMALLER):
            targets = itertools.chain(wanted, itertools.cycle(wanted[2:]))
            near = {name: min(size, limit) for name, size in zip(names, targets, strict=False)}
            if (found := sizes.served_near(self.graph, near)) is not None:
                for shapes, work in self._costed([evaluate_shape(shape, found) for shape in dims], attrs):
                    if work > _CHEAP:
                        costly.append((shapes, work))
                    else:
                        yield shapes, work
        if costly:  # where smaller sizes save little, as with an output of fixed size, the wide ones stay
            least = min(work for _, work in costly)
            yield next(each for each in costly if each[1] <= 2 * least)
        for known in filter(None, (self.op.example, self.build.shapes)):
            yield from self._costed(list(known), attrs)

    def _costed(self, shapes: list[Shape], attrs: Attrs) -> Iterator[tuple[list[Shape], int]]:
        try:
            self.op.bind(shapes, attrs)
            stored = [self._layout(t).stored_shape(s) for t, s in zip(self.op.inputs, shapes, strict=False)]
            work = sizes.work(self.graph, stored, attrs) if self.graph.serves(stored) else None
        except InputError:
            return
        if work is not None:
            yield shapes, work

    def _case(self, shapes: list[Shape], bounds: Any, attrs: Attrs, seed: int) -> Case | None:
        """The first inputs that the function takes. Those after the first are valid as indices."""
        generator = np.random.default_rng(seed)
        judge = Judge(self.op, attrs, [] if self.build.wire else [self.graph])
        indices = inputs.index_bounds(shapes, attrs, signed=bounds is _SIGNED)
        fallbacks = [(bounds[0], each) for each in indices] + [((0.05, 1), (0, 1)), ((0.05, 1), (1, 2))]
        for floats, integers in (bounds, *fallbacks):
            arrays = []
            for tensor, shape in zip(self.op.inputs, shapes, strict=False):
                usual = {"f": floats, "b": (0, 1)}.get(tensor.dtype.kind, integers)
                within = self.op.ranges.get(tensor.name, usual)
                arrays.append(value_ranges.draw(generator, shape, tensor.dtype, within))
            try:
                return judge.case(compare.as_plugin_sees(self.op, arrays) if self.build.wire else arrays)
            except InputError as error:
                cause = str(error).partition(". Fix ")[0]
                self.obstacle = f"it fails on every input tried ({cause}). Give rs.op ranges= or an example=."
        return None

    def _compare(self, case: Case) -> None:
        actual, is_plugin = self._results(case), self.build.wire is not None
        expected = [wire.to_float32(result) for result in case.expected] if is_plugin else case.expected
        if self.work > _COSTLY and any(expr.dtype.kind == "f" for expr in self.graph.exprs):
            # Telling which values rounding explains would take long.
            share = max(map(_share_far_off, expected, actual))
            if not share or self.work > _MOST_INTERPRETED:
                self.compared |= not share
                self.obstacle = "its results differ, but it is too large to tell why. Run rknn-sobel check."
                return
        self.compared = True
        if found := case.verdict(actual, plugin=is_plugin, may_flush=True, any_rounding=True).differences:
            raise MismatchError(self._message(case, found[0]))

    def _results(self, case: Case) -> list[np.ndarray]:
        """The kernel's, in the spec's layout."""
        op, attrs, arrays = self.op, case.judge.attrs, case.arrays
        if self.build.wire:
            pairs = zip(op.inputs, arrays, strict=False)
            arrays = [wire.to_float32(self._layout(tensor).store(array)) for tensor, array in pairs]
        arrays = [np.array(array, order="C") for array in arrays]
        if self.kernel is None:
            outputs = interpreter.evaluate(self.graph, arrays, attrs).outputs
        else:
            binding = self.graph.bind([array.shape for array in arrays], attrs)
            made = zip(binding.output_shapes, self.graph.outputs, strict=True)
            outputs = [np.empty(shape, stage.dtype) for shape, stage in made]
            for output in outputs:
                output.reshape(-1).view(np.uint8).fill(1 if output.dtype == bool else _UNWRITTEN)
            self.kernel(arrays, outputs, binding)
        triples = zip(op.outputs, outputs, case.expected, strict=True)
        return [self._layout(tensor).load(output, like.shape) for tensor, output, like in triples]

    def _message(self, case: Case, difference: compare.Difference) -> str:
        op, attrs = self.op, case.judge.attrs
        given = [
            f"{tensor.name} = {compare.describe(array)} from {array.min():.3g} to {array.max():.3g}"
            for tensor, array in zip(op.inputs, case.arrays, strict=False)
        ]
        given += [f"{name} = {attrs[name]!r}" for name in self.graph.runtime_attrs]
        fix = "Build with --backend numpy; rknn-sobel check finds the smallest failing case"
        with contextlib.suppress(InputError):
            if compare.differences(op, case.expected, op.evaluate(case.arrays, attrs)):
                fix = "Two calls of the function differ too: take out what is random, or kept between calls"
        return (
            f"{op.location}: {op.name} cannot be compiled for '{self.backend}', since the kernel does not "
            f"compute what the function does. With random {', '.join(given)}, {difference}. {fix}."
        )


def _share_far_off(expected: np.ndarray, actual: np.ndarray) -> float:
    """The share of the values that are off by more than a thousandth of their usual size."""
    if expected.shape != actual.shape:
        return 1
    finite = np.abs(expected[np.isfinite(expected)].astype(np.float64))
    usual = finite.mean() if finite.size else 0
    gaps = rounding.distance(expected, actual)
    return float(np.mean(gaps > usual / 1000))

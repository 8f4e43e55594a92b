"""The cross-NPU test: the spec, the three RKNN plugins and the Ascend C project, on the same inputs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel import api
from rknn_sobel.errors import BuildError, InputError, RunError, SpecError, ToolMissingError, UnsupportedError
from rknn_sobel.oracle import compare, inputs
from rknn_sobel.oracle.judge import Case, Judge, Verdict
from rknn_sobel.spec import Op, format_shape
from rknn_sobel.support.files import StrPath
from rknn_sobel.verify import runners
from rknn_sobel.verify.board_warnings import board_warnings
from rknn_sobel.verify.report import Failure, Report, Result, Status

_LEAST_ROUNDS = 4  # of each kind of input: a signature that fixes every size has only one shape
_SHRINK_TRIES = 120  # each is a new model and session; a few dozen reach the least size


def check(
    op: Op | StrPath,
    backends: Iterable[str] | None = None,
    *,
    attrs: Mapping[str, Any] | None = None,
    device: str | None = None,
    soc: str | None = None,
    project: StrPath | None = None,
    folder: StrPath | None = None,
) -> Report:
    """Raise ``AssertionError``, with the smallest failing case, unless every backend equals the spec.

    A backend that cannot run here, or that refuses the spec, fails only if ``backends`` names it. ``project``
    is an Ascend C project to check in place of a fresh one. The failing case's files go under ``folder``,
    by default a new temporary one.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    report = Checker(api.load_op(op), attrs, backends, device=device, soc=soc, project=project).run(folder)
    if report.exit_code:
        raise AssertionError(str(report))
    return report


class Checker:
    """Making one runs the spec on every case. ``steps`` is how often ``run`` will call its ``on_step``."""

    def __init__(
        self,
        op: Op,
        attrs: Mapping[str, Any] | None = None,
        backends: Iterable[str] | None = None,
        *,
        device: str | None = None,
        soc: str | None = None,
        project: StrPath | None = None,
    ) -> None:
        self._required = [backends] if isinstance(backends, str) else list(backends or ())
        if unknown := [name for name in self._required if name not in api.BACKENDS]:
            raise InputError(f"unknown backend {unknown[0]!r}. Choose from {', '.join(api.BACKENDS)}.")
        self._required += ["ascend"] * (project is not None)
        self.judge = Judge(op, op.coerce_attrs(attrs))
        folder = None if project is None else Path(project)
        self.runners = {
            backend: runners.runner_for(op, self.judge.attrs, backend, device, soc, folder)
            for backend in api.BACKENDS
            if backend in (self._required or api.BACKENDS)
        }
        self.notes: list[str] = []
        self.cases = self._cases()
        self.steps = len(self.cases) * len(self.runners)

    def _cases(self) -> list[Case]:
        op, attrs = self.judge.op, self.judge.attrs
        work = functools.partial(self.judge.work, slow_sorts="ascend" in self.runners)
        shapes = inputs.edge_shapes(op, attrs, work)
        rejected = [(", ".join(map(format_shape, given)), why) for given, why in shapes.rejected]
        cases = []
        seeds = range(math.ceil(_LEAST_ROUNDS / len(shapes.valid)))
        for given, kind, seed in itertools.product(shapes.valid, inputs.KINDS, seeds):
            try:
                cases.append(self.judge.case_with_valid_indices(inputs.arrays(op, given, kind, seed), kind))
            except InputError as error:
                rejected.append((f"{', '.join(map(format_shape, given))} ({kind})", str(error)))
        if not cases:
            raise SpecError(rejected[-1][1])
        if rejected:
            self.notes.append(
                f"the spec itself fails on {len(rejected)} input(s) that its signature allows, which are "
                f"left out. On {rejected[0][0]}: {rejected[0][1]}"
            )
        if wrapped := [case for case in cases if case.kind not in inputs.KINDS]:
            self.notes.append(
                f"the spec itself fails on the integers of {len(wrapped)} input(s), as NumPy does on an "
                f"index out of range. Smaller ones stand in, as in {wrapped[-1]}. To choose them, give "
                "rs.op ranges=."
            )
        return cases

    def run(self, folder: StrPath | None = None, on_step: Callable[[], object] = lambda: None) -> Report:
        shapes = {tuple(case.shapes) for case in self.cases}
        report = Report(self.judge.op, self.judge.attrs, len(shapes), len(self.cases), notes=list(self.notes))
        report.results.append(self._check_spec())
        if report.exit_code:
            return report
        for backend, runner in self.runners.items():
            result = Result(backend, runner.title, required=backend in self._required)
            runner.verifies_build = False
            with runner:
                trial = _Trial(runner, result)
                trial.run(self.cases, on_step)
                report.notes += trial.notes(self.cases)
                if result.failure is not None:
                    folder = folder or tempfile.mkdtemp(prefix="rknn-sobel-check-")
                    trial.explain(result.failure, self.cases, Path(folder) / f"{report.op.name}-{backend}")
            report.results.append(result)
        report.notes += self._cast_notes()
        report.warnings += board_warnings(self.judge, self.cases, self.runners)
        return report

    def _check_spec(self) -> Result:
        """A function whose result changes from call to call cannot be a reference."""
        op = self.judge.op
        result = Result("spec", "the spec", required=True, ran_on=f"NumPy {np.__version__}")
        for case in self.cases:
            if found := compare.differences(op, case.expected, op.evaluate(case.arrays, self.judge.attrs)):
                result.status, result.failure = Status.FAILED, Failure(case, found)
                result.reason = str(result.failure)
                result.hint = (
                    "two calls with the same inputs differ. Take out what is random or uninitialised."
                )
                break
            result.cases += 1
        return result

    def _cast_notes(self) -> list[str]:
        count = sum(case.unspecified_count() for case in self.cases)
        return [
            f"{cast.origin} casts floats such as {cast.example:.6g} to {cast.dtype}, which cannot hold them. "
            f"The result is unspecified and differs between chips, so {count:,} values were not compared. "
            "Use np.clip before the cast, and np.where(x == x, x, 0) for NaN."
            for cast in self.judge.unfit_casts.values()
        ]


class _Trial:
    """One backend on the cases. It fills in ``result``."""

    def __init__(self, runner: runners.Runner, result: Result) -> None:
        self.runner, self.result = runner, result
        self._verdicts: list[tuple[Case, Verdict]] = []

    def run(self, cases: Sequence[Case], on_step: Callable[[], object]) -> None:
        result, refused = self.result, []
        for case in cases:
            try:
                if result.status is Status.PASSED and case.shapes not in refused:
                    result.failure = self._failure(case)
                    result.ran_on = self.runner.place
                    result.status = Status.FAILED if result.failure else Status.PASSED
                    result.cases += result.failure is None
            except UnsupportedError as error:  # perhaps of these shapes alone
                refused.append(case.shapes)
                result.reason = str(error)
            except (ToolMissingError, BuildError) as error:
                result.status = Status.FAILED if isinstance(error, BuildError) else Status.UNAVAILABLE
                result.reason = str(error)
            on_step()
        if refused and result.status is Status.PASSED:
            if result.cases:
                result.reason = f"{len(refused)} of the shapes are refused: {result.reason}"
            else:
                result.status = Status.REFUSED

    def _failure(self, case: Case) -> Failure | None:
        return self._own_failure(case) or next(filter(None, map(self._own_failure, case.follow_ups())), None)

    def _own_failure(self, case: Case) -> Failure | None:
        try:
            actual = self.runner(case.arrays)
        except RunError as error:
            return Failure(case, [], str(error))
        verdict = case.verdict(
            actual, plugin=self.runner.is_plugin, may_flush=self.result.backend == "opencl"
        )
        self._verdicts.append((case, verdict))
        return Failure(case, verdict.differences) if verdict.differences else None

    def notes(self, cases: Sequence[Case]) -> Iterator[str]:
        """What differed from NumPy, and why that is not wrong."""
        title, verdicts = self.runner.title, self._verdicts
        if flushed := sum(verdict.flushed for _, verdict in verdicts):
            yield (
                f"the OpenCL device flushes denormals to zero, as it may. That changed {flushed:,} values, "
                "which are not counted as wrong."
            )
        if reordered := sum(verdict.reordered for _, verdict in verdicts):
            yield (
                f"{reordered:,} values of the {title} depend on what NumPy leaves open, such as the order of "
                "ties, a search in an unsorted table, or an FFT of infinities. They are compared with our "
                "own choice, which for an order is the stable, fully sorted one."
            )
        if loose := [
            (case, verdict.ill_conditioned) for case, verdict in verdicts if verdict.ill_conditioned
        ]:
            total = sum(result.size for case in cases for result in case.expected)
            yield (
                f"{sum(count for _, count in loose):,} of the {title}'s {total:,} values are beyond the "
                "tolerance, but ill-conditioned: the last bits of the spec's own arithmetic move them as "
                "far, so they are not counted as wrong. Most are on "
                f"{max(loose, key=lambda each: each[1])[0]}. If the op gets such inputs, widen its "
                "tolerance. If not, give rs.op ranges=."
            )

    def explain(self, failure: Failure, cases: Sequence[Case], folder: Path) -> None:
        from rknn_sobel.verify import failure_files

        smallest = self._shrink(failure)
        large = [case for case in cases if case.shapes == cases[-1].shapes != smallest.case.shapes]
        large.sort(key=lambda case: case.kind != "scene")
        largest = next(filter(None, map(self._failure_if_any, large)), None)
        self.result.failure, self.result.reason = smallest, str(smallest)
        if smallest.differences:
            self.result.hint = smallest.case.tolerance_hint(smallest.differences)
        self.result.files = failure_files.write(folder, smallest.case.judge.op, smallest, largest)

    def _failure_if_any(self, case: Case) -> Failure | None:
        with contextlib.suppress(InputError, BuildError):
            return self._failure(case)
        return None

    def _shrink(self, failure: Failure) -> Failure:
        tries = iter(range(_SHRINK_TRIES))
        while True:
            candidates = (case for _, case in zip(tries, _crops(failure.case), strict=False))
            smaller = next(filter(None, map(self._failure_if_any, candidates)), None)
            if smaller is None:
                return failure
            failure = smaller


def _crops(case: Case) -> Iterator[Case]:
    """Smaller cases: the start of each array, and its end."""
    for shapes in inputs.smaller_shapes(case.judge.op, case.judge.attrs, case.shapes):
        for at_end in (False, True):
            arrays = [
                np.array(array[tuple(slice(-size, None) if at_end else slice(size) for size in shape)])
                for array, shape in zip(case.arrays, shapes, strict=True)
            ]
            with contextlib.suppress(InputError):
                yield case.judge.case(arrays, case.kind)

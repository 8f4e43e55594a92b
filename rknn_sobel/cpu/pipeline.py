"""A schedule, applied to its definitions and compiled by Halide."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path

import halide as hl

from rknn_sobel.cpu.halide_funcs import Definitions
from rknn_sobel.cpu.schedule import BLOCK, Nest, Schedule
from rknn_sobel.cpu.vectorize import Step
from rknn_sobel.errors import BuildError
from rknn_sobel.graph import Map
from rknn_sobel.support.cache import log_path

# csrc/cpu has the little that the code needs of a runtime, and the caller has checked every size.
_FEATURES = "strict_float-user_context-no_runtime-no_asserts-no_bounds_query"
_MOST_ROWS = 256  # in a strip that slides: it bounds a ring buffer that Halide fails to fold
_TILE = 32  # vectors of running totals, few enough to stay in the L1 cache

_GUARD, _OVERLAP = hl.TailStrategy.GuardWithIf, hl.TailStrategy.ShiftInwards


def compile_object(schedule: Schedule, name: str, path: Path) -> None:
    """``<name>_argv`` takes a context, the number of tasks, the sizes, the parameters and the tensors."""

    def attempt(prefetches: bool) -> None:
        pipeline, arguments = _Pipeline(schedule).finish(prefetches)
        unrolling = "-enable_llvm_loop_opt" * prefetches  # or each vector's prefetches stay a loop
        target = hl.Target(f"{schedule.target.halide}-{_FEATURES}{unrolling}")
        pipeline.compile_to({hl.OutputFileType.object: str(path)}, arguments, name, target)

    # Where Halide finds that a prefetched input makes no difference, as in x - x, it warns or fails.
    # Arm gets none: their worth there is not measured.
    if schedule.target.is_x86 and not schedule.any_size and any(step.streams() for step in schedule.steps):
        with contextlib.redirect_stdout(io.StringIO()) as warnings, contextlib.suppress(hl.HalideError):
            attempt(prefetches=True)
        if path.exists() and path.stat().st_size and not warnings.getvalue():
            return
    try:
        attempt(prefetches=False)
    except hl.HalideError as error:
        log = log_path("halide")
        log.write_text(f"{error}\n{schedule}\n{schedule.graph}\n")
        raise BuildError(
            f"Halide failed on {schedule.graph.op.name}. Use --backend numpy, and report the log {log}."
        ) from error


class _Pipeline(Definitions):
    def finish(self, prefetches: bool) -> tuple[hl.Pipeline, list[hl.Argument]]:
        self.prefetches = prefetches
        self.tasks = hl.Param(hl.Int(32), "tasks")
        outputs = []
        for nest in self.schedule.nests:
            self._schedule(nest)
            if nest.root.lead in self.schedule.outputs:
                outputs.append(self.funcs[nest.root])
                self._make_dense(nest.root)
        scalars = [self.tasks, *self.sizes.values(), *self.params.values()]
        return hl.Pipeline(outputs), [*scalars, *self.inputs.values()]

    def _make_dense(self, step: Step) -> None:
        for number, buffer in enumerate(self.funcs[step].output_buffers()):
            stride = hl.i32(1)
            for at, extent in enumerate(reversed(step.extents.values())):
                if number == 0:  # the others' bounds follow
                    buffer.dim(at).set_bounds(0, self.value(extent))
                buffer.dim(at).set_stride(stride)
                stride = stride * self.value(extent)

    def _schedule(self, nest: Nest) -> None:
        root = self.funcs[nest.root].compute_root()
        self._store(nest.root, (), None)
        if not nest.root.is_plain:
            for stage, loops in self._arrange(nest.root, None):
                self._share(stage, loops, False)
            return
        ((_, loops),) = self._arrange(nest.root, nest.blocked, is_root=True)
        depth = len(nest.shared_loops) or len(loops)
        slides = any(fusion.slides for fusion in nest.fused.values())
        task = self._share(root, loops[:depth], slides)
        for step, fusion in nest.fused.items():
            func, level = self.funcs[step], len(fusion.axes) - 1
            func.compute_at(root, loops[level][0])
            if fusion.slides:
                func.store_at(root, loops[level - 1][0] if level >= depth else task)
            else:
                func.hoist_storage(root, task)
            self._store(step, fusion.axes, nest.blocked_axis(step))
            self._arrange(step, nest.blocked_axis(step))

    def _store(self, step: Step, followed: Sequence[str], blocked: str | None) -> None:
        """Rows are computed whole, so that their last vector has room to overlap."""
        func = self.funcs[step]
        for axis, extent in step.extents.items():
            if axis not in followed:
                func.bound(self.vars[axis], 0, self.value(extent))
        if blocked:
            func.bound_extent(self.vars[blocked], BLOCK)
        if step.lead not in self.schedule.outputs and not step.interleaved and len(step.extents) > 1:
            order = list(reversed(step.extents))  # a plane for each channel, unless they form the block
            order.sort(key=lambda axis: (axis != blocked, axis in step.small))
            func.reorder_storage(*(self.vars[axis] for axis in order))
            if order[0] == step.vector != blocked:
                func.align_storage(self.vars[order[0]], step.lanes)

    def _share(self, stage: hl.Stage, loops: Sequence[tuple[hl.Var, hl.Expr]], slides: bool) -> hl.Var:
        """Cut the last loop into strips, and make one parallel loop of the strips and the loops outside."""
        task = hl.Var("task")
        if not loops:
            return task
        *outer, (last, extent) = loops
        strips = hl.i32(self.tasks)
        for _, count in outer:
            strips = (strips - 1) / count + 1
        rows = (extent - 1) / hl.max(strips, 1) + 1
        stage.split(last, task, last, hl.clamp(rows, 1, _MOST_ROWS) if slides else hl.max(rows, 1), _GUARD)
        for var, _ in reversed(outer):
            stage.fuse(task, var, task)
        stage.parallel(task)
        return task

    def _arrange(
        self, step: Step, blocked: str | None, is_root: bool = False
    ) -> list[tuple[hl.Stage, list[tuple[hl.Var, hl.Expr]]]]:
        """Order, unroll and vectorise a step's loops. Gives each of its passes, with its free outer loops."""
        func = self.funcs[step]
        loops = [(self.vars[axis], self.value(step.extents[axis])) for axis in step.loops]
        if not isinstance(step.lead, Map):
            return self._arrange_reduction(step, loops)
        outer = [self.vars[axis] for axis in reversed(step.loops) if is_root or axis != blocked]
        small = [self.vars[axis] for axis in reversed(step.small)]
        if blocked and blocked != step.vector:
            small.insert(0, hl.Var("channel") if is_root else self.vars[blocked])
            if is_root:
                func.split(self.vars[blocked], self.vars[blocked], small[0], BLOCK, _OVERLAP)
                at = step.loops.index(blocked)
                loops[at] = loops[at][0], (loops[at][1] - 1) / BLOCK + 1
        if step.interior:
            inside, outside = self.domains[step]
            _order(
                func.update(0).allow_race_conditions(), small, inside.x, [inside.y, *outer], step.interleaved
            )
            _order(func.update(1), small, None, [outside.x, *outer])
            return [(func.update(0), loops), (func.update(1), [])]
        if step.vector is None:
            _order(func, small, None, outer)
            return [(func, loops)]
        row, lane = self.vars[step.vector], hl.Var("lane")
        func.split(row, row, lane, step.lanes, _GUARD if self.schedule.any_size else _OVERLAP)
        _order(func, small, lane, [row, *outer], step.interleaved)
        if not self.schedule.any_size:
            func.never_partition_all()
            if self.prefetches and not blocked:
                self._prefetch(step, func, row)
        return [(func, loops or [(row, (self.value(step.extents[step.vector]) - 1) / step.lanes + 1)])]

    def _prefetch(self, step: Step, func: hl.Func, row: hl.Var) -> None:
        """Fetch the next row while this one is read. On a frame too large for the cache, this gave 1.4×."""
        for source in step.streams():
            where = {"at": row, "from": self.vars[step.loops[-1]]}
            func.prefetch(
                image=self.inputs[source.name], strategy=hl.PrefetchBoundStrategy.NonFaulting, **where
            )

    def _arrange_reduction(
        self, step: Step, loops: list[tuple[hl.Var, hl.Expr]]
    ) -> list[tuple[hl.Stage, list[tuple[hl.Var, hl.Expr]]]]:
        func = self.funcs[step]
        outer = [var for var, _ in reversed(loops)]
        small = [self.vars[axis] for axis in reversed(step.small)]
        if step in self.partials:
            partial, lane = self.partials[step]
            partial.compute_at(func, [*small, *outer][0] if step.extents else hl.Var.outermost())
            partial.bound(lane, 0, step.lanes).vectorize(lane)
            partial.update(0).vectorize(lane)
            partial.update(1).vectorize(lane)
            partial.update(2).unscheduled()
            _order(func, [], None, [*small, *outer])
            return [(func, loops)]
        passes = []
        updates = [(func.update(at), domain) for at, domain in enumerate(self.domains[step])]
        for stage, domain in updates if step.scan and updates else [(func, None), *updates]:
            serial = [] if domain is None else [domain[at] for at in range(domain.dimensions())]
            if step.vector is None:
                _order(stage, small, None, [*serial, *outer])
                passes.append((stage, loops if serial else []))
                continue
            row, lane, tile = self.vars[step.vector], hl.Var("lane"), hl.Var("tile")
            vectors = (self.value(step.extents[step.vector]) - 1) / step.lanes + 1
            width = hl.clamp(vectors, 1, _TILE)
            stage.split(row, row, lane, step.lanes, _GUARD).split(row, tile, row, width, _GUARD)
            _order(stage, small, lane, [row, *serial, tile, *outer])
            passes.append((stage, [*loops, (tile, (vectors - 1) / width + 1)] if serial else []))
        return passes


def _order(
    stage: hl.Stage, small: list[hl.Var], lane: hl.Var | None, outer: list[hl.Var], interleaved: bool = False
) -> None:
    """Each list has the innermost loop first."""
    order = [*small, *([] if lane is None else [lane]), *outer]
    if order:
        stage.reorder(*order)
    elif isinstance(stage, hl.Stage):
        stage.unscheduled()  # or Halide warns
    for at, var in enumerate(small):
        (stage.vectorize if interleaved and at == 0 else stage.unroll)(var)
    if lane is not None:
        stage.vectorize(lane)

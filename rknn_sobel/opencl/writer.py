"""The kernel of a map, a reduction or a scan whose work-items need nothing of each other."""

from __future__ import annotations

from collections.abc import Sequence

from rknn_sobel.opencl.evaluator import Evaluator
from rknn_sobel.opencl.finishing import Finished
from rknn_sobel.opencl.fusion import Window
from rknn_sobel.opencl.kernel import Context, Kernel
from rknn_sobel.opencl.schedule import Schedule
from rknn_sobel.opencl.values import Value, c_type


def plain_kernel(context: Context, schedule: Schedule) -> Kernel:
    task = schedule.task
    kernel = Kernel(context, [task], task.results[0].buffer.name, schedule.work)
    carried = {load for window in task.windows for load in window.loads.values()}
    kernel.declare_all([r.buffer for r in task.results], [e for e in task.exprs() if e not in carried])
    _Writer(kernel, schedule).write()
    return kernel


def finishing_kernel(context: Context, both: Finished) -> Kernel:
    tasks, passed = [both.reduction.task, both.finish.task], both.passed
    kernel = Kernel(context, tasks, tasks[1].results[0].buffer.name, both.reduction.work)
    exprs = [expr for task in tasks for expr in task.exprs() if expr not in passed]
    kernel.declare_all([result.buffer for result in tasks[1].results], exprs)
    first, second = _Writer(kernel, both.reduction), Evaluator(kernel, both.finish)
    first.find_place()
    totals = first.run_along()
    second.memory.axes |= {b: first.memory.axes[a] for a, b in zip(*(t.axes for t in tasks), strict=True)}
    second.values |= {load: totals[number] for load, number in passed.items()}
    second.store(second.results())
    return kernel


class _Writer(Evaluator):
    def write(self) -> None:
        self.find_place()
        if self._task.windows:
            self._walk_down()
        else:
            with self.share():
                self.compute()

    def _walk_down(self) -> None:
        """A loop over rows, which starts early to fill the windows."""
        code, windows, axis = self._code, self._task.windows, self._task.row_axis
        assert axis
        share, depth = self.own_share(axis), max(window.depth for window in windows)
        code.add(f"if ({share}.lo == {share}.hi) return;")
        rows = [self._declare(window) for window in windows]
        with self.loop(axis, f"{share}.lo - {depth}", f"{share}.hi"):
            row = self.memory.axes[axis]
            for ahead, distance in {window.axis: window.depth for window in windows}.items():
                text = f"{row} + {distance}" if distance == depth else f"max({row} + {distance}, 0)"
                self.memory.axes[ahead] = code.define("int", f"{row}_ahead", text)
            newest = self.evaluate([window.newest for window in windows])
            for window, names, value in zip(windows, rows, newest, strict=True):
                self._slide(window, names, value)
            code.add(f"if ({row} < {share}.lo) continue;")
            self.store(self.results())

    def _declare(self, window: Window) -> list[str]:
        """A variable for each row, oldest first."""
        stage = window.loads[0].value
        names = [self._code.names.new(f"{stage.name}_row{at}") for at in range(window.depth + 1)]
        declared = c_type(stage.dtype, self._schedule.lanes_over(window.newest.axes))
        self._code.add(f"{declared} {', '.join(f'{name} = 0' for name in names)};")
        return names

    def _slide(self, window: Window, names: Sequence[str], newest: Value) -> None:
        sources = [*names[1:], newest.code]
        self._code.origin = window.newest.origin
        self._code.add(" ".join(f"{name} = {source};" for name, source in zip(names, sources, strict=True)))
        self.values |= {load: newest.written(names[at]) for at, load in window.loads.items()}

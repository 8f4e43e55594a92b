"""From a graph to a program."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from rknn_sobel.codegen.dialects import OPENCL
from rknn_sobel.codegen.names import Names
from rknn_sobel.graph import Buffer, Expr, Graph, Origin, Reduce, Scan, Scatter, Sort, intervals
from rknn_sobel.graph.ir import FLOAT64
from rknn_sobel.graph.operations import PRIMITIVES
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.graph.passes.elide_copies import elide_copies
from rknn_sobel.graph.passes.narrow_sorts import narrow_sorts
from rknn_sobel.graph.passes.share_storage import share_storage
from rknn_sobel.opencl.arithmetic import Arithmetic
from rknn_sobel.opencl.finishing import finished
from rknn_sobel.opencl.fusion import Task, tasks_of
from rknn_sobel.opencl.helpers import helpers_of
from rknn_sobel.opencl.kernel import Context, Kernel
from rknn_sobel.opencl.loop_writer import loop_kernel
from rknn_sobel.opencl.loops import WholeLoop, whole_loop
from rknn_sobel.opencl.narrow_floats import narrow_floats
from rknn_sobel.opencl.precision import relaxed_in
from rknn_sobel.opencl.program import ENTRY_KERNEL, DeviceType, Launch, Program, Repeat
from rknn_sobel.opencl.row_writer import row_kernel
from rknn_sobel.opencl.rows import Rows, in_rows
from rknn_sobel.opencl.scatter import scatter_kernels, widen_scatters
from rknn_sobel.opencl.schedule import in_parts, schedule_of
from rknn_sobel.opencl.signature import Shared
from rknn_sobel.opencl.sort import sort_kernel
from rknn_sobel.opencl.writer import finishing_kernel, plain_kernel
from rknn_sobel.spec import Dim
from rknn_sobel.support import templates

NATIVE = PRIMITIVES

_Step = Task | Rows | WholeLoop


def generate(graph: Graph, prefix: str = "", device_type: DeviceType = "gpu") -> Program:
    """Kernels' names start with ``prefix``. ``device_type`` sets the vectors' width; any device runs both."""
    # NumPy's bytes of a hypot take float64. A tolerance allows ours, which does not.
    native = NATIVE | {"hypot"} if graph.op.atol or graph.op.rtol else NATIVE
    graph = widen_scatters(narrow_floats(decompose(graph, native, "opencl")))
    graph = elide_copies(narrow_sorts(graph), Reduce, Scan, Scatter)
    homes = share_storage(graph)
    tasks = tasks_of(graph, homes)
    arithmetic = Arithmetic(signed_zeros=any(map(_shows_sign_of_zero, graph.exprs)))
    relaxed = relaxed_in(graph, tasks)

    def program(steps: Sequence[_Step], start: str) -> Program:
        counters = list(dict.fromkeys(counter for step in steps for counter in step.loops))
        context = Context(graph, device_type, arithmetic, relaxed, Shared(homes, counters))
        return _program(context, list(_kernels(context, steps, tasks)), start)

    steps = _steps(graph, tasks, homes, device_type)
    margins = [step.is_large for step in steps if not isinstance(step, Task) and _may_be_large(step)]
    if not margins:
        return program(steps, prefix)
    when = functools.reduce(functools.partial(Dim.apply, "max"), dict.fromkeys(margins))
    large = _steps(graph, tasks, homes, device_type, is_large=True)
    return replace(program(steps, prefix), large=(when, program(large, f"{prefix}large_")))


def _may_be_large(step: Rows | WholeLoop) -> bool:
    return intervals.interval(step.is_large)[1] >= 0


def _steps(
    graph: Graph,
    tasks: Sequence[Task],
    homes: Mapping[Buffer, Buffer],
    device_type: DeviceType,
    *,
    is_large: bool = False,
) -> list[_Step]:
    """Tasks, with those that share a kernel in groups. Fixed sizes overrule ``is_large``."""

    def suits(group: Rows | WholeLoop) -> bool:
        return intervals.interval(group.is_large)[is_large] < 0

    steps: list[_Step] = []
    for counters, found in itertools.groupby(tasks, lambda task: task.loops[:1]):
        part = list(found)
        if counters and (loop := whole_loop(graph, part, homes)) and suits(loop):
            steps.append(loop)
            continue
        for step in in_rows(part, device_type):
            steps += step.tasks if isinstance(step, Rows) and not suits(step) else [step]
    return steps


def _kernels(context: Context, steps: Sequence[_Step], tasks: Sequence[Task]) -> Iterator[Kernel]:
    waiting = list(reversed(steps))
    while waiting:
        step, after = waiting.pop(), waiting[-1] if waiting else None
        if isinstance(step, Rows):
            others = (expr for task in tasks if task not in step.tasks for expr in task.exprs())
            needed: set[Buffer] = {*context.graph.outputs, *(e.value for e in others if e.op == "load")}
            yield row_kernel(context, step, needed)
        elif isinstance(step, WholeLoop):
            yield loop_kernel(context, step)
        elif isinstance(step.lead, Scatter):
            yield from scatter_kernels(context, step)
        elif isinstance(step.lead, Sort):
            yield sort_kernel(context, step)
        elif isinstance(after, Task) and (both := finished(step, after, tasks, context.device_type)):
            waiting.pop()
            yield finishing_kernel(context, both)
        else:
            for schedule in in_parts(context.graph, schedule_of(step, context.device_type)):
                yield plain_kernel(context, schedule)


def _program(context: Context, kernels: Sequence[Kernel], prefix: str) -> Program:
    graph, names = context.graph, Names(OPENCL, ENTRY_KERNEL)
    counts = {counter: graph.builder.extents[counter] for counter in context.shared.counters}
    texts, launches = [], []
    for kernel in kernels:
        name = names.new(f"{prefix}{graph.op.name}_to_{kernel.target}")
        launches.append(Launch(name, kernel.signature.arguments, kernel.work))
        texts.append(
            templates.render(
                "rknn_sobel.opencl",
                "kernel.cl.j2",
                name=name,
                stages=[stage for task in kernel.tasks for stage in task.stages],
                global_size=kernel.work[context.device_type].global_size,
                parameters=kernel.signature.parameters,
                lines=kernel.code.lines,
            )
        )
    loops = []
    for counter, count in counts.items():
        inside = [at for at, kernel in enumerate(kernels) if counter in kernel.loops]
        loops.append(Repeat(counter, count, range(inside[0], inside[-1] + 1)))
    text, scratch = "\n".join(texts), tuple(context.shared.scratch.values())
    return Program(text, helpers_of(text), tuple(launches), scratch, _float64(kernels), tuple(loops))


def _float64(kernels: Sequence[Kernel]) -> Origin | None:
    exprs = (expr for kernel in kernels for task in kernel.tasks for expr in task.exprs())
    return next((expr.origin for expr in exprs if expr.dtype == FLOAT64), None)


def _shows_sign_of_zero(expr: Expr) -> bool:
    """Whether an operand of -0 can give another result than 0 does, beyond the sign of a zero."""
    sensitive = {"div": expr.args[1:], "pow": expr.args[:1], "atan2": expr.args}.get(expr.op, ())
    if expr.op == "reinterpret" and expr.dtype.kind == "i":
        sensitive = expr.args
    return any(arg.range.low <= 0 <= arg.range.high for arg in sensitive)

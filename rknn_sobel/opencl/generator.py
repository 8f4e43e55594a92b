"""From a graph to a program."""

from __future__ import annotations

from rknn_sobel.codegen.dialects import OPENCL
from rknn_sobel.codegen.names import Names
from rknn_sobel.graph import Buffer, Expr, Graph, Reduce, Scan
from rknn_sobel.graph.ir import FLOAT64
from rknn_sobel.graph.operations import PRIMITIVES
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.graph.passes.elide_copies import elide_copies
from rknn_sobel.opencl.arithmetic import Arithmetic
from rknn_sobel.opencl.helpers import helpers_of
from rknn_sobel.opencl.program import ENTRY_KERNEL, DeviceType, Launch, Program, Scratch, Work
from rknn_sobel.opencl.schedule import schedules_of
from rknn_sobel.opencl.writer import Writer
from rknn_sobel.support import templates

NATIVE = PRIMITIVES


def generate(graph: Graph, prefix: str = "", device_type: DeviceType = "gpu") -> Program:
    """Kernels' names start with ``prefix``. ``device_type`` sets the vectors' width; any device runs both."""
    graph = elide_copies(decompose(graph, NATIVE, "opencl"), Reduce, Scan)
    arithmetic = Arithmetic(signed_zeros=any(map(_shows_sign_of_zero, graph.exprs)))
    names = Names(OPENCL, ENTRY_KERNEL)
    scratch: dict[Buffer, Scratch] = {}
    kernels, launches = [], []
    for schedule in schedules_of(graph, device_type):
        writer = Writer(graph, schedule, arithmetic, scratch)
        lines = writer.lines()
        name = names.new(f"{prefix}{graph.op.name}_to_{schedule.task.results[0].buffer.name}")
        work: dict[DeviceType, Work] = {"gpu": schedule.work_for("gpu"), "cpu": schedule.work_for("cpu")}
        launches.append(Launch(name, writer.signature.arguments, work))
        kernels.append(
            templates.render(
                "rknn_sobel.opencl",
                "kernel.cl.j2",
                name=name,
                stages=schedule.task.stages,
                global_size=work[device_type].global_size,
                parameters=writer.signature.parameters,
                lines=lines,
            )
        )
    text = "\n".join(kernels)
    float64 = next((expr.origin for expr in graph.exprs if expr.dtype == FLOAT64), None)
    return Program(text, helpers_of(text), tuple(launches), tuple(scratch.values()), float64)


def _shows_sign_of_zero(expr: Expr) -> bool:
    """Whether an operand of -0 can give another result than 0 does, beyond the sign of a zero."""
    sensitive = {"div": expr.args[1:], "pow": expr.args[:1], "atan2": expr.args}.get(expr.op, ())
    return any(arg.range.low <= 0 <= arg.range.high for arg in sensitive)

"""One kernel while it is written, and what all of a program's are written with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rknn_sobel.codegen.dialects import OPENCL
from rknn_sobel.codegen.names import Names
from rknn_sobel.codegen.statements import Code
from rknn_sobel.graph import Buffer, Expr, Graph
from rknn_sobel.opencl.arithmetic import Arithmetic
from rknn_sobel.opencl.fusion import Task
from rknn_sobel.opencl.program import DeviceType, Work
from rknn_sobel.opencl.signature import Shared, Signature


@dataclass(frozen=True)
class Context:
    graph: Graph
    device_type: DeviceType
    arithmetic: Arithmetic
    relaxed: frozenset[Expr]
    shared: Shared


class Kernel:
    """It does ``tasks``, and is named after ``target``. With ``runs_loops``, the host does not repeat it."""

    def __init__(
        self,
        context: Context,
        tasks: Sequence[Task],
        target: str,
        work: dict[DeviceType, Work],
        *,
        runs_loops: bool = False,
    ) -> None:
        self.context, self.tasks, self.target, self.work = context, tasks, target, work
        self.runs_loops, self.loops = runs_loops, () if runs_loops else tasks[0].loops
        self.code = Code(Names(OPENCL, "zero"))
        self.signature = Signature(context.graph, self.code.names, context.shared)

    def declare(self, buffer: Buffer, *, written: bool = False, exchanged: bool = False) -> str:
        """Make a buffer an argument, before any other statement: so it has the first claim to its name."""
        known = set(self.signature.offsets)
        name = self.signature.buffer(buffer, written=written, exchanged=exchanged)
        if name in self.signature.offsets.keys() - known:
            self.code.add(f"{name} += {self.signature.offsets[name]};")
        return name

    def declare_all(self, written: Sequence[Buffer], exprs: Sequence[Expr]) -> None:
        """These buffers, and those that the expressions load."""
        for buffer in written:
            self.declare(buffer, written=True)
        for expr in exprs:
            if expr.op == "load":
                self.declare(expr.value)

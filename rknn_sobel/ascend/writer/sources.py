"""The files of a project that are compiled for the chip and its host."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from rknn_sobel import __version__
from rknn_sobel.ascend.chips import BLOCK_BYTES
from rknn_sobel.ascend.compiler import TilePlan
from rknn_sobel.ascend.compiler.plan import QUEUE_BUFFERS, bytes_of
from rknn_sobel.ascend.writer.compute import Compute
from rknn_sobel.ascend.writer.copies import Copies
from rknn_sobel.ascend.writer.interface import Interface
from rknn_sobel.ascend.writer.scope import Scope
from rknn_sobel.codegen.wrapping import wrapped
from rknn_sobel.graph import Graph
from rknn_sobel.spec import Attrs
from rknn_sobel.support.files import resource
from rknn_sobel.support.templates import comment, render


class _SweepText:
    """What the kernel's template says for one sweep."""

    def __init__(self, plan: TilePlan, interface: Interface) -> None:
        self.plan, self.scope = plan, Scope(plan, interface)
        self.copies = Copies(self.scope)
        self.compute = Compute(self.scope)
        self.extents = {axis: self.scope.size(extent) for axis, extent in plan.sweep.extents.items()}
        windows = (*plan.lowering.inputs, *plan.lowering.outputs)
        self.arrays = list(dict.fromkeys(interface.arrays[window.name] for window in windows))
        self.fields = [*interface.size_fields.values(), *self.compute.params]


class Sources:
    """``attrs`` has every attribute: the values that are fixed, and the defaults of the others."""

    def __init__(self, graph: Graph, plans: Sequence[TilePlan], attrs: Attrs) -> None:
        self._plans = plans
        self.interface = Interface(graph, plans, attrs)
        self._context = {
            "op": self.interface,
            "soc": plans[0].chip.soc,
            "made_by": f"Made by rknn-sobel {__version__} from {comment(graph.op.location)}.",
        }

    def render(self, path: str, **context: Any) -> dict[str, bytes]:
        """One file, by its name in the project. In ``path``, OP stands for the op's name."""
        text = render(__package__, f"{path}.j2", **self._context, **context)
        text = wrapped(text) if path.endswith((".cpp", ".cc", ".h")) else text
        return {path.replace("OP", self.interface.file): text.encode()}

    def compiled(self) -> dict[str, bytes]:
        """op_host and op_kernel, without their CMake files."""
        sweeps = [_SweepText(plan, self.interface) for plan in self._plans]
        kernel = self.render("op_kernel/OP.cpp", sweeps=sweeps, bytes_of=bytes_of)
        words = set(re.findall(r"\w+", re.sub(r"//.*", "", b"".join(kernel.values()).decode())))
        return {
            **kernel,
            **self.render(
                "op_kernel/OP_base.h",
                uses=lambda *names: not words.isdisjoint(names),
                block_bytes=BLOCK_BYTES,
                queue_buffers=QUEUE_BUFFERS,
            ),
            **self.render("op_host/OP.cpp"),
            **self.render("op_host/OP_tiling.h"),
            "op_host/rs_arith.h": resource("csrc/include/rs_arith.h").read_bytes(),
        }

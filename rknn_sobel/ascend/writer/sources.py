"""The files of a project that are compiled for the chip and its host."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rknn_sobel import __version__
from rknn_sobel.ascend.chips import BLOCK_BYTES
from rknn_sobel.ascend.compiler import Schedule, TilePlan
from rknn_sobel.ascend.compiler.plan import QUEUE_BUFFERS, bytes_of
from rknn_sobel.ascend.writer.compute import Compute
from rknn_sobel.ascend.writer.copies import Copies
from rknn_sobel.ascend.writer.entry import Entry
from rknn_sobel.ascend.writer.interface import WORKSPACE_UNIT, Interface
from rknn_sobel.ascend.writer.scope import Scope
from rknn_sobel.codegen.wrapping import wrapped
from rknn_sobel.graph import Graph
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support.files import resource
from rknn_sobel.support.templates import comment, render


class _SweepText:
    """What the kernel's template says for one sweep."""

    def __init__(self, plan: TilePlan, interface: Interface, namespace: str) -> None:
        sweep, self.namespace = plan.sweep, namespace
        self.plan, self.scope = plan, Scope(plan, interface)
        self.copies = Copies(self.scope)
        self.compute = Compute(self.scope)
        self.extents = {axis: self.scope.size(extent) for axis, extent in sweep.extents.items()}
        names = (*plan.lowering.reads, *(output.name for output in sweep.outputs))
        self.arrays = [interface.memory[name] for name in dict.fromkeys(names)]
        self.fields = [*interface.size_fields.values(), *self.compute.params]
        self.counters = {interface.counters[c]: interface.counter_members[c] for c in sweep.outputs[0].loops}
        sizes = ("rows_", "pitch_") if plan.is_elastic else ("kRows", "kColumns")
        self._spanned = dict(zip((sweep.row, sweep.column), sizes, strict=True))
        # Down the picture, tile after tile meets the pads in the same way.
        order = [*sweep.outer, *filter(None, (sweep.row, sweep.column)[:: -1 if self.compute.place else 1])]
        self._axes = {
            counter: [axis for axis in order if (axis in sweep.serial) == (counter == "step")]
            for counter in ("number", "step")
        }
        arguments = ", ".join([*(array.argument for array in self.arrays), *self.counters])
        kind = f"{namespace}::" * bool(namespace) + f"Kernel{interface.name}"
        self.run = [f"{kind} kernel;", f"kernel.Init({arguments}, tilingData, pipe);", "kernel.Process();"]

    def count(self, counter: str) -> str:
        """How many values ``number`` takes, which the cores share; or ``step``, which one takes in order."""
        return (
            " * ".join(
                f"Tiles({self.extents[axis]}, {self._spanned[axis]})"
                if axis in self._spanned
                else self.extents[axis].within()
                for axis in self._axes[counter]
            )
            or "1"
        )

    def locating(self) -> Iterator[str]:
        """Statements that set the tile's fields from its ``number`` and its ``step``."""
        for counter, axes in self._axes.items():
            for axis in reversed(axes):
                if axis in self._spanned:
                    span = f"TakeSpan({counter}, {self.extents[axis]}, {self._spanned[axis]})"
                    yield f"{self.scope.spans[axis]} = {span};"
                else:
                    value = (
                        counter if axis == axes[0] else f"TakeSpan({counter}, {self.extents[axis]}, 1).first"
                    )
                    yield f"{self.scope.symbols[axis]} = {value};"


class Sources:
    """``attrs`` has every attribute: the values that are fixed, and the defaults of the others."""

    def __init__(self, graph: Graph, schedule: Schedule, attrs: Attrs, op_type: str) -> None:
        self._schedule = schedule
        self.interface = Interface(graph, schedule, attrs, op_type)
        self._context = {
            "op": self.interface,
            "soc": schedule.chip.soc,
            "workspace_unit": WORKSPACE_UNIT,
            "made_by": made_by([graph.op]),
        }

    def render(self, path: str, **context: Any) -> dict[str, bytes]:
        """One file, by its name in the project. In ``path``, OP stands for the op's name."""
        text = render(__package__, f"{path}.j2", **(self._context | context))
        text = wrapped(text) if path.endswith((".cpp", ".cc", ".h")) else text
        return {path.replace("OP", self.interface.file): text.encode()}

    def compiled(self) -> dict[str, bytes]:
        """op_host and op_kernel, without their CMake files."""
        plans = self._schedule.plans
        sweeps = [
            _SweepText(plan, self.interface, f"Sweep{number}" if len(plans) > 1 else "")
            for number, plan in enumerate(plans, 1)
        ]
        entry = Entry(self._schedule, self.interface, {sweep.plan: sweep.run for sweep in sweeps})
        kernel = self.render("op_kernel/OP.cpp", sweeps=sweeps, entry=entry.lines, bytes_of=bytes_of)
        return {
            **kernel,
            **self._helpers(_words(kernel)),
            **self.render("op_host/OP.cpp"),
            **self.render("op_host/OP_tiling.h"),
            "op_host/rs_arith.h": resource("csrc/include/rs_arith.h").read_bytes(),
        }

    def _helpers(self, words: set[str]) -> dict[str, bytes]:
        """The header with the helpers of these names, and those that they call."""
        header = self.render(
            "op_kernel/OP_base.h",
            uses=lambda *names: not words.isdisjoint(names),
            block_bytes=BLOCK_BYTES,
            queue_buffers=QUEUE_BUFFERS,
        )
        return header if _words(header) <= words else self._helpers(words | _words(header))


def made_by(ops: Iterable[Op]) -> str:
    places = dict.fromkeys(comment(op.location) for op in ops)
    return f"Made by rknn-sobel {__version__} from {', '.join(places)}."


def _words(files: Mapping[str, bytes]) -> set[str]:
    return set(re.findall(r"\w+", re.sub(r"//.*", "", b"".join(files.values()).decode())))

"""The ``ascend`` backend of ``Op.compile``: the generated project's own code, run in the emulator."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.compiler import schedule
from rknn_sobel.ascend.emulator import EmulatedProject, Stats
from rknn_sobel.ascend.op_types import op_type_for
from rknn_sobel.ascend.writer.sources import Sources
from rknn_sobel.graph import Binding, Graph
from rknn_sobel.support import files


class Kernel:
    """``plans`` are the kernel's sweeps, and ``stats`` is the cost of the latest call."""

    def __init__(self, graph: Graph, soc: str = chips.DEFAULT_SOC) -> None:
        planned = schedule(graph, chips.chip_named(soc))
        self.plans = planned.plans
        self.stats: Stats | None = None
        # A call gives every attribute, so a tuple's default matters for its length alone.
        lengths = {name: (0,) * length for name, length in graph.runtime_attrs.items() if length is not None}
        sources = Sources(
            graph, planned, graph.op.coerce_attrs(graph.fixed_attrs | lengths), op_type_for(graph.op.name)
        )
        self._declared = {name: attr.declared for name, attr in sources.interface.attrs.items()}
        with tempfile.TemporaryDirectory(prefix="rknn-sobel-") as folder:
            for name, content in sources.compiled().items():
                files.write_bytes(Path(folder, name), content)
            self.project = EmulatedProject(folder, soc)

    def __call__(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], binding: Binding) -> None:
        result = self.project.run(
            inputs, {declared: binding.attrs[name] for name, declared in self._declared.items()}
        )
        self.stats = result.stats
        for target, array in zip(outputs, result.outputs, strict=True):
            target[...] = array

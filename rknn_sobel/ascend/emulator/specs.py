"""A project's folder, called as the spec that it was made from."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rknn_sobel.ascend import chips, op_types
from rknn_sobel.ascend.emulator.build import ProjectBuild, op_files
from rknn_sobel.ascend.emulator.process import KernelError
from rknn_sobel.ascend.emulator.project import EmulatedProject
from rknn_sobel.ascend.naming import parameter_names
from rknn_sobel.errors import InputError
from rknn_sobel.spec import Attrs, Op


class ProjectOp:
    """Without a ``soc``, it runs on the first chip that the OpDef is made for."""

    def __init__(self, folder: Path, op: Op, soc: str | None) -> None:
        types = list(op_files(folder)) or [ProjectBuild(folder.absolute(), patience=10).description.op_type]
        own = [op_type for op_type in types if op_types.serves(op_type, op.name)]
        if not own:
            raise InputError(
                f"{folder}: is a project for {', '.join(types)}, not for {op.name}. Name its spec with --op."
            )
        made_for = ProjectBuild(folder.absolute(), 10, own[0]).description.configs
        soc = soc or next((soc for soc in made_for if soc in chips.CHIPS), chips.DEFAULT_SOC)
        self._kernels = [EmulatedProject(folder, soc, op_type=op_type) for op_type in own]
        self._names = parameter_names(op)
        self.description = self._kernels[0].description

    def __call__(self, arrays: Sequence[np.ndarray], attrs: Attrs) -> list[np.ndarray]:
        """Of several kernels for one spec, the first that takes these inputs and attributes answers."""
        given = {key: value for name, value in attrs.items() for key in (name, self._names["attr", name])}
        for kernel in self._kernels:
            try:
                return kernel.run(
                    arrays, {a.name: given[a.name] for a in kernel.attrs if a.name in given}
                ).outputs
            except KernelError as error:
                if error.rule != "refused" or kernel is self._kernels[-1]:
                    raise
        raise AssertionError("there is always a kernel")

"""The Ascend C operator project of an op: all its files, and writing them into a folder."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.app import app_files
from rknn_sobel.ascend.compiler import TilePlan, schedule
from rknn_sobel.ascend.folder import update_folder
from rknn_sobel.ascend.writer.interface import type_code
from rknn_sobel.ascend.writer.sources import Sources
from rknn_sobel.ascend.writer.spec_copy import spec_files
from rknn_sobel.errors import InputError
from rknn_sobel.graph import Buffer, trace_for
from rknn_sobel.oracle import build_check
from rknn_sobel.oracle.builds import Build
from rknn_sobel.spec import Attrs, Op, Shape, value_ranges

_PLAIN_FILES = (
    "CMakeLists.txt",
    "CMakePresets.json",
    "build_and_install.sh",
    "README.md",
    "framework/CMakeLists.txt",
    "framework/onnx_plugin/CMakeLists.txt",
    "framework/onnx_plugin/OP_plugin.cc",
    "op_host/CMakeLists.txt",
    "op_kernel/CMakeLists.txt",
    "test/create_onnx.py",
    "test/gen_data.py",
)
_SOC_VERSIONS = {
    "kirinx90": "KirinX90",
    "kirin9030": "Kirin9030",
    "ascend310b": "Ascend310B1",
    "ascend910b": "Ascend910B1",
}
_FRAME = {"N": 1, "H": 763, "W": 1024}  # the test frame of Huawei's sample
_MOST_TEST_ELEMENTS = 2**26


@dataclass(frozen=True)
class _TestTensor:
    name: str
    dtype: np.dtype
    shape: Shape
    onnx_type: str


class Project:
    """``attrs`` fixes the attributes that tracing needs, and sets the defaults of the others.

    The kernel serves every size. The inputs' ``shapes`` are for the test data, the model and the app.
    """

    def __init__(
        self,
        op: Op,
        soc: str = chips.DEFAULT_SOC,
        attrs: Attrs | None = None,
        shapes: Sequence[Shape] | None = None,
    ) -> None:
        self.op, self.chip, self.attrs = op, chips.chip_named(soc), op.coerce_attrs(attrs)
        self.shapes = [tuple(shape) for shape in shapes or _test_shapes(op, self.attrs)]
        self.graph = trace_for(op, self.attrs, self.shapes, backend="ascend")
        self.binding = self.graph.bind(self.shapes, self.attrs)
        self.schedule = schedule(self.graph, self.chip)
        self.plans: list[TilePlan] = self.schedule.plans
        # In the interpreter, since the emulator needs a C++ compiler and a project does not.
        build_check.verify([Build(self.graph, self.attrs, shapes=self.shapes)], "ascend")

    def files(self, app: bool = False) -> dict[str, bytes]:
        """Each file, by its path in the project. With ``app``, the HarmonyOS app is under ``app/``."""
        sources, spec = Sources(self.graph, self.schedule, self.attrs, self.op.name), spec_files(self.op)
        context = {
            "chip": self.chip,
            "soc_version": _SOC_VERSIONS[self.chip.soc],
            "plans": self.plans,
            "attrs": self.attrs,
            "inputs": _test_tensors(self.graph.inputs, self.shapes),
            "outputs": _test_tensors(self.graph.outputs, self.binding.output_shapes),
            "ranges": {
                tensor.name: value_ranges.in_dtype(self.op.ranges[tensor.name], tensor.dtype)
                for tensor in self.op.inputs
                if tensor.name in self.op.ranges
            },
            "spec_file": next(iter(spec)),
            "python": _python,
            "has_app": app,
        }
        files = sources.compiled() | {f"test/spec/{name}": text for name, text in spec.items()}
        for path in (
            *_PLAIN_FILES,
            *["framework/onnx_plugin/onnx_attributes.h"] * bool(sources.interface.attrs),
        ):
            files |= sources.render(path, **context)
        if app:
            made = app_files(self.op, self.chip.soc, self.attrs, self.shapes)
            files |= {f"app/{name}": content for name, content in made.items()}
        return dict(sorted(files.items()))


def project_files(
    op: Op,
    soc: str = chips.DEFAULT_SOC,
    attrs: Attrs | None = None,
    shapes: Sequence[Shape] | None = None,
    app: bool = False,
) -> dict[str, bytes]:
    """Each file of the op's project, by its path. See ``Project``."""
    return Project(op, soc, attrs, shapes).files(app)


def write_project(
    op: Op,
    folder: str | os.PathLike[str],
    soc: str = chips.DEFAULT_SOC,
    attrs: Attrs | None = None,
    shapes: Sequence[Shape] | None = None,
    app: bool = False,
) -> Project:
    """Write the op's project. If that would lose an edit, raise ``InputError`` and write nothing."""
    project = Project(op, soc, attrs, shapes)
    update_folder(Path(folder), project.files(app))
    return project


def _test_shapes(op: Op, attrs: Attrs) -> list[Shape]:
    """The op's example, but a whole frame if its signature speaks of H and W."""
    example = op.example_shapes(attrs)
    if op.example is not None or any(tensor.group for tensor in op.inputs):
        return example
    sizes = op.bind(example, attrs) | {name: size for name, size in _FRAME.items() if name not in op.attrs}
    shapes = [tuple(dim.evaluate(sizes) for dim in tensor.dims) for tensor in op.inputs]
    try:
        serves_frame = (
            trace_for(op, attrs, example, backend="ascend").failed_check(op.bind(shapes, attrs)) is None
        )
    except InputError:
        return example
    return shapes if serves_frame and sum(map(math.prod, shapes)) <= _MOST_TEST_ELEMENTS else example


def _test_tensors(buffers: Sequence[Buffer], shapes: Sequence[Shape]) -> list[_TestTensor]:
    pairs = zip(buffers, shapes, strict=True)
    return [_TestTensor(buffer.name, buffer.dtype, shape, type_code(buffer.dtype)) for buffer, shape in pairs]


def _python(value: object) -> str:
    """An attribute's value as Python source."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_python, value))}{',' * (len(value) == 1)})"
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else ascii(value)

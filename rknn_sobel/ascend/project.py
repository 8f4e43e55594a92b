"""The Ascend C operator project of one op or of several: all its files, and writing them into a folder."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.app import app_files
from rknn_sobel.ascend.compiler import TilePlan, schedule
from rknn_sobel.ascend.folder import update_folder
from rknn_sobel.ascend.naming import snake_case
from rknn_sobel.ascend.op_types import op_type_for
from rknn_sobel.ascend.writer.interface import type_code
from rknn_sobel.ascend.writer.sources import Sources, made_by
from rknn_sobel.ascend.writer.spec_copy import data_files, spec_files
from rknn_sobel.errors import InputError
from rknn_sobel.graph import Buffer, trace_for
from rknn_sobel.oracle import build_check
from rknn_sobel.oracle.builds import Build
from rknn_sobel.spec import Attrs, Op, Shape, value_ranges

_SHARED_FILES = (
    "CMakeLists.txt",
    "CMakePresets.json",
    "build_and_install.sh",
    "README.md",
    "framework/CMakeLists.txt",
    "framework/onnx_plugin/CMakeLists.txt",
    "op_host/CMakeLists.txt",
    "op_kernel/CMakeLists.txt",
)
_OPSETS = (11, *range(7, 11), *range(12, 26))  # 11 is the test model's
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
    ``op_type`` is what CANN knows the op by: its name, unless CANN has that already.
    """

    def __init__(
        self,
        op: Op,
        soc: str = chips.DEFAULT_SOC,
        attrs: Attrs | None = None,
        shapes: Sequence[Shape] | None = None,
        *,
        op_type: str | None = None,
    ) -> None:
        self.op_type, self.soc_version = op_type or op_type_for(op.name), chips.soc_version(soc)
        # The ONNX nodes that it takes. An older project's type may differ from the one that new models get.
        types = dict.fromkeys([self.op_type, op_type_for(self.op_type)])
        self.origins = [f"ai.onnx::{opset}::{type}" for type in types for opset in _OPSETS]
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
        return package_files([self], app)

    def _own_files(self, test: str) -> tuple[dict[str, bytes], Sources, dict[str, object]]:
        """Those that no other op shares, with the tests in the folder ``test``; and what the README tells."""
        op, sources, spec = (
            self.op,
            Sources(self.graph, self.schedule, self.attrs, self.op_type),
            spec_files(self.op),
        )
        context: dict[str, object] = {
            "op": sources.interface,
            "schedule": self.schedule,
            "origins": dict.fromkeys(self.origins),
            "attrs": self.attrs,
            "inputs": _test_tensors(self.graph.inputs, self.shapes),
            "outputs": _test_tensors(self.graph.outputs, self.binding.output_shapes),
            "ranges": {
                t.name: value_ranges.in_dtype(op.ranges[t.name], t.dtype)
                for t in op.inputs
                if t.name in op.ranges
            },
            "spec_file": next(iter(spec)),
            "python": _python,
            "test": test,
        }
        files = sources.compiled() | sources.render("framework/onnx_plugin/OP_plugin.cc", **context)
        for script in ("create_onnx.py", "gen_data.py"):
            (files[f"{test}/{script}"],) = sources.render(f"test/{script}", **context).values()
        spec |= data_files(op, self.attrs, spec, files[f"{test}/gen_data.py"])
        return files | {f"{test}/spec/{name}": content for name, content in spec.items()}, sources, context


def package_files(
    projects: Sequence[Project], app: bool = False, model: str | None = None
) -> dict[str, bytes]:
    """One project for all these ops, since CANN installs a package in place of the last.

    With ``model``, the README tells how to convert that file.
    """
    names = [snake_case(project.op_type) for project in projects]
    if twice := next((p for p, name in zip(projects, names, strict=True) if names.count(name) > 1), None):
        raise InputError(
            f"two ops would both be {twice.op_type} in the project. Name each once, or rename one."
        )
    if app and len(projects) > 1:
        raise InputError("the app runs one op. Leave out --app, or make a project for that op alone.")
    first, members = projects[0], []
    files: dict[str, bytes] = {}
    for project, name in zip(projects, names, strict=True):
        own, sources, context = project._own_files("test" if len(projects) == 1 else f"test/{name}")
        files |= own
        members.append(context)
    shared: dict[str, object] = {
        "members": members,
        "ops": [member["op"] for member in members],
        "title": ", ".join(project.op_type for project in projects),
        "chip": first.chip,
        "soc_version": first.soc_version,
        "has_app": app,
        "model": model and shlex.quote(model),
        "made_by": made_by(project.op for project in projects),
    }
    has_attrs = any(project.op.attrs for project in projects)
    for path in (*_SHARED_FILES, *["framework/onnx_plugin/onnx_attributes.h"] * has_attrs):
        files |= sources.render(path, **shared)
    if app:
        made = app_files(first.op, first.chip.soc, first.attrs, first.shapes, first.op_type)
        files |= {f"app/{name}": content for name, content in made.items()}
    return dict(sorted(files.items()))


def type_in(folder: str | os.PathLike[str], op: Op) -> str:
    """The op's type in this folder's project. One that has it under its own name keeps that."""
    is_there = os.path.isfile(Path(folder, "op_host", f"{snake_case(op.name)}.cpp"))
    return op.name if is_there else op_type_for(op.name)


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
    project = Project(op, soc, attrs, shapes, op_type=type_in(folder, op))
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

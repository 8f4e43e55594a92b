"""The app's files: each one under ``templates/``, rendered if it ends in ``.j2``, and the pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.app.loops import Loops
from rknn_sobel.ascend.app.pictures import picture_files
from rknn_sobel.ascend.naming import c_type, snake_case
from rknn_sobel.ascend.op_types import op_type_for
from rknn_sobel.errors import InputError
from rknn_sobel.graph import trace_for
from rknn_sobel.spec import Attrs, Op, Shape, TensorSpec
from rknn_sobel.support.templates import render

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_BUNDLE_NAME = 128


@dataclass(frozen=True)
class _Tensor:
    name: str
    dtype: np.dtype
    c_type: str
    shape: Shape


def app_files(
    op: Op,
    soc: str = chips.DEFAULT_SOC,
    attrs: Attrs | None = None,
    shapes: Sequence[Shape] | None = None,
    op_type: str | None = None,
) -> dict[str, bytes]:
    """Every file of the app, by its path in the app's folder.

    An ``.omc`` has fixed ``attrs`` and input ``shapes``, so these must be the ones of the model.
    """
    return source_files(op, soc, attrs, shapes, op_type) | picture_files()


def source_files(
    op: Op, soc: str, attrs: Attrs | None, shapes: Sequence[Shape] | None, op_type: str | None = None
) -> dict[str, bytes]:
    """``app_files`` without the pictures."""
    chip = chips.chip_named(soc)
    if not chip.runs_harmonyos:
        phones = " or ".join(name for name, other in chips.CHIPS.items() if other.runs_harmonyos)
        raise InputError(f"{chip.soc} does not run HarmonyOS apps. Use --soc {phones}, or leave out --app.")
    values = op.coerce_attrs(attrs)
    shapes = shapes or op.example_shapes(values)
    graph = trace_for(op, values, shapes, backend="ascend --app")
    binding = graph.bind(shapes, values)
    context = {
        "op": op,
        "model": f"{op_type or op_type_for(op.name)}.omc",
        "soc": chip.soc,
        "bundle": f"com.example.{snake_case(op.name)}"[:_LONGEST_BUNDLE_NAME].rstrip("_"),
        "inputs": _tensors(op.inputs, shapes),
        "outputs": _tensors(op.outputs, binding.output_shapes),
        "cpu": Loops(graph, binding),
    }
    files = {}
    for path in sorted(filter(Path.is_file, _TEMPLATES.rglob("*"))):
        name = path.relative_to(_TEMPLATES).as_posix()
        text = render(__package__, name, **context) if path.suffix == ".j2" else path.read_text("utf-8")
        files[name.removesuffix(".j2")] = text.encode()
    return files


def _tensors(specs: Sequence[TensorSpec], shapes: Sequence[Shape]) -> list[_Tensor]:
    given = zip(specs, shapes, strict=False)  # optional inputs may be absent
    return [_Tensor(spec.name, spec.dtype, c_type(spec.dtype), shape) for spec, shape in given]

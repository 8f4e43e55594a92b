"""Which of a bundle's plugins, nodes, inputs and outputs do without the runtime's conversions."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rknn_sobel.deploy.attempt import Attempt
from rknn_sobel.model import ModelNode
from rknn_sobel.rknn import native_choice
from rknn_sobel.rknn.board import BoardError
from rknn_sobel.rknn.converter.tensor_rows import TensorRow, read_tensors
from rknn_sobel.rknn.converter.toolkit import read_log
from rknn_sobel.rknn.manifest import Manifest
from rknn_sobel.rknn.plugin.native_graph import NativeKernel
from rknn_sobel.spec import Shape
from rknn_sobel.spec.layout import layout_named
from rknn_sobel.spec.native import NativeTensor

_REFUSAL = re.compile(r"^(.*) Set RKNN_SOBEL_NATIVE=0", re.MULTILINE)
# What csrc/plugin/native_call.c accepts, in the converter's words.
_DTYPES = {"FLOAT": "float32", "FLOAT16": "float16", "INT8": "int8", "INT64": "int64"}
_FORMATS = ("", "UNDEFINED", "NCHW", "NC1HWC2")
# Each kernel takes a second or two to build and to count.
_MOST_KERNELS = 8
# With these settings of the converter, the runtime may do more to an input than the manifest says.
_CHANGE_INPUTS = {"inputs_yuv_fmt", "quant_img_RGB2BGR"}
# Reading an output as float16 has a fixed cost of up to 10,000 instructions.
_LEAST_OUTPUT = 4096


@dataclass(frozen=True)
class Paths:
    """``kernels`` is None for a float32 plugin. ``choices`` says, by node, how it computes and why."""

    kernels: list[NativeKernel] | None = None
    choices: dict[str, str] = field(default_factory=dict)


def float32(nodes: Sequence[ModelNode], reason: str) -> Paths:
    return Paths(None, {node.name: f"on the runtime's float32 copies: {reason}" for node in nodes})


def with_edges(described: Manifest) -> Manifest:
    """With ``pass_through`` on each input and output for which that is right, and pays."""
    is_plain = described.size_count == 1 and _CHANGE_INPUTS.isdisjoint(described.converter)
    inputs = (replace(x, pass_through=is_plain and x.buffer_dtype == "float32") for x in described.inputs)
    outputs = (replace(y, pass_through=math.prod(y.shapes[0]) >= _LEAST_OUTPUT) for y in described.outputs)
    return replace(described, inputs=tuple(inputs), outputs=tuple(outputs))


def refusal_in(failure: BoardError | None) -> str:
    """What a plugin said of a descriptor that it does not know, if that is why a run failed."""
    found = failure and _REFUSAL.search(failure.log.read_text(errors="replace"))
    return found[1] if found else ""


def choose(attempt: Attempt, nodes: Sequence[ModelNode], backend: str, arch: str) -> Paths:
    """For the nodes of one op."""
    if backend == "opencl":
        return float32(nodes, "it runs on the GPU")
    if len(attempt.plans) > 1:
        return float32(nodes, "the model has several sizes")
    rows = read_tensors(read_log(attempt.job.log))
    forms = {node.name: _tensors_of(node, attempt, rows) for node in nodes}
    if None in forms.values():
        return float32(nodes, "the converter keeps a tensor in a form that native plugins do not know")
    made: dict[str, native_choice.Choice] = {}
    choices = {}
    for node in sorted(nodes, key=lambda node: -sum(math.prod(x.shape) for x in forms[node.name] or ())):
        tensors = forms[node.name] or []
        if (key := repr([node.attrs, node.layout, tensors])) not in made:
            if backend == "numpy" or not tensors or len(made) >= _MOST_KERNELS:
                made[key] = native_choice.Choice(None, "no native kernel was tried")
            else:
                made[key] = native_choice.choose(
                    node.op, node.attrs, tensors, arch, layout_named(node.layout)
                )
        way = "on the NPU's buffers" if made[key].kernel else "converts the NPU's buffers"
        choices[node.name] = f"{way}: {made[key].reason}"
    return Paths([choice.kernel for choice in made.values() if choice.kernel], choices)


def _tensors_of(node: ModelNode, attempt: Attempt, rows: Sequence[TensorRow]) -> list[NativeTensor] | None:
    """None if one is in an unknown form, and empty if the tables do not show them all.

    The converter renames tensors. A wrong match costs only speed, as the plugin compares the descriptors.
    """
    layer = next((at for at, each in enumerate(attempt.layers) if each.name == node.name), None)
    written = next(each for each in attempt.plan.prepared.proto.graph.node if each.name == node.name)
    read = [row for row in rows if row.layer == layer]
    found = []
    for name in written.input:
        found.append(row := _match(name, _shape_of(name, attempt), read, by_shape=True))
        read = [other for other in read if other is not row or other.name == name]
    found += [_match(name, _shape_of(name, attempt), rows, by_shape=False) for name in written.output]
    known = [row for row in found if row]
    if any(row.dtype not in _DTYPES or row.format not in _FORMATS for row in (*known, *read)):
        return None
    if len(known) < len(found):
        return []
    return [NativeTensor(row.shape, np.dtype(_DTYPES[row.dtype]), row.block) for row in known]


def _shape_of(name: str, attempt: Attempt) -> Shape:
    return attempt.plan.prepared.types[name].shape or (1,)


def _match(name: str, shape: Shape, rows: Sequence[TensorRow], by_shape: bool) -> TensorRow | None:
    """The first row of that name; or else with a suffix to it; or else, if ``by_shape``, of any name."""
    alike = [row for row in rows if row.shape == shape and (by_shape or row.name.startswith(name))]
    return min(alike, key=lambda row: (row.name != name, not row.name.startswith(name)), default=None)

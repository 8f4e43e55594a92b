"""The Ascend C project that a model needs, and the model as CANN's parser must get it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from rknn_sobel.ascend import op_types
from rknn_sobel.ascend.project import Project, type_in
from rknn_sobel.errors import InputError, UnsupportedError
from rknn_sobel.model import nodes
from rknn_sobel.model.loading import InputShapes
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Op, Shape, format_shape


@dataclass
class AscendModel:
    """``proto`` is the model with its nodes as the ``projects`` take them. ``notes`` are for the user."""

    proto: onnx.ModelProto
    projects: list[Project] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def for_ascend(
    path: Path,
    ops: Sequence[Op],
    builtins: Iterable[Op],
    soc: str,
    folder: str | os.PathLike[str],
    input_shapes: InputShapes = (),
) -> AscendModel:
    """A kernel for each node of these ``ops``, and of each built-in op that is none of ONNX's own.

    With no ``ops``, the built-in ones also take ONNX's own nodes where they compile. CANN keeps the rest.
    """
    model = nodes.open_model(path, [*builtins, *ops], input_shapes)
    result = AscendModel(onnx.ModelProto(), notes=list(model.notes))
    result.proto.CopyFrom(model.proto)
    opsets = {entry.domain or "ai.onnx": entry.version for entry in result.proto.opset_import}
    for source, node in zip(model.graph, result.proto.graph.node, strict=True):
        op, is_standard = model.op_for(node), model.is_standard(node)
        if op is None or (is_standard and ops and op not in ops):
            if not is_standard:
                result.notes.append(
                    f"no spec covers {node.name}, a {node.op_type}. Unless CANN has it, add its --op."
                )
            continue
        try:
            found = nodes.match(source, op)
            project = _project_for(found, _shapes(found, model), result.projects, soc, folder)
        except (InputError, UnsupportedError) as error:
            if op in ops or not is_standard:
                raise
            result.notes.append(f"{node.name} is left to CANN's own {node.op_type}: {error}")
            continue
        domain = node.domain or "ai.onnx"
        project.origins.append(f"{domain}::{opsets.get(domain, 1)}::{project.op_type}")
        node.op_type = project.op_type
        node.input[:] = found.inputs
        node.output[:] = [name or f"{node.name}_unused_{at}" for at, name in enumerate(found.outputs)]
        del node.attribute[:]
        node.attribute.extend(nodes.attribute_protos(op, found.attrs))
    if unused := [op.name for op in ops if all(project.op is not op for project in result.projects)]:
        raise InputError(f"{path}: has no {unused[0]} node outside a subgraph. Leave out that --op.")
    if not result.projects:
        reason = f" ({result.notes[-1]})" if len(result.notes) > len(model.notes) else ""
        raise InputError(
            f"{path}: has no node that a built-in op compiles for{reason}. Name your specs with --op."
        )
    return result


def _shapes(node: nodes.ModelNode, model: nodes.Model) -> list[Shape]:
    """CANN hands a kernel the model's tensors as they are, so they must be the spec's."""
    shapes = []
    for spec, name in zip(node.op.inputs, node.inputs, strict=False):
        tensor = model.tensors[name]
        if tensor.shape is None:
            raise InputError(f"node {node.name}: the shape of {name} is not known. Give --input-shape.")
        if tensor.dtype not in (None, spec.dtype):
            raise InputError(
                f"node {node.name}: {name} is {tensor}, but {node.op.name} takes {spec.dtype}. Add a Cast."
            )
        shapes.append(tensor.shape)
    try:
        expected = node.op.output_shapes(shapes, node.attrs)
    except InputError as error:
        raise InputError(f"node {node.name}: {error}") from None
    for spec, name, shape in zip(node.op.outputs, node.outputs, expected, strict=True):
        tensor = model.tensors.get(name, TensorType())
        is_declared = name in model.outputs
        if tensor.shape not in (None, shape) or (is_declared and tensor.dtype not in (None, spec.dtype)):
            raise InputError(
                f"node {node.name}: {name} is {tensor}, but {node.op.name} gives "
                f"{spec.dtype} {format_shape(shape)}. Export the model with the spec's dtypes and layout."
            )
    return shapes


def _project_for(
    node: nodes.ModelNode,
    shapes: list[Shape],
    projects: list[Project],
    soc: str,
    folder: str | os.PathLike[str],
) -> Project:
    """One that serves the node already, or a new one, which is added."""
    own = [project for project in projects if project.op is node.op]
    if serving := [project for project in own if _serves(project, node, shapes)]:
        return serving[0]
    op_type = op_types.variant_type(node.op.name, len(own) + 1) if own else type_in(folder, node.op)
    projects.append(Project(node.op, soc, node.attrs, shapes, op_type=op_type))
    return projects[-1]


def _serves(project: Project, node: nodes.ModelNode, shapes: list[Shape]) -> bool:
    """CANN's parser keeps six digits of a single float, so any longer one must be the project's default."""

    def passes(name: str, value: object) -> bool:
        if name in project.graph.fixed_attrs:
            return False
        if isinstance(value, float):
            return bool(np.float32(f"{value:g}") == np.float32(value))
        return not isinstance(value, tuple) or len(value) == project.graph.runtime_attrs.get(name)

    return project.graph.serves(shapes) and all(
        value == project.attrs[name] or passes(name, value) for name, value in node.attrs.items()
    )

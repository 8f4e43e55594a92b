"""Turning a user's model into one that the converter and the runtime get right."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

import onnx
import onnx_ir as ir
from onnx import helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import dtypes, graphs, inference, inputs, layout, lowering, nodes, protos, vendor
from rknn_sobel.model.cutting import describe_dims
from rknn_sobel.model.graphs import name_of, type_of
from rknn_sobel.model.inputs import ModelInput
from rknn_sobel.model.nodes import Model, ModelNode
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import wire
from rknn_sobel.spec.layout import LAYOUT_ATTR, layout_named
from rknn_sobel.spec.native import SHAPES_ATTR, shapes_attribute


@dataclass(frozen=True)
class Prepared:
    """``proto`` goes to the converter.

    ``lowered`` is the user's model with its own inputs, nodes and dtypes, at the converter's opset.
    ``stand_ins`` holds, for each of its nodes that we replace, ours with the same tensors.
    """

    proto: onnx.ModelProto
    lowered: ir.Model
    stand_ins: list[onnx.NodeProto]
    nodes: list[ModelNode]
    inputs: list[ModelInput]
    types: dict[str, TensorType]
    notes: list[str]

    @property
    def reference(self) -> onnx.ModelProto:
        """``lowered``, as a protobuf with its own copy of the weights."""
        return graphs.to_proto(self.lowered)


def require_fixed_inputs(model: Model) -> None:
    for value in model.graph.inputs:
        if (shape := type_of(value).shape) is None or 0 in shape:
            raise InputError(
                f"input {value.name} is {describe_dims(value)}, and the converter needs every size. "
                f"Give them with --input-shape {value.name}=SHAPE, as in 1x3x480x640."
            )


def prepare(model: Model, replace: Collection[str], *, is_planned: bool = False) -> Prepared:
    """The model with the nodes of these names turned into ``cst`` nodes, and every known trap fixed."""
    require_fixed_inputs(model)
    if replace and model.opset < vendor.LOWEST_OPSET_WITH_CUSTOM_OPS:
        raise InputError(
            f"the model has opset {model.opset}, in which the converter takes no custom op. "
            f"Export it at an opset from {vendor.LOWEST_OPSET_WITH_CUSTOM_OPS} up."
        )
    work = model.copy()
    graph = work.graph
    lowering.lower(work, skip=replace)
    lowered, taken = graphs.copy_of(work.onnx_ir), graphs.all_names(graph)
    ours = {node: _adopt(node, work, taken) for node in graph if node.name in replace}
    stand_ins = [_serialize(node, matched) for node, matched in ours.items()]
    _fold_shapes(graph)
    graphs.prune(graph)
    notes = _keep_unused_outputs(graph, ours)
    original = work.tensors
    if is_planned:
        dtypes.make_plain(graph, ours, taken)
    else:
        dtypes.widen(graph, ours)
    inputs.fix_scalars(graph, taken)
    graphs.prune(graph)  # the converter takes an unused input, but not a dead node behind it
    made_planar = inputs.fix_layouts(graph, ours, taken)

    proto = graphs.to_proto(work.onnx_ir)
    for node, written in zip(graph, proto.graph.node, strict=True):
        if node in ours:
            _check_runtime_fit(node, ours[node])
            written.CopyFrom(_serialize(node, ours[node]))
    for value, declared in zip(graph.outputs, proto.graph.output, strict=True):
        declared.CopyFrom(type_of(value).value_info(declared.name))
    imports = [entry for entry in proto.opset_import if entry.domain in {"", *(n.domain for n in graph)}]
    del proto.opset_import[:]
    proto.opset_import.extend(imports)
    types = model.tensors | {name_of(value): type_of(value) for value in graphs.values_of(graph)}
    fed = [ModelInput(name_of(v), original[name_of(v)], type_of(v), v in made_planar) for v in graph.inputs]
    return Prepared(proto, lowered, stand_ins, list(ours.values()), fed, types, notes)


def _adopt(node: ir.Node, model: Model, taken: set[str]) -> ModelNode:
    """Give the node its spec's type and inputs, and a name and a type for every output that the spec has."""
    op = model.op_for(node)
    assert op is not None
    matched = nodes.match(node, op)
    tensors, _ = nodes.split_inputs(node, op)
    if matched.fit is None:
        unknown = next(name_of(value) for value in tensors if type_of(value).shape is None)
        raise InputError(
            f"node {node.name}: the shape of its input {unknown} cannot be worked out. Run rknn-sobel scan "
            "for the node before it that is to blame, or declare the shape in the model."
        )
    node.op_type, node.domain = op.op_type, ""
    node.resize_inputs(len(tensors))
    for position, tensor in enumerate(tensors):
        node.replace_input_with(position, tensor)
    node.resize_outputs(len(op.outputs))
    for spec, value, shape in zip(op.outputs, node.outputs, matched.fit.output_shapes, strict=True):
        value.name, known = (
            value.name or protos.unused_name(f"{node.name}_{spec.name}", taken),
            type_of(value),
        )
        dtype = layout.carrier(spec.dtype) if known.dtype is None else known.dtype
        stored = matched.fit.arrangement[spec].stored_shape(shape)
        graphs.set_type(value, TensorType(dtype, stored if known.shape is None else None))
    return dataclasses.replace(matched, outputs=tuple(map(name_of, node.outputs)))


def _serialize(node: ir.Node, matched: ModelNode) -> onnx.NodeProto:
    """With every default written out: the runtime logs an error for each attribute that a node lacks."""
    reads, writes = (list(map(name_of, side)) for side in (node.inputs, node.outputs))
    proto = helper.make_node(node.op_type, reads, writes, node.name)
    declared = [(str(type_of(value).dtype), type_of(value).shape) for value in node.outputs]
    proto.attribute.extend(nodes.attribute_protos(matched.op, matched.attrs))
    proto.attribute.append(helper.make_attribute(LAYOUT_ATTR, matched.layout))
    proto.attribute.append(helper.make_attribute(layout.OUTPUTS_ATTR, repr(declared)))
    shapes = [type_of(value).shape or () for value in (*node.inputs, *node.outputs)]
    proto.attribute.append(helper.make_attribute(SHAPES_ATTR, shapes_attribute(shapes)))
    return proto


def _fold_shapes(graph: ir.Graph) -> None:
    """Once it has a custom op, the converter gets shapes wrong that a model computes from other shapes."""
    for node in graph:
        arrays = [None if v.is_graph_output() else inference.small_constant(v) for v in node.outputs]
        if all(array is not None and array.dtype == layout.INT64 for array in arrays):
            graphs.freeze(node, arrays)


def _keep_unused_outputs(graph: ir.Graph, ours: dtypes.Ours) -> list[str]:
    """The converter drops an output that nothing uses, and the plugin would get too few tensors."""
    unused = [(node, value) for node in ours for value in node.outputs if not graphs.is_used(value)]
    graph.outputs.extend(value for _, value in unused)
    return [
        f"nothing reads {value.name}, which {node.name} writes. It is an extra output, after the model's own."
        for node, value in unused
    ]


def _check_runtime_fit(node: ir.Node, matched: ModelNode) -> None:
    """The plugin works the layout out from the tensors that it gets, and must arrive at ours."""
    shapes = [[type_of(value).shape or () for value in side] for side in (node.inputs, node.outputs)]
    seen = wire.fit(matched.op, shapes[0], shapes[1], matched.attrs, layout_named(matched.layout))
    if seen != matched.fit:
        raise InputError(
            f"node {node.name}: its shapes fit {matched.op.name} both planar and channels-last, so its "
            "plugin could not tell which is meant. Give all its image tensors one layout."
        )

"""Turning a user's model into one that the converter and the runtime get right."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import dtypes, inputs, layout, nodes, opset, protos, vendor
from rknn_sobel.model.dtypes import Types
from rknn_sobel.model.inputs import ModelInput
from rknn_sobel.model.loading import describe_dims
from rknn_sobel.model.nodes import Model, ModelNode
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import wire
from rknn_sobel.spec.layout import LAYOUT_ATTR, layout_named


@dataclass(frozen=True)
class Prepared:
    """``proto`` goes to the converter.

    ``reference`` is the user's model with its own inputs, nodes and dtypes, at the converter's opset.
    ``stand_ins`` holds, for each of its nodes that we replace, ours with the same tensors.
    """

    proto: onnx.ModelProto
    reference: onnx.ModelProto
    stand_ins: list[onnx.NodeProto]
    nodes: list[ModelNode]
    inputs: list[ModelInput]
    types: Types
    notes: list[str]


def require_fixed_inputs(model: Model) -> None:
    for value in model.proto.graph.input:
        if (shape := model.tensors[value.name].shape) is None or 0 in shape:
            raise InputError(
                f"input {value.name} is {describe_dims(value)}, and the converter needs every size. "
                f"Give them with --input-shape {value.name}=SHAPE, as in 1x3x480x640."
            )


def prepare(model: Model, replace: Collection[str]) -> Prepared:
    """The model with the nodes of these names turned into ``cst`` nodes, and every known trap mended."""
    require_fixed_inputs(model)
    if replace and model.tensors.opset < vendor.LOWEST_OPSET_WITH_CUSTOM_OPS:
        raise InputError(
            f"the model has opset {model.tensors.opset}, in which the converter takes no custom op. "
            f"Export it at an opset from {vendor.LOWEST_OPSET_WITH_CUSTOM_OPS} up."
        )
    reference = protos.copy_of(model.proto)
    taken = protos.all_names(reference.graph)
    original = {name: model.tensors[name] for name in taken}
    ours = [_adopt(node, model, original, taken) for node in reference.graph.node if node.name in replace]
    opset.lower(reference, model.tensors, skip=replace)

    proto = protos.copy_of(reference)
    graph, types = proto.graph, dict(original)
    adopted = {node.name: node for node in ours}
    protos.set_nodes(graph, [_cst_node(adopted[n.name]) if n.name in adopted else n for n in graph.node])
    _fold_shapes(graph, model.tensors.values)
    protos.prune(graph)
    domains = {"", *(node.domain for node in graph.node)}
    protos.keep_only(proto.opset_import, lambda entry: entry.domain in domains)
    notes = _keep_unused_outputs(graph, ours)
    dtypes.widen(graph, types, ours)
    inputs.fix_scalars(graph, types)
    made_planar = inputs.fix_layouts(graph, types, ours)
    for node in graph.node:
        if node.name in adopted:
            _check_runtime_fit(node, adopted[node.name], types)
            _declare_outputs(node, types)
    _declare_io(graph, types)

    stand_ins = [_declare_outputs(_cst_node(node), original) for node in ours]
    ends = [ModelInput(v.name, original[v.name], types[v.name], v.name in made_planar) for v in graph.input]
    return Prepared(proto, reference, stand_ins, ours, ends, types, notes)


def _adopt(node: onnx.NodeProto, model: Model, types: Types, taken: set[str]) -> ModelNode:
    """The node in its spec's terms, with a name and a type for every output that the spec has."""
    op = model.op_for(node)
    assert op is not None
    matched = nodes.match(node, op, model.tensors)
    if matched.fit is None:
        unknown = next(name for name in matched.inputs if types[name].shape is None)
        raise InputError(
            f"node {node.name}: the shape of its input {unknown} cannot be worked out. Run rknn-sobel scan "
            "for the node before it that is to blame, or declare the shape in the model."
        )
    outputs = []
    for spec, name, shape in zip(op.outputs, matched.outputs, matched.fit.output_shapes, strict=True):
        name = name or protos.unused_name(f"{node.name}_{spec.name}", taken)
        known = types.get(name, TensorType())
        types[name] = TensorType(
            layout.carrier(spec.dtype) if known.dtype is None else known.dtype,
            matched.fit.arrangement[spec].stored_shape(shape) if known.shape is None else known.shape,
        )
        outputs.append(name)
    return dataclasses.replace(matched, outputs=tuple(outputs))


def _cst_node(node: ModelNode) -> onnx.NodeProto:
    """With every default written out: the runtime logs an error for each attribute that a node lacks."""
    proto = helper.make_node(node.op.op_type, node.inputs, node.outputs, node.name)
    proto.attribute.extend(nodes.attribute_protos(node.op, node.attrs))
    proto.attribute.append(helper.make_attribute(LAYOUT_ATTR, node.layout))
    return proto


def _declare_outputs(node: onnx.NodeProto, types: Types) -> onnx.NodeProto:
    declared = [(str(types[name].dtype), types[name].shape) for name in node.output]
    node.attribute.append(helper.make_attribute(layout.OUTPUTS_ATTR, repr(declared)))
    return node


def _fold_shapes(graph: onnx.GraphProto, values: Mapping[str, np.ndarray]) -> None:
    """Once it has a custom op, the converter gets shapes wrong that a model computes from other shapes."""
    known = {name for name, value in values.items() if value.dtype == layout.INT64}
    known -= {value.name for value in graph.output}
    folded = [name for node in graph.node if known.issuperset(node.output) for name in node.output]
    protos.keep_only(graph.node, lambda node: not known.issuperset(node.output))
    graph.initializer.extend(numpy_helper.from_array(values[name], name) for name in folded)


def _keep_unused_outputs(graph: onnx.GraphProto, ours: list[ModelNode]) -> list[str]:
    """The converter drops an output that nothing uses, and the plugin would get too few tensors."""
    used = {*protos.readers(graph), *(value.name for value in graph.output)}
    unused = [(node, name) for node in ours for name in node.outputs if name not in used]
    graph.output.extend(helper.make_empty_tensor_value_info(name) for _, name in unused)
    return [
        f"nothing reads {name}, which {node.name} writes. It is an extra output, after the model's own."
        for node, name in unused
    ]


def _check_runtime_fit(proto: onnx.NodeProto, node: ModelNode, types: Types) -> None:
    """The plugin works the layout out from the tensors that it gets, and must arrive at ours."""
    shapes = [[types[name].shape or () for name in side] for side in (proto.input, proto.output)]
    seen = wire.fit(node.op, shapes[0], shapes[1], node.attrs, layout_named(node.layout))
    if seen != node.fit:
        raise InputError(
            f"node {node.name}: its shapes fit {node.op.name} both planar and channels-last, so its plugin "
            "could not tell which is meant. Give all its image tensors one layout."
        )


def _declare_io(graph: onnx.GraphProto, types: Types) -> None:
    """The converter infers what lies between again, and the old declarations may no longer hold."""
    del graph.value_info[:]
    for value in [*graph.input, *graph.output]:
        value.CopyFrom(types[value.name].value_info(value.name))

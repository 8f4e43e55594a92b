"""Replacing a node by the simpler operators through which ONNX defines it, as it does Gelu."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner, numpy_helper

from rknn_sobel.model import canonical, protos
from rknn_sobel.model.tensors import Tensors

_DOMAIN = "definition"


def expand(node: onnx.NodeProto, schema: onnx.defs.OpSchema, tensors: Tensors) -> list[onnx.NodeProto] | None:
    """The nodes of the definition, made specific to these inputs, or None if ONNX has no definition."""
    graph = _affine_grid(node, tensors) if node.op_type == "AffineGrid" else _inlined(node, schema, tensors)
    if graph is None:
        return None
    _prefix_names(graph, f"{node.name}/", {"", *node.input, *node.output})
    return list(graph.node)


def _inlined(node: onnx.NodeProto, schema: onnx.defs.OpSchema, tensors: Tensors) -> onnx.GraphProto | None:
    function = _function(node, schema, tensors)
    if not function.node:
        return None
    call = protos.copy_of(node)
    call.domain = function.domain = _DOMAIN
    omitted = protos.defaults_of(schema).keys() - protos.attributes_of(node).keys()
    call.attribute.extend(schema.attributes[name].default_value for name in sorted(omitted))
    names = list(dict.fromkeys(protos.reads(node)))
    graph = helper.make_graph(
        [call],
        node.name,
        [tensors[name].value_info(name) for name in names if name not in tensors.values],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        [numpy_helper.from_array(tensors.values[name], name) for name in names if name in tensors.values],
    )
    opsets = [*function.opset_import, helper.make_opsetid(_DOMAIN, 1)]
    model = inliner.inline_local_functions(
        helper.make_model(graph, functions=[function], opset_imports=opsets)
    )
    canonical.canonicalize(model.graph.node)
    while _simplify_first(model):
        pass
    protos.prune(model.graph)
    return model.graph


def _function(node: onnx.NodeProto, schema: Any, tensors: Tensors) -> onnx.FunctionProto:
    function = onnx.FunctionProto()
    if schema.has_context_dependent_function:
        types = [tensors[name].value_info(name).type.SerializeToString() for name in node.input]
        function.ParseFromString(schema.get_context_dependent_function(node.SerializeToString(), types))
    elif schema.has_function:
        function.CopyFrom(schema.function_body)
    return function


def _simplify_first(model: onnx.ModelProto) -> bool:
    """Definitions serve every dtype and rank by CastLike and If, which the converter mishandles."""
    tensors, nodes = Tensors(model), list(model.graph.node)
    for position, node in enumerate(nodes):
        if node.op_type == "CastLike" and (dtype := tensors[node.input[1]].dtype) is not None:
            to = helper.np_dtype_to_tensor_dtype(dtype)
            simpler = [helper.make_node("Cast", node.input[:1], node.output, to=to)]
        elif node.op_type == "If" and node.input[0] in tensors.values:
            taken = "then_branch" if tensors.values[node.input[0]].all() else "else_branch"
            branch = helper.get_node_attr_value(node, taken)
            results = zip(branch.output, node.output, strict=True)
            simpler = [*branch.node, *(helper.make_node("Identity", [a.name], [b]) for a, b in results)]
        else:
            continue
        protos.set_nodes(model.graph, [*nodes[:position], *simpler, *nodes[position + 1 :]])
        return True
    return False


def _affine_grid(node: onnx.NodeProto, tensors: Tensors) -> onnx.GraphProto | None:
    """The pixels' coordinates times theta. ONNX's definition takes a hundred nodes, and loses the shapes."""
    theta, size = node.input
    if size not in tensors.values:
        return None
    batch, _, *sides = tensors.values[size].tolist()
    if protos.attributes_of(node).get("align_corners"):
        axes = [np.linspace(-1, 1, side) for side in sides]
    else:
        axes = [(2 * np.arange(side) + 1) / side - 1 for side in sides]
    points = np.stack([*reversed(np.meshgrid(*axes, indexing="ij")), np.ones(sides)], axis=-1)
    constants = {
        "affine_points": points.reshape(1, -1, len(sides) + 1).astype(tensors[theta].dtype or np.float32),
        "affine_shape": np.array([batch, *sides, len(sides)], np.int64),
    }
    nodes = [
        *(
            helper.make_node("Constant", [], [n], value=numpy_helper.from_array(v))
            for n, v in constants.items()
        ),
        helper.make_node("Transpose", [theta], ["affine_columns"], perm=(0, 2, 1)),
        helper.make_node("MatMul", ["affine_points", "affine_columns"], ["affine_rows"]),
        helper.make_node("Reshape", ["affine_rows", "affine_shape"], node.output),
    ]
    return helper.make_graph(nodes, node.name, [], [])


def _prefix_names(graph: onnx.GraphProto, prefix: str, outer: set[str]) -> None:
    """Keep the inner tensors of two expanded nodes apart."""
    for position, node in enumerate(graph.node):
        node.name = f"{prefix}{node.op_type}_{position}"
        for names in (node.input, node.output):
            names[:] = [name if name in outer else prefix + name for name in names]
        for inner in protos.subgraphs(node):
            _prefix_names(inner, prefix, outer)
            for value in [*inner.input, *inner.output]:
                value.name = prefix + value.name

"""Lowering a model to the newest opset that the converter reads.

ONNX's version converter lacks most steps downward and stops at a custom node. Most new versions of an
operator only admit more dtypes or add an attribute, so each node is compared with its older definition.
"""

from __future__ import annotations

from collections.abc import Container

import onnx_ir as ir

from rknn_sobel.errors import InputError
from rknn_sobel.model import canonical, graphs, inference, protos, rewriting, vendor
from rknn_sobel.model.nodes import Model
from rknn_sobel.model.rules.affine_grid import affine_grid
from rknn_sobel.model.rules.cast_like import cast_like
from rknn_sobel.model.rules.function_body import function_body, has_body
from rknn_sobel.model.rules.if_branch import if_branch

# Operators whose meaning changed although their inputs and attributes look the same.
_CHANGED_MEANING = ("DFT", "GroupNormalization")


def lower(model: Model, skip: Container[str] = ()) -> None:
    """Lower the model in place, or refuse the first node that has no older form and is not in ``skip``."""
    if model.opset > vendor.HIGHEST_OPSET:
        _lower_graph(model.graph, model, skip, graphs.all_names(model.graph))
        graphs.prune(model.graph)
    declare_opset(model, min(model.opset, vendor.HIGHEST_OPSET))


def declare_opset(model: Model, opset: int) -> None:
    imports, used = model.onnx_ir.opset_imports, {node.domain for node in model.graph.all_nodes()}
    kept = {domain: imports.get(domain, 1) for domain in sorted(used)} | {"": opset}
    imports.clear()
    imports.update(kept)
    model.onnx_ir.ir_version = max(4, min(model.onnx_ir.ir_version, vendor.HIGHEST_IR_VERSION))


def is_too_new(node: ir.Node) -> bool:
    """Whether the converter's opset lacks the operator, or an input or an attribute that this node uses."""
    schema = graphs.schema_of(node)
    if schema is None or schema.since_version <= vendor.HIGHEST_OPSET:
        return False
    older = protos.find_schema(node.op_type, vendor.HIGHEST_OPSET)
    if older is None or node.op_type in _CHANGED_MEANING or len(node.inputs) > older.max_input:
        return True
    given, defaults = graphs.given_attributes(node), protos.defaults_of(schema)
    return any(defaults.get(name) != given[name] for name in given.keys() - older.attributes.keys())


def can_lower(node: ir.Node) -> bool:
    if node.op_type == "AffineGrid":
        return inference.small_constant(graphs.input_of(node, 1)) is not None
    return not is_too_new(node) or has_body(node)


def relabel(node: ir.Node) -> None:
    """Make a newer node that is not too new one of the converter's opset."""
    if graphs.opset_of(node) > vendor.HIGHEST_OPSET and not is_too_new(node):
        if graphs.schema_of(node) and (older := protos.find_schema(node.op_type, vendor.HIGHEST_OPSET)):
            for name in node.attributes.keys() - older.attributes.keys():
                del node.attributes[name]
        node.version = vendor.HIGHEST_OPSET
        canonical.canonicalize(node)


def _lower_graph(graph: ir.Graph, model: Model, skip: Container[str], taken: set[str]) -> None:
    for node in graph:
        if node.name in skip:
            relabel(node)
            continue
        if rewriting.rules_behind(node):
            # Function bodies serve every dtype and rank by CastLike and If, which the converter mishandles.
            model.infer(node)
            if any(rewriting.apply(rule, node, model, taken) for rule in (cast_like, if_branch)):
                continue
        if not is_too_new(node):
            relabel(node)
            for inner in graphs.subgraphs(node):
                _lower_graph(inner, model, (), taken)
        elif not any(rewriting.apply(rule, node, model, taken) for rule in (affine_grid, function_body)):
            raise InputError(
                f"node {node.name}: {node.op_type} of opset {node.version} has no form in opset "
                f"{vendor.HIGHEST_OPSET}, the converter's highest. Export the model at opset "
                f"{vendor.HIGHEST_OPSET}, or give it a spec."
            )

"""Lowering a model to the newest opset that the converter reads.

ONNX's version converter lacks most steps downward and stops at a custom node. Most new versions of an
operator only admit more dtypes or add an attribute, so each node is compared with its older definition.
"""

from __future__ import annotations

import itertools
from collections.abc import Container

import onnx
from onnx import helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import function_bodies, protos, vendor
from rknn_sobel.model.tensors import Tensors

# Operators whose meaning changed although their inputs and attributes look the same.
_CHANGED_MEANING = ("DFT", "GroupNormalization")


def lower(model: onnx.ModelProto, tensors: Tensors, skip: Container[str] = ()) -> None:
    """Lower the model in place, or refuse the first node that has no older form and is not in ``skip``."""
    opset = protos.opset_of(model)
    if opset > vendor.HIGHEST_OPSET:
        _lower_graph(model.graph, opset, tensors, skip)
    used = {node.domain for node in model.graph.node}
    protos.keep_only(model.opset_import, lambda entry: entry.domain in used - set(protos.DEFAULT_DOMAINS))
    model.opset_import.insert(0, helper.make_opsetid("", min(opset, vendor.HIGHEST_OPSET)))
    model.ir_version = min(model.ir_version, vendor.HIGHEST_IR_VERSION)


def older_form(node: onnx.NodeProto, opset: int, tensors: Tensors) -> list[onnx.NodeProto]:
    """Nodes of the converter's opset that compute what this one does."""
    schema = protos.schema_of(node, opset)
    if schema is None or schema.since_version <= vendor.HIGHEST_OPSET:
        return [node]
    older = protos.find_schema(node.op_type, vendor.HIGHEST_OPSET)
    if older and node.op_type not in _CHANGED_MEANING and len(node.input) <= older.max_input:
        given, defaults = protos.attributes_of(node), protos.defaults_of(schema)
        if all(defaults.get(name) == given[name] for name in given.keys() - older.attributes.keys()):
            lowered = protos.copy_of(node)
            protos.keep_only(lowered.attribute, lambda attribute: attribute.name in older.attributes)
            return [lowered]
    if (body := function_bodies.expand(node, schema, tensors)) is None:
        raise InputError(
            f"node {node.name}: {node.op_type} of opset {opset} has no form in opset {vendor.HIGHEST_OPSET}, "
            f"the converter's highest. Export the model at opset {vendor.HIGHEST_OPSET}, or give it a spec."
        )
    return [lowered for inner in body for lowered in older_form(inner, opset, tensors)]


def _lower_graph(graph: onnx.GraphProto, opset: int, tensors: Tensors, skip: Container[str] = ()) -> None:
    forms = [[node] if node.name in skip else older_form(node, opset, tensors) for node in graph.node]
    protos.set_nodes(graph, itertools.chain(*forms))
    for node in graph.node:
        for inner in protos.subgraphs(node):
            _lower_graph(inner, opset, tensors)

"""A node of an old opset, in the converter's, which is the one that the other rules know."""

from __future__ import annotations

import math

import numpy as np
import onnx
import onnx_ir as ir
from onnx import version_converter

from rknn_sobel.model import graphs, protos, vendor
from rknn_sobel.model.graphs import attributes_of, inputs_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule

# Before opset 13, these worked on the input flattened to two dimensions.
_FLATTENING = ("Hardmax", "LogSoftmax", "Softmax")


@rule("", "its form in opset 19", When.ALWAYS, needs_shapes=False)
def newer_opset(node: ir.Node, g: Builder) -> Replacement:
    if not is_outdated(node):
        return None
    attrs = attributes_of(node)
    if node.op_type == "Scatter":
        return g.ScatterElements(*node.inputs, **attrs)
    if node.op_type == "Upsample" or (
        node.op_type == "Resize" and len(node.inputs) == 2 and graphs.opset_of(node) < 11
    ):
        scales = np.float32(attrs["scales"]) if "scales" in attrs else constant(node.inputs[1])
        if scales is None or scales.min() < 1 < scales.max():
            return None
        how = {"mode": attrs["mode"], "nearest_mode": "ceil" if scales.min() < 1 else "floor"}
        return g.Resize(node.inputs[0], None, scales, coordinate_transformation_mode="asymmetric", **how)
    if node.op_type in _FLATTENING:
        if (shape := graphs.type_of(node.inputs[0]).shape) is None:
            return None
        axis = attrs["axis"] % len(shape)
        (y,) = g.add(
            node.op_type,
            [g.reshape(inputs_of(node)[0], [*shape[:axis], math.prod(shape[axis:])])],
            {"axis": -1},
        )
        return g.reshape(y, shape)
    try:
        model = version_converter.convert_version(graphs.alone(node, lambda _: None), vendor.HIGHEST_OPSET)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError):
        return None
    return g.inline_for(node, model.graph, vendor.HIGHEST_OPSET)


def is_outdated(node: ir.Node) -> bool:
    """Whether the node would mean something else, or nothing, in the converter's opset."""
    old, new = graphs.schema_of(node), protos.find_schema(node.op_type, vendor.HIGHEST_OPSET)
    if old is None or new is None or old.since_version > new.since_version or graphs.subgraphs(node):
        return False
    if new.deprecated or old.since_version == new.since_version:
        return new.deprecated and node.op_type in ("Scatter", "Upsample")
    if node.op_type in _FLATTENING or (node.op_type == "RoiAlign" and old.since_version < 16):
        return True
    is_in_place = all(a.name == b.name for a, b in zip(old.inputs, new.inputs, strict=False))
    return not is_in_place or any(name not in new.attributes for name in old.attributes)

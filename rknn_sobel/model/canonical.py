"""Writing standard nodes as the converter can read them. Shapes and meanings stay as they are."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.model import protos

# Attribute values that opset 20 renamed.
_OLDER_VALUES = {("GridSample", "mode"): {"linear": "bilinear", "cubic": "bicubic"}}
# ONNX's defaults that the converter does not know: it fails on a node that leaves one out.
_DEFAULTS: dict[str, dict[str, object]] = {
    "ConstantOfShape": {"value": numpy_helper.from_array(np.zeros(1, np.float32))},
    "LayerNormalization": {"axis": -1, "epsilon": 1e-5},
}
# It reads a Constant only in the form of a tensor.
_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def canonicalize(nodes: Iterable[onnx.NodeProto]) -> None:
    """Change the nodes, and those of their If and Loop branches, in place."""
    for node in nodes:
        for graph in protos.subgraphs(node):
            canonicalize(graph.node)
        if node.domain in protos.DEFAULT_DOMAINS:
            _canonicalize(node)


def older_value(op_type: str, name: str, value: object) -> object:
    """An attribute's value, as the converter's opset spells it."""
    return _OLDER_VALUES.get((op_type, name), {}).get(value, value) if isinstance(value, str) else value


def _canonicalize(node: onnx.NodeProto) -> None:
    for attribute in node.attribute:
        if (node.op_type, attribute.name) in _OLDER_VALUES:
            attribute.s = str(
                older_value(node.op_type, attribute.name, protos.attribute_value(attribute))
            ).encode()
        elif node.op_type == "Constant" and attribute.name in _CONSTANT_DTYPES:
            value = np.array(protos.attribute_value(attribute), _CONSTANT_DTYPES[attribute.name])
            attribute.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(value)))
    given = {attribute.name for attribute in node.attribute}
    defaults = _DEFAULTS.get(node.op_type, {}).items()
    node.attribute.extend(helper.make_attribute(name, value) for name, value in defaults if name not in given)

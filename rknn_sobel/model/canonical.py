"""Writing standard nodes as the converter can read them. Shapes and meanings stay as they are."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, protos, vendor

# Attribute values that opset 20 renamed.
_OLDER_VALUES = {("GridSample", "mode"): {"linear": "bilinear", "cubic": "bicubic"}}
# ONNX's defaults that the converter does not know: it fails on a node that leaves one out.
_DEFAULTS: dict[str, dict[str, object]] = {
    "ConstantOfShape": {"value": np.zeros(1, np.float32)},
    "LayerNormalization": {"axis": -1, "epsilon": 1e-5},
}
# It reads a Constant only in the form of a tensor.
_CONSTANT_DTYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


def canonicalize(node: ir.Node) -> None:
    if node.domain:
        return
    for name, attribute in list(node.attributes.items()):
        if (node.op_type, name) in _OLDER_VALUES and graphs.opset_of(node) <= vendor.HIGHEST_OPSET:
            graphs.set_attribute(node, name, older_value(node.op_type, name, attribute.value))
        elif (
            name == "layout" and attribute.value == 0
        ):  # a GRU's or an LSTM's default, which it does not know
            del node.attributes[name]
        elif node.op_type == "Constant" and name in _CONSTANT_DTYPES:
            del node.attributes[name]
            graphs.set_attribute(node, "value", ir.tensor(np.array(attribute.value, _CONSTANT_DTYPES[name])))
    for name, value in _DEFAULTS.get(node.op_type, {}).items():
        if name not in node.attributes:
            graphs.set_attribute(node, name, ir.tensor(value) if isinstance(value, np.ndarray) else value)


def cast_indices(node: ir.Node, taken: set[str]) -> ir.Node | None:
    """PyTorch's exporter passes int32 indices where ONNX allows only int64. Gives the Cast that it adds."""
    indices = graphs.input_of(node, 1)
    if node.op_type not in ("GatherND", "ScatterND") or graphs.dtype_of(indices) != np.int32:
        return None
    name = protos.unused_name(f"{node.name}_indices", taken)
    cast = ir.node("Cast", [indices], {"to": int(ir.DataType.INT64)}, name=name, version=node.version)
    cast.outputs[0].name = name
    node.prepend(cast)
    node.replace_input_with(1, cast.outputs[0])
    return cast


def older_value(op_type: str, name: str, value: object) -> object:
    """An attribute's value, as the converter's opset has it."""
    return _OLDER_VALUES.get((op_type, name), {}).get(value, value) if isinstance(value, str) else value

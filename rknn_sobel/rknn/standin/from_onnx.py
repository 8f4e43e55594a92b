"""An ONNX model made only of custom nodes, as a model for the stand-in runtime."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import load_model
from rknn_sobel.rknn.standin.model import Node, Tensor, build_model


def convert(source: Path | bytes) -> bytes:
    """Every node becomes a custom node, served by an op of its type with or without the ``cst`` prefix."""
    graph = _load(source).graph
    constants = {item.name: numpy_helper.to_array(item) for item in graph.initializer}
    steps = []
    for node in graph.node:
        if node.op_type == "Constant" and len(node.attribute) == 1 and node.attribute[0].name == "value":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        else:
            steps.append(node)
    declared = {info.name: info for info in (*graph.value_info, *graph.output, *graph.input)}

    def tensors(names: Any) -> list[Tensor]:
        return [
            Tensor(name, constants[name].shape, constants[name])
            if name in constants
            else _declared_tensor(name, declared.get(name))
            for name in names
            if name
        ]

    nodes = [
        Node(
            step.op_type,
            step.name or f"node{position}",
            tensors(step.input),
            tensors(step.output),
            {attribute.name: helper.get_attribute_value(attribute) for attribute in step.attribute},
        )
        for position, step in enumerate(steps)
    ]
    inputs = tensors(info.name for info in graph.input if info.name not in constants)
    return build_model(inputs, tensors(info.name for info in graph.output), nodes, any_prefix=True)


def _load(source: Path | bytes) -> onnx.ModelProto:
    if isinstance(source, Path):
        return load_model(source)
    try:
        model = onnx.load_model_from_string(source)
    except Exception:  # protobuf's own error type
        model = onnx.ModelProto()
    if not model.graph.node:
        raise InputError("these bytes are neither an ONNX nor a stand-in model. Use rs.one_node_model.")
    return model


def _declared_tensor(name: str, info: onnx.ValueInfoProto | None) -> Tensor:
    declared = info.type.tensor_type if info else None
    if declared is None or not declared.HasField("shape") or any(d.dim_value < 1 for d in declared.shape.dim):
        raise InputError(f"tensor {name!r} has no fixed shape. Declare one in the ONNX model.")
    shape = tuple(dim.dim_value for dim in declared.shape.dim)
    # The converter keeps int64 tensors out of float16.
    return Tensor(name, shape, exact=declared.elem_type == onnx.TensorProto.INT64)

"""The dtype and shape of every tensor in a model, and the values of the constant ones.

ONNX's own shape inference stops at a custom node, and at shapes that a model computes from other shapes.
This goes node by node, so that a spec can answer for a custom node and such arithmetic can be evaluated.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from rknn_sobel.model import graphs, vendor
from rknn_sobel.model.graphs import name_of, type_of
from rknn_sobel.model.tensors import TensorType

# Shapes, axes and attribute-like constants are far smaller. Larger ones are computed only on demand.
SMALL = 4096
_CONSTANT, _INFERRED = "rs_constant", "rs_inferred"


def is_constant(value: ir.Value) -> bool:
    """Whether it is the same for all values of the model's inputs."""
    return value.const_value is not None or _CONSTANT in value.meta


def is_folded(node: ir.Node) -> bool:
    """Whether the node is computed once, so that it never reaches the runtime."""
    return all(is_constant(value) for value in node.outputs if value.name)


def small_constant(value: ir.Value | None) -> np.ndarray | None:
    tensor = None if value is None else value.const_value
    return tensor.numpy() if tensor is not None and tensor.size <= SMALL else None


def constant(value: ir.Value | None) -> np.ndarray | None:
    """The value, of any size, if it is a constant that can be computed."""
    if value is None or not is_constant(value):
        return None
    if value.const_value is None and (node := value.producer()) is not None:
        _evaluate(node, {name_of(read): constant(read) for read in graphs.reads(node)})
    return None if value.const_value is None else value.const_value.numpy()


def infer(node: ir.Node) -> None:
    """For a standard node whose inputs have been inferred."""
    schema, reads = graphs.schema_of(node), graphs.reads(node)
    if schema is None or all(value.const_value is not None for value in node.outputs):
        return
    if node.op_type == "Constant" and "value" in node.attributes:
        (value,), tensor = node.outputs, node.attributes["value"].as_tensor()
        value.const_value, value.dtype, value.shape = tensor, tensor.dtype, ir.Shape(tensor.shape.numpy())
        return
    if not (node.meta.get(_INFERRED) and all(type_of(y).shape is not None for y in node.outputs if y.name)):
        _infer_types(node, schema, reads)
    shapes = [type_of(value).shape for value in node.outputs if value.name]
    if node.op_type in ("Shape", "Size") and reads and (shape := type_of(reads[0]).shape) is not None:
        _evaluate(node, {name_of(reads[0]): np.broadcast_to(np.float32(0), shape)})
    elif all(map(is_constant, reads)) and node.op_type not in vendor.RANDOM:
        for value in node.outputs:
            value.meta[_CONSTANT] = True
        if all(math.prod(shape or ()) <= SMALL for shape in shapes):
            _evaluate(node, {name_of(value): small_constant(value) for value in reads})


def record(node: ir.Node, inferred: Sequence[TensorType]) -> None:
    """What the model declares stays, unless inference knows every size."""
    for value, new in zip(node.outputs, inferred, strict=False):
        is_better = new.shape is not None or value.shape is None
        graphs.set_type(value, new if is_better else TensorType(new.dtype))


def _infer_types(node: ir.Node, schema: onnx.defs.OpSchema, reads: list[ir.Value]) -> None:
    if any(value.type is None for value in reads):
        return
    types = {name_of(value): _type_proto(value) for value in reads} | {"": onnx.TypeProto()}
    known = {name_of(value): small_constant(value) for value in reads}
    data = {name: numpy_helper.from_array(array, name) for name, array in known.items() if array is not None}
    opsets = [helper.make_opsetid("", graphs.opset_of(node))]
    try:
        if schema.has_type_and_shape_inference_function:
            found = shape_inference.infer_node_outputs(
                schema, ir.to_proto(node), types, data, opset_imports=opsets
            )
        else:  # only a whole model is inferred through function bodies
            alone = graphs.alone(node, small_constant)
            for output in alone.graph.output:
                output.ClearField("type")
            found = {output.name: output.type for output in shape_inference.infer_shapes(alone).graph.output}
    except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return  # the converter is the judge of a node that ONNX finds wrong
    protos = [found.get(name_of(value), onnx.TypeProto()) for value in node.outputs]
    inferred = list(map(TensorType.of, protos))
    record(node, inferred)
    node.meta[_INFERRED] = all(tensor.shape is not None for tensor in inferred)
    for value, proto in zip(node.outputs, protos, strict=True):
        if proto.HasField("sequence_type"):
            value.type = ir.serde.deserialize_type_proto_for_type(proto)


def _type_proto(value: ir.Value) -> onnx.TypeProto:
    return _tensor_proto(type_of(value)) if isinstance(value.type, ir.TensorType) else ir.to_proto(value).type


@functools.lru_cache(1024)
def _tensor_proto(tensor: TensorType) -> onnx.TypeProto:
    return tensor.value_info("").type


def _evaluate(node: ir.Node, feeds: dict[str, np.ndarray | None]) -> None:
    if any(array is None for array in feeds.values()):
        return
    outputs = [value for value in node.outputs if value.name]
    untyped = helper.make_empty_tensor_value_info
    declared = [list(map(untyped, names)) for names in (feeds, map(name_of, outputs))]
    graph = helper.make_graph([ir.to_proto(node)], "node", declared[0], declared[1])
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets={"": graphs.opset_of(node)}).run(None, feeds)
    except Exception:  # it raises whatever NumPy does; the value just stays unknown
        return
    for value, result in zip(outputs, results, strict=False):
        if isinstance(result, np.ndarray | np.generic) and result.dtype.kind not in "OU":
            array = np.asarray(result, type_of(value).dtype)
            value.const_value = ir.tensor(array, name=value.name)
            graphs.set_type(value, TensorType(array.dtype, array.shape))

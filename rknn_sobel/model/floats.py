"""Making every float float32, as the converter does, so that rules and specs meet only that one."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, inference, protos
from rknn_sobel.model.tensors import TensorType

_OTHERS = (ir.DataType.FLOAT16, ir.DataType.BFLOAT16, ir.DataType.DOUBLE)
_FLOAT32 = int(ir.DataType.FLOAT)


def cast_inputs(graph: ir.Graph, taken: set[str]) -> None:
    """The model's inputs keep their dtypes, with a Cast behind each."""
    for value in graph.inputs:
        if value.dtype in _OTHERS:
            graphs.redeclare(value, TensorType(), "Cast", [], {"to": _FLOAT32}, taken)


def make_float32(node: ir.Node, taken: set[str]) -> None:
    """For a node that is not constant, once those before it have been done."""
    assert node.graph is not None
    if graphs.subgraphs(node):
        return
    for position, value in enumerate(node.inputs):
        if value is not None and value.dtype in _OTHERS and (array := inference.constant(value)) is not None:
            name = protos.unused_name(f"{value.name}_float32", taken)
            with np.errstate(over="ignore"):
                node.replace_input_with(
                    position, graphs.add_constant(node.graph, name, array.astype(np.float32))
                )
    for name in (
        {"to", "dtype", "output_dtype"}.intersection(node.attributes) if graphs.schema_of(node) else ()
    ):
        if node.attributes[name].value in _OTHERS:
            graphs.set_attribute(node, name, _FLOAT32)
    for value in node.outputs:
        if value.dtype in _OTHERS:
            value.type = ir.TensorType(ir.DataType.FLOAT)

"""A quantiser with its zero point written out. The converter fails on one that leaves it to be 0."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import dtype_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("DequantizeLinear QuantizeLinear", "one with a zero point", When.ALWAYS)
def zero_point(node: ir.Node, g: Builder) -> Replacement:
    x, scale, *given = inputs_of(node)
    dtype = dtype_of(node.outputs[0] if node.op_type == "QuantizeLinear" else x)
    if given or dtype not in (np.int8, np.uint8, np.int32):
        return None
    zeros = np.zeros(shape_of(scale), dtype)
    return g.add(node.op_type, [x, scale, zeros], graphs.given_attributes(node), opset=graphs.opset_of(node))

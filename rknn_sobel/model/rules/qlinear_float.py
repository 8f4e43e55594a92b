"""A quantised Conv or MatMul is the float one between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("QLinearConv QLinearMatMul", "the float operator, between quantisers")
def qlinear_float(node: ir.Node, g: Builder) -> Replacement:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs_of(node)
    is_conv = node.op_type == "QLinearConv"
    if any(len(shape_of(scale)) > 1 for scale in (x_scale, w_scale, y_scale)):
        return None
    operands = [
        g.DequantizeLinear(x, x_scale, x_zero, axis=-2),
        g.DequantizeLinear(w, w_scale, w_zero, axis=0 if is_conv else -1),
        *(g.Mul(g.cast(each, np.float32), g.Mul(x_scale, w_scale)) for each in bias),
    ]
    (y,) = g.add("Conv" if is_conv else "MatMul", operands, graphs.given_attributes(node))
    return g.QuantizeLinear(y, y_scale, y_zero, axis=-2)

"""``Equal(x, inf)``. The converter turns the constant into a finite one, and the answer with it.

ONNX's Attention asks whether a row's largest mask value is -inf, which is whether none of the row is open.
Any other such test becomes an IsInf.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import inference, masks
from rknn_sobel.model.graphs import attributes_of, input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Equal", "a test that needs no infinite constant", When.ALWAYS)
def equal_infinity(node: ir.Node, g: Builder) -> Replacement:
    x, other = sorted(inputs_of(node), key=inference.is_constant)
    value, shape = inference.small_constant(other), shape_of(node.outputs[0])
    if value is None or value.size != 1 or not np.isinf(value).all() or inference.is_constant(x):
        return None
    is_negative, peak = value.item() < 0, x.producer()
    if is_negative and peak is not None and peak.op_type == "ReduceMax" and attributes_of(peak)["keepdims"]:
        mask, axes = inputs_of(peak)[0], constant(input_of(peak, 1))
        if axes is not None and axes.size and (split := masks.split(mask, g)):
            if split[1] is None:
                return g.constant(np.zeros(shape, bool))
            count = masks.open_count(split[1], len(shape_of(mask)), axes.tolist(), g)
            return g.Expand(g.Less(count, 0.5), np.array(shape, np.int64))
    return g.reshape(
        g.IsInf(x, detect_negative=int(is_negative), detect_positive=int(not is_negative)), shape
    )

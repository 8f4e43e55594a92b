"""``Where(IsNaN(w), 0, w)`` of ``w = Softmax(scores + mask)``, which PyTorch writes for attention.

The Softmax of finite scores is NaN only in a row that the mask fills with -inf. Where there is no such row,
the guard goes. Otherwise the mask gets a finite value for -inf, and each row is multiplied by whether the
mask leaves any of it open.
"""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model import inference, masks
from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Where", "a Softmax whose masked rows are zeroed on the NPU", When.ALWAYS)
def nan_guard(node: ir.Node, g: Builder) -> Replacement:
    condition, zero, weights = inputs_of(node)
    test, softmax, filler = condition.producer(), weights.producer(), inference.small_constant(zero)
    if test is None or test.op_type != "IsNaN" or test.inputs[0] is not weights:
        return None
    if softmax is None or softmax.op_type != "Softmax" or filler is None or filler.any():
        return None
    if shape_of(weights) != shape_of(node.outputs[0]) or not (split := masks.split(inputs_of(softmax)[0], g)):
        return None
    (scores, is_open), rank = split, len(shape_of(weights))
    if is_open is None:
        return weights
    axis = attributes_of(softmax)["axis"] % rank
    has_any = g.Clip(masks.open_count(is_open, rank, [axis], g), 0, 1)
    rows = constant(has_any)
    return weights if rows is not None and rows.all() else g.Mul(g.Softmax(scores, axis=axis), has_any)

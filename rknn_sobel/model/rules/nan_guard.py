"""``Where(IsNaN(w), 0, w)`` of ``w = Softmax(scores + mask)``, which PyTorch writes for attention.

The Softmax of finite scores is NaN only in a row that the mask fills with -inf. Where there is no such row,
the guard goes. Otherwise the mask gets a finite value for -inf, and each row is multiplied by whether the
mask leaves any of it open. A product of matrices is taken to be finite unless a constant makes it infinite.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, inference, vendor
from rknn_sobel.model.graphs import attributes_of, dtype_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule

_MOVERS = vendor.names("Cast Expand Flatten Identity Reshape Slice Squeeze Tile Transpose Unsqueeze")
_LOWEST = np.finfo(np.float32).min

# A tensor with a finite value for -inf, and 1 where it was finite and 0 elsewhere. None stands for all ones.
Split = tuple[ir.Value, ir.Value | None]


@rule("Where", "a Softmax whose masked rows are zeroed on the NPU", When.ALWAYS)
def nan_guard(node: ir.Node, g: Builder) -> Replacement:
    condition, zero, weights = inputs_of(node)
    test, softmax, filler = condition.producer(), weights.producer(), inference.small_constant(zero)
    if test is None or test.op_type != "IsNaN" or test.inputs[0] is not weights:
        return None
    if softmax is None or softmax.op_type != "Softmax" or filler is None or filler.any():
        return None
    if shape_of(weights) != shape_of(node.outputs[0]) or not (split := _split(inputs_of(softmax)[0], g)):
        return None
    (scores, is_open), rank = split, len(shape_of(weights))
    if is_open is None:
        return weights
    axis = attributes_of(softmax)["axis"] % rank
    is_open = g.reshape(is_open, (1,) * (rank - len(shape_of(is_open))) + shape_of(is_open))
    has_any = g.Clip(g.ReduceSum(is_open, [axis]), 0, 1)
    rows = constant(has_any)
    return weights if rows is not None and rows.all() else g.Mul(g.Softmax(scores, axis=axis), has_any)


def _split(x: ir.Value, g: Builder) -> Split | None:
    """None if nothing is known of where ``x`` is finite."""
    if (array := constant(x)) is not None:
        if np.isfinite(array).all():
            return x, None
        return (
            (g.constant(np.maximum(array, _LOWEST)), g.constant(array > -np.inf, np.float32))
            if (array < np.inf).all()
            else None
        )
    if dtype_of(x).kind != "f":
        return x, None
    if (node := x.producer()) is None:
        return None
    if node.op_type in ("MatMul", "Gemm", "Einsum", "Conv", "Tanh", "Sigmoid"):
        weights = [array for array in map(constant, node.inputs) if array is not None]
        return (x, None) if all(np.isfinite(array).all() for array in weights) else None
    if node.op_type not in {"Add", "Sub", "Mul", "Div", "Where", "Gather", *_MOVERS}:
        return None
    operands = inputs_of(node)
    parts = [part for operand in operands if (part := _split(operand, g))]
    divisor = constant(operands[1]) if node.op_type == "Div" else np.ones(())
    if len(parts) < len(operands) or divisor is None or not divisor.all():
        return None
    finite, masks = [part[0] for part in parts], [part[1] for part in parts]
    if not any(masks):
        return x, None
    attrs = graphs.given_attributes(node)
    if node.op_type == "Where":
        choices = [mask or g.constant(1, np.float32) for mask in masks[1:]]
        return g.Where(*finite), g.Where(operands[0], *choices)
    if node.op_type == "Add" and None in masks:  # two lowest values would add up to -inf again
        return g.Add(*finite), masks[0] or masks[1]
    if node.op_type in _MOVERS and masks[0]:
        whole = (
            masks[0]
            if shape_of(masks[0]) == shape_of(operands[0])
            else g.Expand(masks[0], shape_of(operands[0]))
        )
        return g.add(node.op_type, finite, attrs)[0], g.add(node.op_type, [whole, *operands[1:]], attrs)[0]
    return None

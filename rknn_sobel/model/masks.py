"""Where an attention mask is -inf, worked out from how it is made.

The converter turns an infinite constant into a finite one, so the NPU cannot be asked. A product of matrices
is taken to be finite, unless a constant makes it infinite.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, vendor
from rknn_sobel.model.graphs import dtype_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder

_MOVERS = vendor.names("Cast Expand Flatten Identity Reshape Slice Squeeze Tile Transpose Unsqueeze")
_LOWEST = np.finfo(np.float32).min

# A tensor with a finite value for -inf, and 1 where it was finite and 0 elsewhere. None stands for all ones.
Split = tuple[ir.Value, ir.Value | None]


def split(x: ir.Value, g: Builder) -> Split | None:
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
    parts = [part for operand in operands if (part := split(operand, g))]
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
    if node.op_type == "Add" and None in masks:
        return g.Add(*finite), masks[0] or masks[1]
    if node.op_type == "Add":  # two lowest values add up to -inf again
        return g.Clip(g.Add(*finite), _LOWEST), g.Mul(*masks)
    if node.op_type in _MOVERS and masks[0]:
        whole = (
            masks[0]
            if shape_of(masks[0]) == shape_of(operands[0])
            else g.Expand(masks[0], shape_of(operands[0]))
        )
        return g.add(node.op_type, finite, attrs)[0], g.add(node.op_type, [whole, *operands[1:]], attrs)[0]
    return None


def open_count(is_open: ir.Value, rank: int, axes: Sequence[int], g: Builder) -> ir.Value:
    """Above 0 where any element along these axes is open. The axes stay, with size 1."""
    shape = shape_of(is_open)
    return g.ReduceSum(g.reshape(is_open, (1,) * (rank - len(shape)) + shape), [axis % rank for axis in axes])

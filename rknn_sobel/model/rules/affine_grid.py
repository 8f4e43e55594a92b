"""The pixels' coordinates times theta. ONNX's definition takes a hundred nodes, and loses the shapes."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, dtype_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("AffineGrid", "a MatMul with the pixels' coordinates", needs_shapes=False)
def affine_grid(node: ir.Node, g: Builder) -> Replacement:
    theta, size = node.inputs[0], constant(node.inputs[1])
    if size is None:
        return None
    batch, _, *sides = size.tolist()
    if attributes_of(node)["align_corners"]:
        axes = [np.linspace(-1, 1, side) for side in sides]
    else:
        axes = [(2 * np.arange(side) + 1) / side - 1 for side in sides]
    points = np.stack([*reversed(np.meshgrid(*axes, indexing="ij")), np.ones(sides)], axis=-1)
    rows = points.reshape(1, -1, len(sides) + 1).astype(dtype_of(theta))
    return g.reshape(g.MatMul(rows, g.Transpose(theta, perm=(0, 2, 1))), [batch, *sides, len(sides)])

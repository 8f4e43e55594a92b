"""``Where(triangle, x, 0)``, with a constant triangle."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, dtype_of, input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Trilu", "a Where with a constant mask")
def trilu_mask(node: ir.Node, g: Builder) -> Replacement:
    x, k = inputs_of(node)[0], np.int64(0) if input_of(node, 1) is None else constant(node.inputs[1])
    if k is None or dtype_of(x).kind != "f":
        return None
    triangle = np.triu if attributes_of(node)["upper"] else np.tril
    return g.Where(triangle(np.ones(shape_of(x)[-2:], bool), k.item()), x, 0)

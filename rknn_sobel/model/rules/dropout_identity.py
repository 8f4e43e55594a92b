"""Outside training a Dropout changes nothing, and its mask is all true."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Dropout", "its input", When.ALWAYS)
def dropout_identity(node: ir.Node, g: Builder) -> Replacement:
    ratio, training = constant(input_of(node, 1)), constant(input_of(node, 2))
    is_off = input_of(node, 2) is None or any(
        each is not None and not each.any() for each in (ratio, training)
    )
    x = inputs_of(node)[0]
    return [x, g.constant(np.broadcast_to(True, shape_of(x)))] if is_off else None

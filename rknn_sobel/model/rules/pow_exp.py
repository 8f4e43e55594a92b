"""``Exp(y * log(x))``, for a constant ``x`` above 0."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import inputs_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Pow", "an Exp", When.NO_PLUGIN)
def pow_exp(node: ir.Node, g: Builder) -> Replacement:
    base = constant(node.inputs[0])
    if base is None or base.dtype.kind != "f" or not (base > 0).all():
        return None
    return g.Exp(g.Mul(g.cast(inputs_of(node)[1], base.dtype), np.log(base)))

"""``a - a / b * b`` for integers, and ``b`` more where the result must have its sign."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, dtype_of, inputs_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Mod", "a Div, a Mul and a Sub", When.NO_PLUGIN)
def mod_division(node: ir.Node, g: Builder) -> Replacement:
    (a, b), divisor = inputs_of(node), constant(node.inputs[1])
    if dtype_of(a) not in (np.int32, np.int64) or divisor is None or divisor.min() <= 0:
        return None
    rest = g.Sub(a, g.Mul(g.Div(a, b), b))
    return rest if attributes_of(node)["fmod"] else g.Where(g.Less(rest, 0), g.Add(rest, b), rest)

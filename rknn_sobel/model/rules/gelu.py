"""``x * (Erf(x / sqrt(2)) + 1) * 0.5``. In this order the converter fuses it, and Erf stays on the NPU."""

from __future__ import annotations

import math

import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Gelu", "the form that the converter fuses for the NPU")
def gelu(node: ir.Node, g: Builder) -> Replacement:
    (x,) = node.inputs
    if attributes_of(node)["approximate"] != "none":
        return None
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, math.sqrt(2))), 1)), 0.5)

"""``Sin(x) / Cos(x)``."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Tan", "Sin over Cos", When.NO_PLUGIN)
def tan_quotient(node: ir.Node, g: Builder) -> Replacement:
    return g.Div(g.Sin(node.inputs[0]), g.Cos(node.inputs[0]))

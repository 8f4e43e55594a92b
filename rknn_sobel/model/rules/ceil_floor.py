"""``-Floor(-x)``."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Ceil", "a Floor", When.NO_PLUGIN)
def ceil_floor(node: ir.Node, g: Builder) -> Replacement:
    return g.Neg(g.Floor(g.Neg(node.inputs[0])))

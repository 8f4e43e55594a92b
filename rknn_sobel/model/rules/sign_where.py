"""1 where ``x > 0``, -1 where ``x < 0``, and ``x`` elsewhere."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Sign", "two comparisons", When.NO_PLUGIN)
def sign_where(node: ir.Node, g: Builder) -> Replacement:
    (x,) = node.inputs
    return g.Where(g.Greater(x, 0), 1, g.Where(g.Less(x, 0), -1, x))

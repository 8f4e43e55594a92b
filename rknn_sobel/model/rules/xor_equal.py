"""``Not(Equal(a, b))``."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Xor", "Equal and Not")
def xor_equal(node: ir.Node, g: Builder) -> Replacement:
    return g.Not(g.Equal(*node.inputs))

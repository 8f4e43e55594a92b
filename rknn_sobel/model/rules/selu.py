"""``gamma * Elu(x, alpha)``. ONNX's own definition has an Exp and a Less, which run on the CPU."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Selu", "a scaled Elu")
def selu(node: ir.Node, g: Builder) -> Replacement:
    attrs = attributes_of(node)
    return g.Mul(g.Elu(node.inputs[0], alpha=attrs["alpha"]), attrs["gamma"])

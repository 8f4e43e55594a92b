"""``ReduceSum(Abs(x) ** p) ** (1 / p)``, over each plane."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("GlobalLpPool", "a ReduceSum of powers")
def global_lp_pool(node: ir.Node, g: Builder) -> Replacement:
    (x,), p = node.inputs, attributes_of(node)["p"]
    return g.Pow(g.ReduceSum(g.Pow(g.Abs(x), p), list(range(2, len(shape_of(x))))), 1 / p)

"""A global pool is a reduction over each plane."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("GlobalAveragePool GlobalMaxPool", "a reduction")
def global_pool_reduce(node: ir.Node, g: Builder) -> Replacement:
    reduce = g.ReduceMax if node.op_type == "GlobalMaxPool" else g.ReduceMean
    return reduce(node.inputs[0], list(range(2, len(shape_of(node.inputs[0])))))

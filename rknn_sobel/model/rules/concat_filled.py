"""A Concat without its empty inputs, such as a decoder's first cache. The runtime has no empty tensors."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Concat", "a Concat of its inputs that are not empty")
def concat_filled(node: ir.Node, g: Builder) -> Replacement:
    filled = [x for x in inputs_of(node) if 0 not in shape_of(x)]
    if len(filled) == len(node.inputs):
        return None
    return filled[0] if len(filled) == 1 else g.Concat(*filled, **attributes_of(node))

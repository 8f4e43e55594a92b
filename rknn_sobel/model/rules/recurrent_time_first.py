"""A recurrent node with the batch first is one with the time first, between Transposes."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("GRU LSTM RNN", "one with the time first, between Transposes")
def recurrent_time_first(node: ir.Node, g: Builder) -> Replacement:
    attrs = graphs.given_attributes(node)
    if not attrs.pop("layout", 0):
        return None
    inputs = [x and g.move_axis(x, 0, 1) if at in (0, 5, 6) else x for at, x in enumerate(node.inputs)]
    states, *last = g.add(node.op_type, inputs, attrs, len(node.outputs))
    return [g.move_axis(states, 2, 0), *(g.move_axis(each, 1, 0) for each in last)]

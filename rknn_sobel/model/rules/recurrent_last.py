"""A GRU or an LSTM of which only the last state is used gives all its states, and the last is sliced out."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import input_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("GRU LSTM", "one that gives all its states, and a Slice")
def recurrent_last(node: ir.Node, g: Builder) -> Replacement:
    attrs = graphs.given_attributes(node)
    if graphs.is_used(node.outputs[0]) or not graphs.is_used(node.outputs[1]):
        return None
    if attrs.get("layout") or input_of(node, 4) is not None:
        return None
    states, _, *rest = g.add(node.op_type, node.inputs, attrs, len(node.outputs))
    steps = {"forward": [-1], "reverse": [0], "bidirectional": [-1, 0]}[attrs.get("direction", "forward")]
    last = [
        g.Gather(g.Gather(states, np.int64(step), axis=0), np.int64(at), axis=0)
        for at, step in enumerate(steps)
    ]
    return [None, g.stack(last, 0), *rest]

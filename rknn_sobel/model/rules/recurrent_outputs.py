"""A GRU or an LSTM with the outputs that the converter expects: all declared, and only the first one used.

The last state is sliced out of all the states.
"""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import input_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("GRU LSTM", "one that has all its outputs")
def recurrent_outputs(node: ir.Node, g: Builder) -> Replacement:
    attrs, count = graphs.given_attributes(node), 3 if node.op_type == "LSTM" else 2
    used = [value.index() for value in graphs.used_outputs(node)]
    if 2 in used or attrs.get("layout") or input_of(node, 4) is not None:
        return None
    if len(node.outputs) == count and used in ([0], list(range(count))):
        return None
    states = g.add(node.op_type, node.inputs, attrs, count)[0]
    steps = {"forward": [-1], "reverse": [0], "bidirectional": [-1, 0]}[attrs.get("direction", "forward")]
    last = [
        g.Gather(g.Gather(states, np.int64(step), axis=0), np.int64(at), axis=0)
        for at, step in enumerate(steps)
    ]
    return [states, g.stack(last, 0)]

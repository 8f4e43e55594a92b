"""A Loop whose trip count and conditions are constant is its body, that many times."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, vendor
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Loop", "its body, once for each round", When.ALWAYS, needs_shapes=False)
def loop_unroll(node: ir.Node, g: Builder) -> Replacement:
    limit, go, *state = node.inputs
    count = None if limit is None else constant(limit)
    if (limit is not None and count is None) or (limit is None and go is None):
        return None
    body, is_conditional = node.attributes["body"].as_graph(), go is not None
    rows: list[list[ir.Value]] = []
    go = go or g.constant(True)
    while count is None or len(rows) < count.item():
        if (is_going := constant(go)) is None or len(g.nodes) > vendor.MOST_UNROLLED_NODES:
            return None
        if not is_going.all():
            if not is_conditional:  # ONNX says to go on, and ONNX Runtime stops
                return None
            break
        step = g.constant(np.full(graphs.type_of(body.inputs[0]).shape or (), len(rows), np.int64))
        go, *results = g.inline(body, [step, go, *state], graphs.opset_of(node))
        rows.append(results[len(state) :])
        state = [*results[: len(state)]]
    if not rows and len(node.outputs) > len(state):
        return None
    return [*state, *(g.stack(column, 0) for column in zip(*rows, strict=True))]

"""A Scan is its body, once for each slice of its inputs."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, vendor
from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("Scan", "its body, once for each step", When.ALWAYS, needs_shapes=False)
def scan_unroll(node: ir.Node, g: Builder) -> Replacement:
    attrs, body, values = attributes_of(node), node.attributes["body"].as_graph(), inputs_of(node)
    count = attrs["num_scan_inputs"]
    state, scanned = values[:-count], values[-count:]
    if graphs.opset_of(node) < 9 or any(graphs.type_of(x).shape is None for x in scanned):
        return None

    def setting(name: str, position: int) -> int:
        return attrs[name][position] if name in attrs else 0

    steps = shape_of(scanned[0])[setting("scan_input_axes", 0)]
    if steps * len(body) > vendor.MOST_UNROLLED_NODES:
        return None
    rows = []
    for step in range(steps):
        slices = [
            g.Gather(
                x,
                np.int64(steps - 1 - step if setting("scan_input_directions", at) else step),
                axis=setting("scan_input_axes", at),
            )
            for at, x in enumerate(scanned)
        ]
        results = g.inline(body, [*state, *slices], graphs.opset_of(node))
        rows.append(results[len(state) :])
        state = results[: len(state)]
    stacks = [
        g.stack(
            column[::-1] if setting("scan_output_directions", at) else column, setting("scan_output_axes", at)
        )
        for at, column in enumerate(zip(*rows, strict=True))
    ]
    return [*state, *stacks]

"""A TopK with its axis moved to the end, which is the only place where the runtime's kernel is right."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("TopK", "a TopK on the last axis", When.NO_PLUGIN)
def top_k_last(node: ir.Node, g: Builder) -> Replacement:
    (x, k), attrs = inputs_of(node), attributes_of(node)
    last = len(shape_of(x)) - 1
    if (axis := attrs["axis"] % (last + 1)) == last:
        return None
    results = g.add("TopK", [g.move_axis(x, axis, last), k], attrs | {"axis": last}, 2)
    return [g.move_axis(result, last, axis) for result in results]

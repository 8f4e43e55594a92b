"""A GatherElements whose indices all count from the start, as the runtime's kernel needs."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model import signs
from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("GatherElements", "one whose indices count from the start", When.NO_PLUGIN)
def gather_from_start(node: ir.Node, g: Builder) -> Replacement:
    (data, indices), axis = inputs_of(node), attributes_of(node)["axis"]
    if signs.is_not_negative(indices):
        return None
    positive = g.Where(g.Less(indices, 0), g.Add(indices, shape_of(data)[axis]), indices)
    return g.GatherElements(data, signs.known_not_negative(positive), axis=axis)

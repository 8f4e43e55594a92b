"""A GatherElements is a Gather from the flattened data, at ``index * stride + offset``."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("GatherElements", "a Gather from the flattened data", When.NO_PLUGIN)
def gather_elements_flat(node: ir.Node, g: Builder) -> Replacement:
    (data, indices), shape = inputs_of(node), shape_of(node.inputs[0])
    axis, places = attributes_of(node)["axis"] % len(shape), np.indices(shape_of(indices))
    places[axis] = 0
    offsets = np.ravel_multi_index(tuple(places), shape).astype(np.int64).ravel()
    index = g.reshape(g.cast(indices, np.int64), [-1])
    index = g.Where(g.Less(index, 0), g.Add(index, shape[axis]), index)
    flat = g.Add(g.Mul(index, math.prod(shape[axis + 1 :])), offsets)
    return g.reshape(g.Gather(g.reshape(data, [-1]), flat, axis=0), shape_of(indices))

"""A GatherND with constant indices is a Gather from the data with its indexed axes merged."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("GatherND", "a Gather")
def gather_nd_flat(node: ir.Node, g: Builder) -> Replacement:
    data, indices, batch = inputs_of(node)[0], constant(node.inputs[1]), attributes_of(node)["batch_dims"]
    if indices is None:
        return None
    depth, shape = batch + indices.shape[-1], shape_of(data)
    places = [*np.indices(indices.shape[:-1])[:batch], *np.moveaxis(indices, -1, 0)]
    flat = np.ravel_multi_index(places, shape[:depth], "wrap").reshape(-1).astype(np.int64)
    rows = g.Gather(g.reshape(data, [math.prod(shape[:depth]), math.prod(shape[depth:])]), flat, axis=0)
    return g.reshape(rows, shape_of(node.outputs[0]))

"""A Pad with ``axes`` or negative widths is a Slice and a plain Pad. One that wraps is a Gather."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Pad", "a Slice, and a plain Pad or a Gather")
def pad_plain(node: ir.Node, g: Builder) -> Replacement:
    x, mode, given = inputs_of(node)[0], attributes_of(node)["mode"], constant(node.inputs[1])
    shape = np.array(shape_of(x))
    axes = np.arange(shape.size) if input_of(node, 3) is None else constant(node.inputs[3])
    if given is None or axes is None or (input_of(node, 3) is None and mode != "wrap" and given.min() >= 0):
        return None
    pads = np.zeros((2, shape.size), np.int64)
    pads[:, axes] = given.reshape(2, -1)
    if pads.min() < 0:
        x = g.Slice(x, np.maximum(-pads[0], 0), shape + np.minimum(pads[1], 0))
    pads = np.maximum(pads, 0)
    if mode != "wrap":
        return g.Pad(x, pads.ravel(), *node.inputs[2:3], mode=mode) if pads.any() else x
    for axis in np.flatnonzero(pads.any(0)).tolist():
        x = g.Gather(x, np.pad(np.arange(shape_of(x)[axis]), pads[:, axis], "wrap"), axis=axis)
    return x

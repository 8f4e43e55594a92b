"""A Split with its sizes written out. The converter takes ``num_outputs`` only where the parts are equal."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import attributes_of, input_of, inputs_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Split", "a Split of given sizes", needs_shapes=False)
def split_sizes(node: ir.Node, g: Builder) -> Replacement:
    x, axis, count = inputs_of(node)[0], attributes_of(node)["axis"], len(node.outputs)
    if input_of(node, 1) is not None or (shape := graphs.type_of(x).shape) is None:
        return None
    part = math.ceil(shape[axis] / count)
    sizes = np.diff(np.minimum(np.arange(count + 1) * part, shape[axis]))
    return g.add("Split", [x, sizes], {"axis": axis}, count)

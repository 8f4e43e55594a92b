"""A Split of which a part is empty is a Slice for each part."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, input_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Split", "a Slice for each part")
def split_slices(node: ir.Node, g: Builder) -> Replacement:
    if (sizes := constant(input_of(node, 1))) is None or sizes.all():
        return None
    axis, ends = attributes_of(node)["axis"], np.cumsum(sizes)
    return [
        g.Slice(node.inputs[0], [end - size], [end], [axis]) for size, end in zip(sizes, ends, strict=True)
    ]

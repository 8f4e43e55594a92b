"""An EyeLike reads only the shape of its input."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, dtype_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("EyeLike", "a constant", When.ALWAYS)
def eye_like(node: ir.Node, g: Builder) -> Replacement:
    rows, columns = shape_of(node.inputs[0])
    return g.constant(np.eye(rows, columns, attributes_of(node)["k"]), dtype_of(node.outputs[0]))

"""An optional that is known to hold a tensor, or to be empty, need not be asked."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import input_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule(
    "OptionalGetElement OptionalHasElement", "what is known of its optional", When.ALWAYS, needs_shapes=False
)
def optional_tensor(node: ir.Node, g: Builder) -> Replacement:
    value = input_of(node, 0)
    if value is not None and (maker := value.producer()) is not None and maker.op_type == "Optional":
        value = input_of(maker, 0)
    if value is not None and not isinstance(value.type, ir.TensorType):
        return None
    return value if node.op_type == "OptionalGetElement" else g.constant(value is not None)

"""An If whose condition is constant is the branch that it takes."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule("If", "the branch that its constant condition takes", When.ALWAYS, needs_shapes=False)
def if_branch(node: ir.Node, g: Builder) -> Replacement:
    if (condition := constant(node.inputs[0])) is None:
        return None
    branch = node.attributes["then_branch" if condition.all() else "else_branch"].as_graph()
    return g.inline(branch, [], graphs.opset_of(node))

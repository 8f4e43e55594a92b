"""Turning a draft's constant nodes into weights."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, inference, vendor
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.dtypes import PLAIN
from rknn_sobel.model.graphs import dtype_of


def fold_constants(draft: Draft) -> None:
    for node in reversed(draft.graph):
        if not graphs.used_outputs(node):
            graphs.remove(node)
        elif inference.is_folded(node) and not _is_left_to_converter(node):
            if any(inference.constant(value) is None for value in graphs.used_outputs(node)):
                draft.refuse(node, "it is constant, but ONNX's reference cannot compute it")
            else:
                graphs.freeze(node, map(inference.constant, node.outputs))
    graphs.prune(draft.graph)


def _is_left_to_converter(node: ir.Node) -> bool:
    """It is quicker with large constants, and reads a quantised model's scales from their nodes."""
    if node.version != vendor.HIGHEST_OPSET or any(value.is_graph_output() for value in node.outputs):
        return False
    dtypes = {dtype_of(value) for value in (*graphs.inputs_of(node), *node.outputs)}
    if node.op_type in vendor.QUANTISERS:
        return dtypes <= set(map(np.dtype, (np.float32, np.int8, np.uint8, np.int32)))
    return dtypes <= PLAIN and any(value.const_value is None for value in graphs.used_outputs(node))

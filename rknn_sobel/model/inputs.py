"""Giving a model's inputs shapes that the converter and the runtime get right.

The runtime takes every 4-D input for NCHW and reorders the buffer that it is given from NHWC. So a
``[N,H,W,c]`` input either stops being 4-D, or becomes NCHW with a Transpose behind it. Either way the
application passes the very bytes that the ONNX model takes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, vendor
from rknn_sobel.model.dtypes import Ours
from rknn_sobel.model.graphs import type_of
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec.layout import DECLARED, FROM_PLANAR, PLANAR, TO_PLANAR, Arrangement

_KEEP_LAYOUT = vendor.names("Add Cast Clip Div Floor Identity Max Min Mul Neg Relu Sigmoid Sub Tanh")
_MOST_IMAGE_CHANNELS = 4


@dataclass(frozen=True)
class ModelInput:
    """An input, as the ONNX model has it and as the RKNN model has it."""

    name: str
    original: TensorType
    converted: TensorType
    made_planar: bool

    def convert(self, array: np.ndarray) -> np.ndarray:
        """An array for the ONNX model, as the RKNN model declares it."""
        arranged = PLANAR.store(array) if self.made_planar else array
        is_float = self.converted.dtype is None or self.converted.dtype.kind == "f"
        dtype = np.float32 if is_float else self.converted.dtype
        return np.ascontiguousarray(arranged, dtype).reshape(self.converted.shape or ())


def fix_layouts(graph: ir.Graph, ours: Ours, taken: set[str]) -> set[ir.Value]:
    """Gives the inputs that became planar."""
    made_planar = set()
    for value in graph.inputs:
        shape = type_of(value).shape or ()
        if len(shape) != 4 or value.is_graph_output() or not _is_channels_last(value, ours):
            continue
        roles = [ours[node].op.inputs[at] if node in ours else None for node, at in value.uses()]
        if shape[0] == 1 and all(role and role.droppable for role in roles):
            value.shape = ir.Shape(shape[1:])
            continue
        planar = TensorType(None, PLANAR.stored_shape(shape))
        graphs.redeclare(value, planar, "Transpose", [], {"perm": FROM_PLANAR}, taken)
        made_planar.add(value)
    return made_planar


def fix_scalars(graph: ir.Graph, taken: set[str]) -> None:
    """The converter fails on an input with no dimensions, so each gets one."""
    for value in graph.inputs:
        if type_of(value).dims == ():
            graphs.redeclare(value, TensorType(None, (1,)), "Reshape", [np.zeros(0, np.int64)], {}, taken)


def _is_channels_last(fed: ir.Value, ours: Ours) -> bool:
    """Whether the tensor reaches a spec's ``[N,H,W,c]`` input, or a Transpose that makes it planar."""
    shape = graphs.shape_of(fed)
    waiting, seen = [fed], {fed}
    while waiting:
        for reader, position in waiting.pop().uses():
            if node := ours.get(reader):
                role, layouts = node.op.inputs[position], node.fit.arrangement if node.fit else Arrangement()
                if PLANAR.accepts(role) and layouts[role] == DECLARED:
                    return True
            elif reader.op_type == "Transpose":
                to_planar = graphs.given_attributes(reader).get("perm") == TO_PLANAR
                if to_planar and shape[3] <= _MOST_IMAGE_CHANNELS:
                    return True
            elif reader.op_type in _KEEP_LAYOUT and (result := reader.outputs[0]) not in seen:
                seen.add(result)
                waiting += [result] if type_of(result).shape == shape else []
    return False

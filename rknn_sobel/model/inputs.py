"""Giving a model's inputs shapes that the converter and the runtime get right.

The runtime takes every 4-D input for NCHW and reorders the buffer that it is given from NHWC. So a
``[N,H,W,c]`` input either stops being 4-D, or becomes NCHW with a Transpose behind it. Either way the
application passes the very bytes that the ONNX model takes.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.model import protos, vendor
from rknn_sobel.model.dtypes import Types
from rknn_sobel.model.nodes import ModelNode
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Shape, TensorSpec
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


def fix_layouts(graph: onnx.GraphProto, types: Types, ours: Sequence[ModelNode]) -> set[str]:
    """Change the graph and ``types`` in place. Gives the inputs that became planar."""
    by_name = {node.name: node for node in ours}
    outputs = {value.name for value in graph.output}
    made_planar = set()
    for name in [value.name for value in graph.input]:
        shape, readers = types[name].shape or (), protos.readers(graph)
        if len(shape) != 4 or name in outputs or not _is_channels_last(name, readers, types, by_name):
            continue
        droppable = all(
            reader.name in by_name and all(spec.droppable for spec in _roles(name, by_name[reader.name]))
            for reader in readers[name]
        )
        if shape[0] == 1 and droppable:
            types[name] = dataclasses.replace(types[name], dims=shape[1:])
            continue
        restore = helper.make_node("Transpose", [name], [], perm=FROM_PLANAR)
        _redeclare(graph, types, PLANAR.stored_shape(shape), restore)
        made_planar.add(name)
    return made_planar


def fix_scalars(graph: onnx.GraphProto, types: Types) -> None:
    """The converter fails on an input with no dimensions, so each gets one."""
    for name in [value.name for value in graph.input if types[value.name].dims == ()]:
        no_dims = protos.unused_name(f"{name}_shape", protos.all_names(graph))
        graph.initializer.append(numpy_helper.from_array(np.zeros(0, np.int64), no_dims))
        _redeclare(graph, types, (1,), helper.make_node("Reshape", [name, no_dims], []))
    protos.prune(graph)


def _redeclare(graph: onnx.GraphProto, types: Types, shape: Shape, restore: onnx.NodeProto) -> None:
    """Give the input that ``restore`` reads this shape. Its other readers get what ``restore`` gives."""
    name = restore.input[0]
    restore.name = protos.unused_name(f"{name}_restored", protos.all_names(graph))
    restore.output.append(restore.name)
    protos.rename_reads(graph.node, name, restore.name)
    graph.node.insert(0, restore)
    types[restore.name] = types[name]
    types[name] = dataclasses.replace(types[name], dims=shape)


def _roles(name: str, node: ModelNode) -> list[TensorSpec]:
    return [spec for spec, read in zip(node.op.inputs, node.inputs, strict=False) if read == name]


def _is_channels_last(
    name: str, readers: dict[str, list[onnx.NodeProto]], types: Types, ours: dict[str, ModelNode]
) -> bool:
    """Whether the tensor reaches a spec's ``[N,H,W,c]`` input, or a Transpose that makes it planar."""
    shape = types[name].shape or ()
    waiting, seen = [name], {name}
    while waiting:
        tensor = waiting.pop()
        for reader in readers[tensor]:
            if node := ours.get(reader.name):
                layouts = node.fit.arrangement if node.fit else Arrangement()
                if any(PLANAR.accepts(spec) and layouts[spec] == DECLARED for spec in _roles(tensor, node)):
                    return True
            elif reader.op_type == "Transpose":
                to_planar = protos.attributes_of(reader).get("perm") == TO_PLANAR
                if to_planar and shape[3] <= _MOST_IMAGE_CHANNELS:
                    return True
            elif reader.op_type in _KEEP_LAYOUT and (result := reader.output[0]) not in seen:
                seen.add(result)
                waiting += [result] if types.get(result, TensorType()).shape == shape else []
    return False

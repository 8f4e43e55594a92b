"""Giving the tensors at a model's inputs and at our nodes a dtype that the converter can carry.

A uint8 tensor aborts the converter or fails in ``rknn_run``, and int16 is unknown to it. A float tensor is
float16 between nodes, so integers above 2048 need int64.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import protos, vendor
from rknn_sobel.model.layout import FLOAT32, INT64, carrier, is_wide_integer
from rknn_sobel.model.nodes import ModelNode
from rknn_sobel.model.tensors import TensorType

Types = dict[str, TensorType]

_NOT_CARRIED = frozenset(map(np.dtype, ("uint8", "int16", "uint16", "uint32", "uint64")))
# These only move or choose values, so they give the same ones in a wider dtype.
_MOVERS = vendor.names(
    "Clip Concat DepthToSpace Equal Expand Flatten Gather GatherElements GatherND Greater Identity Less Max "
    "MaxPool Min Pad ReduceMax ReduceMin Reshape Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose "
    "Unsqueeze Where"
)
_QUANTISERS = ("QuantizeLinear", "DequantizeLinear")


def widen(graph: onnx.GraphProto, types: Types, ours: Sequence[ModelNode]) -> None:
    """Change the graph's nodes and weights, and ``types``, in place."""
    names = {node.name for node in ours}
    seeds = [value.name for value in [*graph.input, *graph.output]]
    seeds += [name for node in ours for name in (*node.inputs, *node.outputs)]
    narrow = _spread(graph, types, names, seeds)
    for node in graph.node:
        if node.name not in names and narrow.intersection([*node.input, *node.output]):
            _widen_node(node, types, narrow)
    for tensor in graph.initializer:
        if tensor.name in narrow:
            tensor.CopyFrom(_widened(numpy_helper.to_array(tensor), tensor.name))
    for name in narrow:
        types[name] = dataclasses.replace(types[name], dtype=carrier(types[name].dtype or FLOAT32))
    _feed_bytes_as_floats(graph, types, names)
    _keep_integers_exact(graph, types, ours)


def _spread(graph: onnx.GraphProto, types: Types, ours: set[str], seeds: list[str]) -> set[str]:
    """The narrow tensors among ``seeds``, and those that standard nodes tie to them."""
    touching = protos.readers(graph)
    for node in graph.node:
        for name in node.output:
            touching[name].append(node)
    narrow: set[str] = set()
    waiting = list(seeds)
    while waiting:
        name = waiting.pop()
        if name in narrow or types.get(name, TensorType()).dtype not in _NOT_CARRIED:
            continue
        narrow.add(name)
        waiting += [
            tied for node in touching[name] if node.name not in ours for tied in [*node.input, *node.output]
        ]
    return narrow


def _widen_node(node: onnx.NodeProto, types: Types, narrow: set[str]) -> None:
    if node.op_type == "Cast":
        if node.output[0] in narrow:
            _widen_cast(node, types)
    elif node.op_type == "Constant":
        value = node.attribute[0].t
        value.CopyFrom(_widened(numpy_helper.to_array(value), value.name))
    elif node.op_type not in _MOVERS:
        name = next(name for name in [*node.input, *node.output] if name in narrow)
        fix = (
            "Export the model with float inputs and outputs, and quantise it with --calibration"
            if node.op_type in _QUANTISERS
            else "Cast it to float before this node"
        )
        raise InputError(
            f"node {node.name}: {node.op_type} computes on {name}, which is {types[name].dtype}, and the "
            f"converter cannot carry that dtype. {fix}."
        )


def _widen_cast(node: onnx.NodeProto, types: Types) -> None:
    wide = carrier(types[node.output[0]].dtype or FLOAT32)
    source = types[node.input[0]].dtype
    del node.attribute[:]
    if wide == FLOAT32 and source is not None and source.kind == "f":
        node.op_type = "Floor"  # what a cast to uint8 does to every value that uint8 can hold
    else:
        node.attribute.append(helper.make_attribute("to", helper.np_dtype_to_tensor_dtype(wide)))


def _widened(array: np.ndarray, name: str) -> onnx.TensorProto:
    return numpy_helper.from_array(array.astype(carrier(array.dtype)), name)


def takes_no_floats(tensor: TensorType) -> bool:
    """Whether the runtime crashes when a model's input of this type is given a buffer of floats."""
    return tensor.dtype in (np.bool_, np.int8)


def _feed_bytes_as_floats(graph: onnx.GraphProto, types: Types, ours: set[str]) -> None:
    """Our nodes get floats anyway. An input that a standard node reads keeps its dtype."""
    readers = protos.readers(graph)
    for name in [value.name for value in graph.input]:
        if takes_no_floats(types[name]) and all(reader.name in ours for reader in readers[name]):
            types[name] = dataclasses.replace(types[name], dtype=FLOAT32)


def _keep_integers_exact(graph: onnx.GraphProto, types: Types, ours: Sequence[ModelNode]) -> None:
    """A wide integer output that is declared float becomes int64, unless a standard node needs float."""
    names = {node.name for node in ours}
    readers = protos.readers(graph)
    for node in ours:
        for spec, name in zip(node.op.outputs, node.outputs, strict=True):
            free = all(reader.name in names or reader.op_type == "Cast" for reader in readers[name])
            if is_wide_integer(spec.dtype) and not is_wide_integer(types[name].dtype) and free:
                types[name] = dataclasses.replace(types[name], dtype=INT64)

"""Giving the tensors at a model's inputs and at our nodes a dtype that the converter can carry.

A uint8 tensor aborts the converter or fails in ``rknn_run``, and int16 is unknown to it. A float tensor is
float16 between nodes, so integers above 2048 need int64.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from rknn_sobel.errors import InputError
from rknn_sobel.model import graphs, inference, vendor
from rknn_sobel.model.graphs import dtype_of
from rknn_sobel.model.layout import FLOAT32, INT64, carrier, is_wide_integer
from rknn_sobel.model.nodes import ModelNode
from rknn_sobel.model.tensors import TensorType

Ours = Mapping[ir.Node, ModelNode]

#: The dtypes for which the converter and the runtime have the most kernels.
PLAIN = frozenset([FLOAT32, INT64, np.dtype(bool)])
_NOT_CARRIED = frozenset(map(np.dtype, ("uint8", "int16", "uint16", "uint32", "uint64")))
# These only move or choose values, so they give the same ones in a wider dtype.
MOVERS = vendor.names(
    "Clip Concat DepthToSpace Equal Expand Flatten Gather GatherElements GatherND Greater Identity Less Max "
    "MaxPool Min Pad ReduceMax ReduceMin Reshape Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose "
    "Unsqueeze Where"
)


def widen(graph: ir.Graph, ours: Ours) -> None:
    """Change the dtypes that cannot be carried at the model's inputs and outputs, and at our nodes."""
    seeds = [*graph.inputs, *graph.outputs, *(value for node in ours for value in _tensors(node))]
    narrow = _spread(ours, seeds)
    for node in graph:
        if node not in ours and node.op_type not in {"Cast", "Constant", *MOVERS}:
            for value in filter(narrow.__contains__, _tensors(node)):
                raise _not_carried(node, value)
    _carry(graph, ours, narrow)


def make_plain(graph: ir.Graph, ours: Ours, taken: set[str]) -> None:
    """Leave only ``PLAIN`` dtypes, and no bool input. A plan has checked that no value changes by this."""
    quantisers = [node for node in graph if node.op_type in vendor.QUANTISERS]
    quantised = {value for node in quantisers for value in _tensors(node)}
    odd = {value for value in graphs.values_of(graph) if graphs.type_of(value).dtype is not None}
    _carry(graph, ours, {value for value in odd - quantised if dtype_of(value) not in PLAIN})
    for value in graph.inputs:
        if dtype_of(value) == np.bool_:
            graphs.redeclare(value, TensorType(FLOAT32), "Cast", [], {"to": int(ir.DataType.BOOL)}, taken)


def _tensors(node: ir.Node) -> list[ir.Value]:
    return [*graphs.inputs_of(node), *node.outputs]


def _spread(ours: Ours, seeds: list[ir.Value]) -> set[ir.Value]:
    """The narrow tensors among ``seeds``, and those that standard nodes tie to them."""
    narrow: set[ir.Value] = set()
    waiting = list(seeds)
    while waiting:
        value = waiting.pop()
        if value not in narrow and dtype_of(value) in _NOT_CARRIED:
            narrow.add(value)
            touching = [node for node in (value.producer(), *value.consumers()) if node is not None]
            waiting += [tied for node in touching if node not in ours for tied in _tensors(node)]
    return narrow


def _not_carried(node: ir.Node, value: ir.Value) -> InputError:
    fix = (
        "Export the model with float inputs and outputs, and quantise it with --calibration"
        if node.op_type in vendor.QUANTISERS
        else "Cast it to float before this node"
    )
    return InputError(
        f"node {node.name}: {node.op_type} computes on {value.name}, which is {dtype_of(value)}, and the "
        f"converter cannot carry that dtype. {fix}."
    )


def _carry(graph: ir.Graph, ours: Ours, narrow: set[ir.Value]) -> None:
    for node in graph:
        if node.op_type == "Cast" and node.outputs[0] in narrow:
            _widen_cast(node)
    for value in narrow:
        wide, writer = carrier(dtype_of(value)), value.producer()
        if value.is_initializer() or (writer is not None and writer.op_type == "Constant"):
            value.const_value = ir.tensor(np.asarray(inference.constant(value), wide), name=value.name)
            if writer is not None:
                graphs.set_attribute(writer, "value", value.const_value)
        graphs.set_type(value, TensorType(wide))
    _feed_bytes_as_floats(graph, ours)
    _keep_integers_exact(ours)


def _widen_cast(node: ir.Node) -> None:
    source, target = dtype_of(node.inputs[0]), dtype_of(node.outputs[0])
    node.attributes.clear()
    if target == np.uint8 and source.kind == "f":
        node.op_type = "Floor"  # what a cast to uint8 does to every value that uint8 can hold
    else:
        graphs.set_attribute(node, "to", int(ir.DataType.from_numpy(carrier(target))))


def takes_no_floats(tensor: TensorType) -> bool:
    """Whether the runtime crashes when a model's input of this type is given a buffer of floats."""
    return tensor.dtype in (np.bool_, np.int8)


def _feed_bytes_as_floats(graph: ir.Graph, ours: Ours) -> None:
    """Our nodes get floats anyway. An input that a standard node reads keeps its dtype."""
    for value in graph.inputs:
        if takes_no_floats(graphs.type_of(value)) and all(reader in ours for reader in value.consumers()):
            graphs.set_type(value, TensorType(FLOAT32))


def _keep_integers_exact(ours: Ours) -> None:
    """A wide integer output that is declared float becomes int64, unless a standard node needs float."""
    for node, matched in ours.items():
        for spec, value in zip(matched.op.outputs, node.outputs, strict=True):
            free = all(reader in ours or reader.op_type == "Cast" for reader in value.consumers())
            if is_wide_integer(spec.dtype) and not is_wide_integer(dtype_of(value)) and free:
                graphs.set_type(value, TensorType(INT64))

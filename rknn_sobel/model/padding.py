"""Giving NonMaxSuppression, NonZero and Compress a fixed number of results.

The results are rows along one axis, and the last rows are padding. That is sound only while each later node
works on each row by itself.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, inference, protos, rewriting, vendor
from rknn_sobel.model.graphs import attributes_of, dtype_of, input_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.nodes import Model
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.model.vendor import names

OP_TYPES = names("Compress NonMaxSuppression NonZero")
_MOST_ELEMENTS = 2**20
# A round of NonMaxSuppression looks at each candidate of each class, whether or not any is left.
_MOST_ROUNDS, _MOST_BOXES, _CANDIDATES = 1024, 8192, 2**16
_ELEMENTWISE = names(
    "Abs Add And Cast Ceil Clip Cos Div Equal Erf Exp Floor Greater GreaterOrEqual Identity Less LessOrEqual "
    "Log Max Min Mod Mul Neg Not Or Pow Reciprocal Relu Round Sigmoid Sign Sin Sqrt Sub Tanh Where Xor"
)
_REDUCTIONS = names("ArgMax ArgMin ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")

Axes = dict[ir.Value, int]


class PaddingError(Exception):
    """Padding would change what ``node`` computes."""

    def __init__(self, node: ir.Node, cause: str = "") -> None:
        self.node, self.cause = node, cause


@dataclass(frozen=True)
class Padded:
    """``nodes`` are the operator, all that follow it, and those that zero the outputs' padding."""

    nodes: list[ir.Node]
    size: int
    outputs: Axes
    count: ir.Value
    overflow: ir.Value


def pad(source: ir.Node, model: Model, taken: set[str]) -> Padded:
    """The operator gets its size as an attribute and two more outputs, as ``ops.standard`` has it."""
    graph, result = model.graph, source.outputs[0]
    followers = graphs.downstream(graph, [source])[1:]
    shape, axis = _fix_size(source)
    graphs.set_type(result, TensorType(None, shape))
    axes = {result: axis}
    for node in followers:
        for value in node.outputs:
            value.shape = None
        model.infer(node)
        is_known = rewriting.has_shapes(node) and graphs.opset_of(node) >= vendor.HIGHEST_OPSET
        rows = _row_axis(node, axes) if is_known and graphs.schema_of(node) else None
        if rows is None:
            raise PaddingError(node)
        axes |= dict.fromkeys(node.outputs, rows)
    outputs = {value: axes[value] for value in graph.outputs if value in axes}
    sizes = {shape_of(value)[rows] for value, rows in outputs.items()}
    if len(sizes) > 1:
        raise PaddingError(next(node for node in followers if node.op_type == "Slice"))
    (size,) = sizes

    source.resize_outputs(3)
    for value, word in zip(source.outputs[1:], ("count", "overflow"), strict=True):
        value.name = protos.unused_name(f"{result.name}_{word}", taken)
        graphs.set_type(value, TensorType(np.dtype(np.int64), (1,)))
    _, count, overflow = source.outputs
    g = rewriting.Builder(model, source, taken)
    if size < shape[axis]:
        count = g.Min(count, size)
        count.name, source.outputs[1].name = source.outputs[1].name, count.name
    masked = {_zero_padding(value, rows, count, g): rows for value, rows in outputs.items()}
    graph.outputs.extend([count, overflow])
    graph.sort()
    return Padded([source, *followers, *g.nodes], size, masked, count, overflow)


def _fix_size(node: ir.Node) -> tuple[tuple[int, ...], int]:
    """The result's shape, and its padded axis."""
    shape, axis = shape_of(node.inputs[0]), attributes_of(node).get("axis")
    result: tuple[int, ...]
    if node.op_type == "NonZero":
        size = min(math.prod(shape), _MOST_ELEMENTS)
        result, axis = (len(shape), size), 1
    elif node.op_type == "Compress":
        shape, axis = ((math.prod(shape),), 0) if axis is None else (shape, axis % len(shape))
        size = min(shape[axis], shape_of(node.inputs[1])[0], _MOST_ELEMENTS)
        result = (*shape[:axis], size, *shape[axis + 1 :])
    else:
        batch, classes, boxes = shape_of(node.inputs[1])
        most = inference.small_constant(input_of(node, 2))
        if most is None or most.item() < 1:
            raise PaddingError(node, "its max_output_boxes_per_class must be a constant above 0")
        rounds = min(most.item(), boxes, _MOST_ROUNDS)
        graphs.set_attribute(node, "rounds", rounds)
        graphs.set_attribute(
            node, "candidates", min(boxes, max(_MOST_ROUNDS, _CANDIDATES // (batch * classes)))
        )
        size = min(batch * classes * rounds, _MOST_BOXES)
        result, axis = (size, 3), 0
    graphs.set_attribute(node, "size", size)
    return result, axis


def _zero_padding(value: ir.Value, axis: int, count: ir.Value, g: rewriting.Builder) -> ir.Value:
    """Put a copy of the model's output, with zeros for padding, in its place."""
    shape, graph = shape_of(value), value.graph
    assert graph is not None
    rows = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
    masked = g.Where(g.Less(rows, count), value, g.constant(0, dtype_of(value)))
    masked.name, value.name = value.name, masked.name
    graph.outputs[graph.outputs.index(value)] = masked
    return masked


def _row_axis(node: ir.Node, axes: Axes) -> int | None:
    """The padded axis of the node's outputs, or None unless each row of them depends on that row alone."""
    kind, attrs, inputs = node.op_type, attributes_of(node), graphs.inputs_of(node)
    shape, axis = shape_of(inputs[0]), axes.get(inputs[0])
    result = shape_of(graphs.used_outputs(node)[0])
    if kind in _ELEMENTWISE:
        divides_by_padding = kind in ("Div", "Mod") and inputs[1] in axes and dtype_of(inputs[1]).kind != "f"
        return None if divides_by_padding else _broadcast_axis(inputs, len(result), axes)
    if kind == "Concat":
        is_aligned = all(axes.get(x) == axis for x in inputs) and axis != attrs["axis"] % len(shape)
        return axis if is_aligned else None
    if kind == "Gather" and axis is None:
        return attrs["axis"] % len(shape) + axes[inputs[1]]
    if kind == "GatherND" and axis is None:
        return (
            axes[inputs[1]] if attrs["batch_dims"] <= axes[inputs[1]] < len(shape_of(inputs[1])) - 1 else None
        )
    if axis is None or any(x in axes for x in inputs[1:]):
        return None
    if kind == "Transpose":
        return list(attrs.get("perm", range(len(shape))[::-1])).index(axis)
    if kind in ("Gather", "Softmax", "Split"):
        along, added = attrs["axis"] % len(shape), len(result) - len(shape)
        return None if along == axis else axis + added * (along < axis)
    if kind == "MatMul":
        return axis if axis < len(shape) - 1 and len(shape_of(inputs[1])) == 2 else None
    if not all(map(inference.is_constant, inputs[1:])):
        return None
    settings: list[list[int]] = [
        [] if array is None else array.ravel().tolist() for array in map(constant, node.inputs[1:])
    ]
    if kind == "Slice":
        return axis if _keeps_first_rows(settings, axis, len(shape)) else None
    if kind in _REDUCTIONS:
        along_all = [attrs["axis"]] if "axis" in attrs else settings[0] if settings else []
        reduced = [each % len(shape) for each in along_all] or [axis]
        return (
            None if axis in reduced else axis - (not attrs["keepdims"]) * sum(each < axis for each in reduced)
        )
    if kind in ("Flatten", "Reshape", "Squeeze", "Unsqueeze"):
        before = math.prod(shape[:axis])
        same = [
            at for at, size in enumerate(result) if size == shape[axis] and math.prod(result[:at]) == before
        ]
        is_free = kind != "Reshape" or (same and settings[0][same[0]] < 1)
        return same[0] if len(same) == 1 and is_free else None
    return None


def _broadcast_axis(inputs: list[ir.Value], rank: int, axes: Axes) -> int | None:
    places = {axes[x] + rank - len(shape_of(x)) for x in inputs if x in axes}
    axis = min(places)
    others = [(1,) * (rank - len(shape_of(x))) + shape_of(x) for x in inputs if x not in axes]
    return axis if len(places) == 1 and all(shape[axis] == 1 for shape in others) else None


def _keeps_first_rows(settings: list[list[int]], axis: int, rank: int) -> bool:
    starts, ends, along, steps = [*settings, [], []][:4]
    cuts = zip(starts, ends, along or range(len(starts)), steps or [1] * len(starts), strict=True)
    return all(
        each % rank != axis or (start == 0 and end > 0 and step == 1) for start, end, each, step in cuts
    )

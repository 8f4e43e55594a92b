"""Where a node is expected to run, and about how many aarch64 instructions that costs the CPU.

The figures are round ones from counts of runtime 2.3.2 under emulation, for float16 models.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Iterable, Mapping

import onnx_ir as ir

from rknn_sobel.model import graphs, inference, support
from rknn_sobel.model.graphs import dtype_of, shape_of
from rknn_sobel.model.vendor import names

_VIEWS = names("Flatten Identity Reshape Squeeze Unsqueeze")
_MOVES = names("Concat Expand Gather Pad ScatterND Slice Split Tile Transpose")
_SIMPLE = names(
    "Abs Add And ArgMax ArgMin Cast Clip Div Equal Floor Greater GreaterOrEqual Less LessOrEqual Max Mean "
    "Min Mul Neg Not Or Reciprocal ReduceMax ReduceMin Sqrt Sub Where"
)
_FUNCTIONS = names("Cos Erf Exp Log Sigmoid Sin Tanh")
# For each element of a node's largest tensor: in the runtime's own kernel, and in a generated one.
_WORK = {
    **dict.fromkeys(_VIEWS, (0, 0)),
    **dict.fromkeys(_MOVES, (4, 4)),
    **dict.fromkeys(_SIMPLE, (8, 3)),
    **dict.fromkeys(_FUNCTIONS, (30, 10)),
    "TopK": (20, 50),
}
# For each float element that the runtime's arithmetic reads or writes, and each that a native plugin does.
_RUNTIME_CONVERSION, _PLUGIN_CONVERSION, _PLUGIN_INT64_CONVERSION = 16, 1, 5
_LAYER, _HAND_OVER = 6_000, 10_000


class Place(enum.Enum):
    PLUGIN = enum.auto()
    RUNTIME = enum.auto()  # in its own CPU kernel
    NPU = enum.auto()
    ANYWHERE = enum.auto()  # it only changes a shape


def place_of(node: ir.Node) -> Place | None:
    """For a standard node with no fault. None if the cost of its operator is not known."""
    if node.op_type not in _WORK:
        return None
    if node.op_type in _VIEWS:
        return Place.ANYWHERE
    if node.op_type == "Erf" and any(each.op_type in ("Div", "Mul") for each in node.predecessors()):
        return None  # likely a part of a Gelu, of which the converter makes one NPU layer
    is_float = dtype_of(node.outputs[0]).kind == "f"
    if node.op_type == "Gather" and is_float and inference.is_constant(graphs.inputs_of(node)[1]):
        return Place.NPU
    return Place.NPU if is_float and support.is_on_npu(node) else Place.RUNTIME


def apart(island: Collection[ir.Node], places: Mapping[ir.Node, Place]) -> int:
    """With each node a layer. What a plugin computes is left out, here and in ``together``."""
    total = 0
    for node in island:
        tensors = [*graphs.inputs_of(node), *graphs.used_outputs(node)]
        if places[node] is Place.PLUGIN:
            total += _LAYER + _conversions(tensors)
        elif places[node] is Place.RUNTIME:
            floats = [x for x in tensors if dtype_of(x).kind == "f" and not inference.is_constant(x)]
            converted = 0 if node.op_type in _MOVES else sum(map(size_of, floats))
            total += _LAYER + _RUNTIME_CONVERSION * converted + _WORK[node.op_type][0] * _elements(node)
        elif places[node] is Place.NPU:
            before = [places[each] for each in node.predecessors() if each in island]
            total += 0 if Place.NPU in before else _HAND_OVER
    return total


def together(island: Collection[ir.Node], places: Mapping[ir.Node, Place]) -> int:
    """As one plugin."""
    moved = [node for node in island if places[node] is not Place.PLUGIN]
    work = sum(_WORK[node.op_type][1] * _elements(node) for node in moved)
    return _LAYER + _conversions([*inputs_of(island), *outputs_of(island)]) + work


def inputs_of(island: Collection[ir.Node]) -> set[ir.Value]:
    return {value for node in island for value in graphs.inputs_of(node) if value.producer() not in island}


def outputs_of(island: Collection[ir.Node]) -> set[ir.Value]:
    return {
        value
        for node in island
        for value in node.outputs
        if value.is_graph_output() or any(reader not in island for reader in value.consumers())
    }


def size_of(value: ir.Value) -> int:
    return math.prod(shape_of(value))


def _elements(node: ir.Node) -> int:
    read = [] if node.op_type in _MOVES else graphs.inputs_of(node)
    return max(map(size_of, [*read, *graphs.used_outputs(node)]), default=0)


def _conversions(tensors: Iterable[ir.Value]) -> int:
    return sum(
        size_of(value) * (_PLUGIN_CONVERSION if dtype_of(value).kind == "f" else _PLUGIN_INT64_CONVERSION)
        for value in tensors
        if not inference.is_constant(value)
    )

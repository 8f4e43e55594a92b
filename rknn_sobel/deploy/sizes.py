"""One model for the converter that serves several input sizes.

Each size is planned alone, with its shapes folded into constants. Where the plans differ only in such
constants, each becomes a lookup by the inputs' shapes, which the converter folds again for every size.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.errors import InputError
from rknn_sobel.model import layout, protos
from rknn_sobel.model.preparation import Prepared

ONE_AT_A_TIME = "Deploy each size to a folder of its own, with one --input-shape for each input."


def merge(sizes: Sequence[Prepared]) -> Prepared:
    """The first size's model, made to take the others too. Its ``nodes`` are those of all sizes."""
    if len(sizes) == 1:
        return sizes[0]
    proto = copy.deepcopy(sizes[0].proto)
    graph, graphs = proto.graph, [size.proto.graph for size in sizes]
    for other in graphs[1:]:
        _require_same_nodes(graph, other)
    for node, *others in zip(graph.node, *(other.node for other in graphs[1:]), strict=True):
        for declared in (each for each in node.attribute if each.name == layout.OUTPUTS_ATTR):
            declared.s = repr(dict(map(_outputs_by_inputs, sizes, [node, *others]))).encode()
    weights = [{tensor.name: tensor for tensor in each.initializer} for each in graphs]
    varying = [name for name in weights[0] if any(other[name] != weights[0][name] for other in weights[1:])]
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name in varying:
            del graph.initializer[position]
    if varying:
        lookup = _Lookup(graph, sizes)
        for name in varying:
            lookup.add(name, [numpy_helper.to_array(each[name]) for each in weights])
        for position, node in enumerate(lookup.nodes):
            graph.node.insert(position, node)
    for position, value in enumerate([*graph.input, *graph.output]):
        others = [[*other.input, *other.output][position].type.tensor_type.shape.dim for other in graphs]
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if len({dims[axis].dim_value for dims in others}) > 1:
                dim.dim_param = f"size_{position}_{axis}"
    return dataclasses.replace(sizes[0], proto=proto, nodes=[node for size in sizes for node in size.nodes])


def input_shapes(prepared: Prepared) -> list[list[int]]:
    return [list(each.converted.shape or ()) for each in prepared.inputs]


def _outputs_by_inputs(size: Prepared, node: onnx.NodeProto) -> tuple[object, object]:
    """An entry of the table by which the converter's op object tells the sizes apart."""
    shapes = tuple(size.types[name].shape or (1,) for name in node.input)
    return shapes, ast.literal_eval(protos.attributes_of(node)[layout.OUTPUTS_ATTR])


def _require_same_nodes(first: onnx.GraphProto, other: onnx.GraphProto) -> None:
    def outline(graph: onnx.GraphProto) -> list[object]:
        nodes = [
            (n.name, n.op_type, n.input, n.output, [a for a in n.attribute if a.name != layout.OUTPUTS_ATTR])
            for n in graph.node
        ]
        return [*nodes, [len(value.type.tensor_type.shape.dim) for value in [*graph.input, *graph.output]]]

    for node, one, two in zip([*first.node, None], outline(first), outline(other), strict=False):
        if one != two:
            what = f"node {node.name}" if node else "the model"
            raise InputError(f"{what} is converted differently at each input size. {ONE_AT_A_TIME}")


class _Lookup:
    def __init__(self, graph: onnx.GraphProto, sizes: Sequence[Prepared]) -> None:
        self.graph, self.taken = graph, protos.all_names(graph)
        self.nodes: list[onnx.NodeProto] = []
        known = np.array([np.concatenate(input_shapes(size)) for size in sizes], np.int64)
        dims = self._node("Concat", *(self._node("Shape", value.name) for value in graph.input), axis=0)
        off = self._node("Sub", dims, known)
        distances = self._node("MatMul", self._node("Mul", off, off), np.ones(known.shape[1], np.int64))
        self.size = self._node("ArgMin", self._node("Cast", distances, to=onnx.TensorProto.FLOAT), keepdims=0)

    def add(self, name: str, arrays: Sequence[np.ndarray]) -> None:
        if len({array.ndim for array in arrays}) > 1:
            raise InputError(f"the constant {name} has another rank at each input size. {ONE_AT_A_TIME}")
        if len({array.shape for array in arrays}) == 1:
            self._pick(np.stack(arrays))
        else:
            ends = np.cumsum([[array.size] for array in arrays], 0)
            starts = ends - [[array.size] for array in arrays]
            values = np.concatenate([array.ravel() for array in arrays])
            flat = self._node("Slice", values, self._pick(starts), self._pick(ends))
            self._node("Reshape", flat, self._pick(np.array([array.shape for array in arrays], np.int64)))
        self.nodes[-1].output[0] = name

    def _pick(self, table: np.ndarray) -> str:
        return self._node("Gather", table, self.size)

    def _node(self, op_type: str, *operands: str | np.ndarray, **attrs: int) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        name = protos.unused_name(f"by_size_{len(self.nodes)}", self.taken)
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attrs))  # type: ignore[arg-type]
        return name

    def _constant(self, array: np.ndarray) -> str:
        name = protos.unused_name(f"by_size_table_{len(self.graph.initializer)}", self.taken)
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

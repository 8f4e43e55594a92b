"""Queries and small edits on onnx-ir's graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from rknn_sobel.model import protos, vendor
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Shape


def name_of(item: ir.Value | ir.Node | None) -> str:
    return "" if item is None else item.name or ""


def type_of(value: ir.Value | None) -> TensorType:
    """Of a sequence or an optional, nothing is known."""
    if value is None or not isinstance(value.type, ir.TensorType | None):
        return TensorType()
    dtype = None if value.dtype in (None, ir.DataType.UNDEFINED) else value.dtype
    sizes = value.shape
    dims = None if sizes is None else tuple(d if isinstance(d, int) and d >= 0 else None for d in sizes)
    return TensorType(None if dtype is None else dtype.numpy(), dims)


def shape_of(value: ir.Value | None) -> Shape:
    """For a value whose shape is known."""
    shape = type_of(value).shape
    assert shape is not None, value
    return shape


def dtype_of(value: ir.Value | None) -> np.dtype:
    """float32, where it is not known."""
    return np.dtype(type_of(value).dtype or np.float32)


def set_type(value: ir.Value, tensor: TensorType) -> None:
    """Changes what ``tensor`` knows, and no more."""
    if tensor.dtype is not None:
        value.type = ir.TensorType(ir.DataType.from_numpy(tensor.dtype))
    if tensor.dims is not None:
        value.shape = ir.Shape(tensor.dims)


def input_of(node: ir.Node, position: int) -> ir.Value | None:
    return node.inputs[position] if position < len(node.inputs) else None


def inputs_of(node: ir.Node) -> list[ir.Value]:
    """Without those that are left out."""
    return [value for value in node.inputs if value is not None]


def is_used(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def used_outputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.outputs if is_used(value)]


def opset_of(node: ir.Node) -> int:
    """Each node has its own, since function bodies and rules bring in nodes of other opsets."""
    assert node.version is not None, node
    return node.version


def schema_of(node: ir.Node) -> onnx.defs.OpSchema | None:
    """ONNX's definition of the node's operator, or None for a custom one."""
    return None if node.domain else protos.find_schema(node.op_type, opset_of(node))


def given_attributes(node: ir.Node) -> dict[str, Any]:
    """As Python values: text is ``str``, lists and tensors are tuples. Subgraphs are left out."""
    plain = [each for each in node.attributes.values() if each.type != ir.AttributeType.GRAPH]
    return {each.name: protos.attribute_value(ir.to_proto(each)) for each in plain}


def attributes_of(node: ir.Node) -> dict[str, Any]:
    """``given_attributes``, and ONNX's defaults for the others."""
    return protos.defaults_of(schema_of(node)) | given_attributes(node)


def set_attribute(node: ir.Node, name: str, value: Any) -> None:
    node.attributes[name] = ir.convenience.convert_attribute(name, value)


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [each.as_graph() for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH]


def reads(node: ir.Node) -> list[ir.Value]:
    """The values that a node needs, with those that its If or Loop branches take from outside."""
    found = inputs_of(node)
    for graph in subgraphs(node):
        needed = [*(value for inner in graph for value in reads(inner)), *graph.outputs]
        found += [value for value in needed if value.graph is not graph]
    return list(dict.fromkeys(found))


def values_of(graph: ir.Graph) -> Iterator[ir.Value]:
    yield from graph.inputs
    yield from graph.initializers.values()
    yield from (value for node in graph for value in node.outputs if value.name)


def all_names(graph: ir.Graph) -> set[str]:
    values = [value for each in (graph, *graph.subgraphs()) for value in values_of(each)]
    return {*map(name_of, values), *map(name_of, graph.all_nodes())}


def upstream(values: Iterable[ir.Value]) -> set[ir.Value]:
    """These values, and all that they depend on."""
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += [] if (node := value.producer()) is None else reads(node)
    return found


def downstream(graph: ir.Graph, nodes: Iterable[ir.Node]) -> list[ir.Node]:
    """These nodes, and all that depend on them, in the graph's order."""
    found = set(nodes)
    for node in graph:
        if any(value.producer() in found for value in reads(node)):
            found.add(node)
    return [node for node in graph if node in found]


def remove(node: ir.Node) -> None:
    """Also forgets what its subgraphs read from outside."""
    assert node.graph is not None
    for graph in subgraphs(node):
        for inner in graph.all_nodes():
            inner.resize_inputs(0)
    node.resize_inputs(0)
    node.graph.remove(node)


def prune(graph: ir.Graph) -> None:
    """Remove the nodes and weights that no output depends on. onnx-ir's pass would edit the others too."""
    for node in reversed(graph):
        if not used_outputs(node):
            remove(node)
    for name, value in list(graph.initializers.items()):
        if not is_used(value):
            del graph.initializers[name]


def add_constant(graph: ir.Graph, name: str, array: np.ndarray) -> ir.Value:
    value = ir.val(name, const_value=ir.tensor(array, name=name))
    set_type(value, TensorType(array.dtype, array.shape))
    graph.register_initializer(value)
    return value


def freeze(node: ir.Node, arrays: Iterable[np.ndarray | None]) -> None:
    """Put weights with these values, and the same names, in place of the node's outputs."""
    assert node.graph is not None
    for value, array in zip(node.outputs, arrays, strict=True):
        if array is not None and is_used(value):
            weight = add_constant(node.graph, name_of(value), array)
            value.replace_all_uses_with(weight, replace_graph_outputs=True)
    remove(node)


def redeclare(
    value: ir.Value,
    tensor: TensorType,
    op_type: str,
    constants: list[np.ndarray],
    attrs: dict[str, Any],
    taken: set[str],
) -> None:
    """Give a model's input another type, and its readers the output of a new node that undoes the change."""
    graph, name = value.graph, protos.unused_name(f"{value.name}_restored", taken)
    assert graph is not None
    restored = ir.val(name, type=value.type, shape=value.shape)
    readers = value.uses()
    weights = [add_constant(graph, protos.unused_name(f"{name}_operand", taken), each) for each in constants]
    node = ir.node(op_type, [value, *weights], attrs, outputs=[restored], name=name, version=graph[0].version)
    graph.insert_before(graph[0], node)
    for reader, position in readers:
        reader.replace_input_with(position, restored)
    set_type(value, tensor)


def alone(node: ir.Node, constant: Callable[[ir.Value], np.ndarray | None]) -> onnx.ModelProto:
    """A model of this node alone. What ``constant`` gives a value for is a weight, and the rest is fed."""
    arrays = {value: constant(value) for value in reads(node)}
    graph = helper.make_graph(
        [ir.to_proto(node)],
        "one_node",
        [type_of(value).value_info(name_of(value)) for value, array in arrays.items() if array is None],
        [type_of(value).value_info(name_of(value)) for value in node.outputs if value.name],
        [numpy_helper.from_array(array, value.name) for value, array in arrays.items() if array is not None],
    )
    opsets = [helper.make_opsetid(*entry) for entry in ({node.domain: 1} | {"": opset_of(node)}).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=vendor.HIGHEST_IR_VERSION)


def copy_of(model: ir.Model) -> ir.Model:
    """Weights are shared. What inference has found is kept."""
    copy = model.clone()
    for old, new in zip(model.graph.all_nodes(), copy.graph.all_nodes(), strict=True):
        new.version = old.version
        for before, after in zip(old.outputs, new.outputs, strict=True):
            after.name, after.const_value = before.name, before.const_value
    return copy


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """Without the types of inner tensors: whoever reads it infers them again."""
    proto = ir.to_proto(model)
    del proto.graph.value_info[:]
    return proto

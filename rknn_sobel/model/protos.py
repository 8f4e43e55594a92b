"""Small edits and queries on ONNX's protobufs, which are what the converter and its interpreter get."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import onnx

Proto = TypeVar("Proto", onnx.ModelProto, onnx.NodeProto)
DEFAULT_DOMAINS = ("", "ai.onnx")


def copy_of(proto: Proto) -> Proto:
    copy = type(proto)()
    copy.CopyFrom(proto)
    return copy


def keep_only(field: Any, wanted: Callable[[Any], bool]) -> None:
    """Filter a repeated field in place."""
    for position in reversed(range(len(field))):
        if not wanted(field[position]):
            del field[position]


def set_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    copies = [copy_of(node) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)


def unused_name(stem: str, taken: set[str]) -> str:
    """A name that is not in ``taken``, and is added to it."""
    candidates = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(2)))
    name = next(candidate for candidate in candidates if candidate not in taken)
    taken.add(name)
    return name


def all_names(graph: onnx.GraphProto) -> set[str]:
    names = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    return names | {name for node in graph.node for name in (node.name, *node.output)}


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """The tensors that a node needs, with those that its If or Loop branches take from outside."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = all_names(graph)
        yield from (name for inner in graph.node for name in reads(inner) if name not in own)


def readers(graph: onnx.GraphProto) -> defaultdict[str, list[onnx.NodeProto]]:
    """The nodes that read each tensor."""
    found = defaultdict(list)
    for node in graph.node:
        for name in dict.fromkeys(reads(node)):
            found[name].append(node)
    return found


def prune(graph: onnx.GraphProto) -> None:
    """Remove the nodes and weights that no output depends on."""
    needed = {value.name for value in graph.output}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(reads(node))
    keep_only(graph.node, lambda node: bool(needed.intersection(node.output)))
    keep_only(graph.initializer, lambda tensor: tensor.name in needed)


def opset_of(model: onnx.ModelProto) -> int:
    """The version of ONNX's own operators that the model uses."""
    return next((entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS), 19)


@functools.cache
def find_schema(op_type: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, opset)
    except onnx.defs.SchemaError:
        return None


def schema_of(node: onnx.NodeProto, opset: int) -> onnx.defs.OpSchema | None:
    """ONNX's definition of the node's operator, or None for a custom one."""
    return find_schema(node.op_type, opset) if node.domain in DEFAULT_DOMAINS else None


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    """The node's attributes as Python values: text is ``str``, lists and tensors are tuples."""
    return {attribute.name: attribute_value(attribute) for attribute in node.attribute}


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            array = onnx.numpy_helper.to_array(value)
            return tuple(array.ravel().tolist()) if array.ndim else array.item()
        if isinstance(value, list):
            return tuple(map(plain, value))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return plain(onnx.helper.get_attribute_value(attribute))


def defaults_of(schema: onnx.defs.OpSchema | None) -> dict[str, Any]:
    """The attributes to which ONNX gives a default."""
    attributes = schema.attributes.items() if schema else ()
    return {name: attribute_value(a.default_value) for name, a in attributes if a.default_value.type}

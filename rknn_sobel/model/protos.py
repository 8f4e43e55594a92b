"""Queries on ONNX's protobufs and schemas. The converter's interpreter uses these too."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import onnx

DEFAULT_DOMAINS = ("", "ai.onnx")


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


def opset_of(model: onnx.ModelProto) -> int:
    """The version of ONNX's own operators that the model uses."""
    return next((entry.version for entry in model.opset_import if entry.domain in DEFAULT_DOMAINS), 19)


@functools.cache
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

"""Finding the node of a model that one of the converter's layers, or a failure, comes from."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable

import onnx

from rknn_sobel.model import TensorType, protos
from rknn_sobel.model.preparation import Prepared


class NodeNames:
    """The converter names what it makes after a node or a tensor: ``conv#2``, ``view_1_rs_tp``."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._nodes = {name: node.name for node in graph.node for name in node.output}
        self._nodes |= {node.name: node.name for node in graph.node}

    def of_layer(self, *names: str) -> str | None:
        """The node that a layer comes from, by the layer's name or else by its output's."""
        for name in names:
            for end in [len(name), *reversed([mark.start() for mark in re.finditer(r"[#_/-]", name)])]:
                if end and name[:end] in self._nodes:
                    return self._nodes[name[:end]]
        return None


def first_failing_node(prepared: Prepared, fails: Callable[[Prepared], bool]) -> onnx.NodeProto | None:
    """Of a model that ``fails``: the node with which its beginning starts to. It takes log2(nodes) tries.

    None if even a model that only copies its input fails, as the cause then lies elsewhere.
    """
    graph = prepared.proto.graph
    live = {value.name for value in graph.input}
    ends = []  # a beginning cannot end on a constant: the converter would be left with no layer
    for position, node in enumerate(graph.node):
        if live.intersection(protos.reads(node)):
            live.update(node.output)
            ends.append(position + 1)
    good, bad = -1, len(ends) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        if fails(_beginning(prepared, ends[middle], live)):
            bad = middle
        else:
            good = middle
    if not ends or (bad == 0 and fails(_copy_of_the_input(prepared))):
        return None
    return graph.node[ends[bad] - 1]


def _beginning(prepared: Prepared, count: int, live: set[str]) -> Prepared:
    """The first nodes. What the others would read of them are its outputs."""
    proto = protos.copy_of(prepared.proto)
    graph = proto.graph
    wanted = {name for node in graph.node[count:] for name in protos.reads(node)}
    wanted |= {value.name for value in graph.output}
    del graph.node[count:], graph.output[:]
    outputs = [name for node in graph.node for name in node.output if name in wanted and name in live]
    graph.output.extend(_described(prepared, name) for name in outputs)
    return _pruned(prepared, proto)


def _copy_of_the_input(prepared: Prepared) -> Prepared:
    proto = protos.copy_of(prepared.proto)
    graph = proto.graph
    name = protos.unused_name("copy", protos.all_names(graph))
    protos.set_nodes(
        graph, [onnx.helper.make_node("Concat", [graph.input[0].name] * 2, [name], name, axis=0)]
    )
    del graph.output[:]
    graph.output.append(
        onnx.helper.make_tensor_value_info(name, graph.input[0].type.tensor_type.elem_type, None)
    )
    return _pruned(prepared, proto)


def _described(prepared: Prepared, name: str) -> onnx.ValueInfoProto:
    known = prepared.types.get(name)
    return (
        known.value_info(name)
        if known
        else onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
    )


def _pruned(prepared: Prepared, proto: onnx.ModelProto) -> Prepared:
    graph = proto.graph
    protos.prune(graph)
    read, names = protos.readers(graph), {node.name for node in graph.node}
    protos.keep_only(graph.input, lambda value: value.name in read)
    return dataclasses.replace(
        prepared,
        proto=proto,
        nodes=[node for node in prepared.nodes if node.name in names],
        inputs=[each for each in prepared.inputs if each.name in read],
        types={**{value.name: TensorType.of(value.type) for value in graph.output}, **prepared.types},
    )

"""Finding the node of a model that one of the converter's layers, or a failure, comes from."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Sequence

import onnx
from onnx import helper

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
        first, rest = graph.node[: ends[middle]], graph.node[ends[middle] :]
        wanted = {value.name for value in graph.output}.union(*map(protos.reads, rest))
        outputs = [name for node in first for name in node.output if name in wanted and name in live]
        good, bad = (good, middle) if fails(_part(prepared, first, outputs)) else (middle, bad)
    name = protos.unused_name("copy", protos.all_names(graph))
    copy = helper.make_node("Concat", [graph.input[0].name] * 2, [name], name, axis=0)
    if not ends or (bad == 0 and fails(_part(prepared, [copy], [name]))):
        return None
    return graph.node[ends[bad] - 1]


def _part(prepared: Prepared, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> Prepared:
    whole, needed, kept = prepared.proto, set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(protos.reads(node))
            kept.append(node)
    types = {name: prepared.types.get(name, TensorType()) for name in outputs}
    graph = helper.make_graph(
        kept[::-1],
        "part",
        [value for value in whole.graph.input if value.name in needed],
        [tensor.value_info(name) for name, tensor in types.items()],
        [tensor for tensor in whole.graph.initializer if tensor.name in needed],
    )
    names = {node.name for node in kept}
    return dataclasses.replace(
        prepared,
        proto=helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version),
        nodes=[node for node in prepared.nodes if node.name in names],
        inputs=[each for each in prepared.inputs if each.name in needed],
        types=prepared.types | types,
    )

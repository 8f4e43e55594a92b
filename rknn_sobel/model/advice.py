"""The flags that get past a node that a plan refuses."""

from __future__ import annotations

import shlex
from collections.abc import Collection

import onnx_ir as ir

from rknn_sobel.model import graphs, inference
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.nodes import Model
from rknn_sobel.spec import Op

_MOST_PINS = 3


def cut_before(model: Model, nodes: Collection[str]) -> list[str]:
    """The ``--outputs`` that keep all of the user's model that does not depend on these nodes."""
    dropped = graphs.downstream(model.graph, [node for node in model.graph if node.name in nodes])
    written = {value for node in dropped for value in node.outputs}
    needed = [*model.graph.outputs, *(value for node in dropped for value in graphs.reads(node))]
    live = [
        value for value in dict.fromkeys(needed) if value not in written and not inference.is_constant(value)
    ]
    return [name_of(value) for value in live if not value.is_graph_input()]


def deciding_inputs(node: ir.Node) -> list[str]:
    """The model's inputs that decide a branch, a loop or a shape, if they are few and small enough to pin."""
    positions = {"If": slice(1), "Loop": slice(2), "ConstantOfShape": slice(1), "Range": slice(3)}
    deciders = [value for value in node.inputs[positions.get(node.op_type, slice(1, None))] if value]
    found, waiting = set(), [value for value in deciders if not inference.is_constant(value)]
    while waiting:
        if (value := waiting.pop()) not in found and not inference.is_constant(value):
            found.add(value)
            waiting += [] if (writer := value.producer()) is None else graphs.reads(writer)
    fed = [value for value in found if value.is_graph_input()]
    is_small = all(len(graphs.type_of(value).dims or ()) <= 1 for value in fed)
    return sorted(map(name_of, fed)) if is_small and len(fed) <= _MOST_PINS else []


def ways_past(pins: list[str], cut: list[str]) -> str:
    ways = []
    if pins:
        ways.append(
            f"Fix what decides it with {' '.join(f'--pin {shlex.quote(name)}=VALUE' for name in pins)}"
        )
    if cut:
        ways.append(
            f"End the model before it with --outputs {shlex.join(cut)}, and do the rest in the application"
        )
    if not ways:
        ways.append("Compute it in the application, and start the model behind it with --inputs")
    return ", or ".join([ways[0], *(way[0].lower() + way[1:] for way in ways[1:])]) + "."


def spec_for(node: ir.Node, misfit: Op | None) -> str:
    if misfit:
        return f"Change the spec at {misfit.location}, or the node."
    start = shlex.join(["rknn-sobel", "new", node.op_type.removeprefix("cst"), "--from", "MODEL.onnx"])
    return f"Name a spec with --op, or start one with: {start}"

"""What a rule is, and how one is applied to a node."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from rknn_sobel.model import canonical, graphs, inference, protos, vendor
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.nodes import Model

#: A value for each of the node's outputs; None for one that nothing uses. Just None: the rule does not hold.
Replacement = ir.Value | Sequence[ir.Value | None] | None
Function = Callable[[ir.Node, "Builder"], Replacement]

_ANCESTORS, _RULES = "rs_ancestors", "rs_rules"


class When(enum.Enum):
    ALWAYS = "wherever it matches"
    FAULT = "where the node would not run, or would give wrong values"
    NO_PLUGIN = "likewise, on a chip with no custom ops"


@dataclass(frozen=True)
class Rule:
    """With no ``op_types``, it is for any operator. ``result`` says what the node becomes."""

    op_types: frozenset[str]
    result: str
    when: When
    function: Function
    needs_shapes: bool

    @property
    def name(self) -> str:
        return self.function.__name__


def rule(
    op_types: str, result: str, when: When = When.FAULT, *, needs_shapes: bool = True
) -> Callable[[Function], Rule]:
    return lambda function: Rule(vendor.names(op_types), result, when, function, needs_shapes)


def lineage(node: ir.Node) -> tuple[str, ...]:
    """The name of the user's node that it comes from, those of the nodes between, and its own."""
    return (*node.meta.get(_ANCESTORS, ()), name_of(node))


def rules_behind(node: ir.Node) -> tuple[Rule, ...]:
    return node.meta.get(_RULES, ())


class Builder:
    """Adds nodes behind ``node``, and infers each at once.

    ``g.Add(x, 1)`` gives the new node's output. A Python number takes the dtype of the operands beside it,
    and an array or a list becomes a constant of its own dtype.
    """

    def __init__(self, model: Model, node: ir.Node, taken: set[str], source: Rule | None = None) -> None:
        assert node.graph is not None
        self.nodes: list[ir.Node] = []
        self._model, self._node, self._graph, self._taken = model, node, node.graph, taken
        self._rules = (*rules_behind(node), *([source] if source else []))

    def __getattr__(self, op_type: str) -> Callable[..., ir.Value]:
        return functools.partial(self._one, op_type)

    def _one(self, op_type: str, *inputs: Any, **attrs: Any) -> ir.Value:
        return self.add(op_type, inputs, attrs)[0]

    def add(
        self,
        op_type: str,
        inputs: Sequence[Any],
        attrs: Mapping[str, Any],
        outputs: int = 1,
        opset: int = vendor.HIGHEST_OPSET,
        domain: str = "",
    ) -> Sequence[ir.Value]:
        like = next((x.dtype for x in reversed(inputs) if isinstance(x, ir.Value) and x.dtype), None)
        operands = [self._operand(x, like) for x in inputs]
        name = self._name(op_type)
        node = ir.node(op_type, operands, attrs, num_outputs=outputs, name=name, version=opset, domain=domain)
        for value in node.outputs:
            value.name = protos.unused_name(f"{name}_out", self._taken)
        node.meta.update({_ANCESTORS: lineage(self._node), _RULES: self._rules})
        self._graph.insert_after(self.nodes[-1] if self.nodes else self._node, node)
        self.nodes.append(node)
        canonical.canonicalize(node)
        self._model.infer(node)
        return node.outputs

    def constant(self, array: Any, dtype: Any = None) -> ir.Value:
        return graphs.add_constant(self._graph, self._name("constant"), np.array(array, dtype, order="C"))

    def reshape(self, x: ir.Value, shape: Sequence[int]) -> ir.Value:
        if graphs.type_of(x).shape == tuple(shape):
            return x
        return self.Reshape(x, np.array(shape, np.int64))

    def cast(self, x: ir.Value, dtype: Any) -> ir.Value:
        wanted = ir.DataType.from_numpy(np.dtype(dtype))
        return x if x.dtype == wanted else self.Cast(x, to=int(wanted))

    def move_axis(self, x: ir.Value, source: int, destination: int) -> ir.Value:
        order = list(range(len(graphs.shape_of(x))))
        order.insert(destination % len(order), order.pop(source))
        return x if order == sorted(order) else self.Transpose(x, perm=order)

    def stack(self, items: Sequence[ir.Value], axis: int) -> ir.Value:
        rows = [self.Unsqueeze(item, [axis]) for item in items]
        return rows[0] if len(rows) == 1 else self.Concat(*rows, axis=axis)

    def inline(self, graph: ir.Graph, inputs: Sequence[ir.Value | None], opset: int) -> list[ir.Value]:
        """Copy the nodes of a branch, a loop's body or a function's. Gives its outputs."""
        copies: dict[ir.Value | None, ir.Value | None] = dict(zip(graph.inputs, inputs, strict=True))
        copies |= {
            weight: self.constant(inference.constant(weight)) for weight in graph.initializers.values()
        }
        for node in graph:
            attrs = {name: _copy_attribute(each, copies, opset) for name, each in node.attributes.items()}
            operands = [copies.get(value, value) for value in node.inputs]
            results = self.add(node.op_type, operands, attrs, len(node.outputs), opset, node.domain)
            copies |= zip(node.outputs, results, strict=True)
        return [copies.get(value) or value for value in graph.outputs]

    def inline_for(self, node: ir.Node, proto: onnx.GraphProto, opset: int) -> list[ir.Value | None]:
        """``inline``, for what has been made of ``graphs.alone(node)``."""
        results = iter(self.inline(ir.serde.deserialize_graph(proto), graphs.reads(node), opset))
        return [next(results) if value.name else None for value in node.outputs]

    def _name(self, stem: str) -> str:
        return protos.unused_name(f"{self._node.name}/{stem}_{len(self.nodes)}", self._taken)

    def _operand(self, x: Any, like: ir.DataType | None) -> ir.Value | None:
        if x is None or isinstance(x, ir.Value):
            return x
        return self.constant(x, like.numpy() if like and type(x) in (int, float) else None)


def _copy_attribute(attr: ir.Attr, copies: Mapping[ir.Value | None, ir.Value | None], opset: int) -> ir.Attr:
    if attr.type != ir.AttributeType.GRAPH:
        return attr
    graph = attr.as_graph().clone(allow_outer_scope_values=True)
    for node in graph.all_nodes():
        node.version = opset
        for position, value in enumerate(node.inputs):
            node.replace_input_with(position, copies.get(value, value))
    return ir.AttrGraph(attr.name, graph)


def apply(source: Rule, node: ir.Node, model: Model, taken: set[str]) -> list[ir.Node]:
    """Replace the node, if the rule holds for it, and give the new nodes. Its outputs keep their names."""
    if source.op_types and node.op_type not in source.op_types:
        return []
    if source.needs_shapes and not has_shapes(node):
        return []
    builder = Builder(model, node, taken, source)
    results = source.function(node, builder)
    if results is None:
        for added in reversed(builder.nodes):
            graphs.remove(added)
        return []
    # Any other value has a name of its own to keep.
    fresh = {value for added in builder.nodes for value in added.outputs}
    for old, new in zip(node.outputs, [results] if isinstance(results, ir.Value) else results, strict=False):
        if graphs.is_used(old):
            assert new is not None, source.name
            take_over(old, new if new in fresh else builder.Identity(new))
            fresh.discard(new)
    graphs.remove(node)
    return builder.nodes


def take_over(old: ir.Value, new: ir.Value) -> None:
    """Give ``new`` the name and the readers of ``old``, and its type where inference has found none."""
    if graphs.type_of(new).shape is None and old.shape is not None:
        new.shape = old.shape
    new.name, new.type = old.name, new.type or old.type
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def has_shapes(node: ir.Node) -> bool:
    values = [*graphs.inputs_of(node), *graphs.used_outputs(node)]
    return all(graphs.type_of(value).shape is not None for value in values)

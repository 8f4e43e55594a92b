"""A plan in the making: a copy of the model, and what has been decided for the user's nodes."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import advice, floats, graphs, inference, lowering, rewriting, support, vendor
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.nodes import Model
from rknn_sobel.model.rewriting import Rule, When
from rknn_sobel.model.rules.newer_opset import is_outdated, newer_opset
from rknn_sobel.spec import Op


class Draft:
    def __init__(self, user: Model, avoid: Mapping[str, str]) -> None:
        self.user, self.avoid = user, avoid
        self.model = user.copy()
        self.graph, self.taken = self.model.graph, graphs.all_names(user.graph)
        #: The nodes that a spec computes, each with the user's nodes that it stands for.
        self.ours: dict[ir.Node, tuple[str, ...]] = {}
        #: The text of each generated spec, by its op's name.
        self.sources: dict[str, str] = {}
        # By the name of the user's node: why it cannot stay, what rewrote it, and why there is no way.
        self.causes: dict[str, str] = {}
        self.rules: dict[str, list[Rule]] = collections.defaultdict(list)
        self.refused: dict[str, str] = {}
        self.pins: dict[str, list[str]] = {}
        #: The nodes behind a refused one whose shapes are not known. They may well be sound.
        self.unjudged: set[ir.Node] = set()

    def origins(self, node: ir.Node) -> tuple[str, ...]:
        return self.ours.get(node, rewriting.lineage(node)[:1])

    def op_of(self, node: ir.Node) -> Op:
        """For one of ``ours``."""
        op = self.model.op_for(node)
        assert op is not None
        return op

    def fault(self, node: ir.Node) -> str | None:
        return support.fault(node) or self.avoid.get(name_of(node))

    def blame(self, node: ir.Node, cause: str) -> None:
        """The first cause counts."""
        self.causes.setdefault(self.origins(node)[0], cause)

    def refuse(self, node: ir.Node, cause: str) -> None:
        if (origin := self.origins(node)[0]) not in self.refused:
            self.refused[origin], self.pins[origin] = cause.rstrip("."), advice.deciding_inputs(node)
        if any(graphs.type_of(value).shape is None for value in graphs.used_outputs(node)):
            self.unjudged.update(graphs.downstream(self.graph, [node]))

    def rewrite(self, choose: Callable[[ir.Node], Sequence[Rule]]) -> None:
        """One pass in order, which also visits the nodes that the rules add."""
        for node in self.graph:
            self.try_rules(node, choose(node))
        graphs.prune(self.graph)

    def try_rules(self, node: ir.Node, rules: Sequence[Rule]) -> list[ir.Node]:
        """Apply the first that holds. Gives the new nodes."""
        origin = self.origins(node)[0]
        cause = None if all(rule.when is When.ALWAYS for rule in rules) else self.fault(node)
        for rule in rules:
            if added := rewriting.apply(rule, node, self.model, self.taken):
                self.rules[origin] += [] if rule is newer_opset else [rule]
                if cause and rule.when is not When.ALWAYS:
                    self.causes.setdefault(origin, cause)
                return added
        return []

    def settle(self, node: ir.Node) -> None:
        """Infer the node, and give it float32 and the converter's opset where that changes nothing."""
        self.model.infer(node)
        for value in node.outputs:
            if 0 in (shape := graphs.type_of(value).shape or ()):
                value.const_value = ir.tensor(np.zeros(shape, graphs.dtype_of(value)), name=value.name)
        if not inference.is_folded(node):
            floats.make_float32(node, self.taken)
        if not (is_outdated(node) or lowering.is_too_new(node) or graphs.subgraphs(node)):
            lowering.relabel(node)
            node.version = vendor.HIGHEST_OPSET

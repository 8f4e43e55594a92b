"""``plan``: choosing a way for each node. Rewrites come first, since a trip to the CPU costs most."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from rknn_sobel.errors import InputError
from rknn_sobel.model import (
    advice,
    floats,
    graphs,
    inference,
    lowering,
    nodes,
    padding,
    preparation,
    protos,
    rewriting,
    support,
    translation,
    vendor,
)
from rknn_sobel.model.decisions import Action, Decision, Padding, Plan
from rknn_sobel.model.dtypes import PLAIN
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.nodes import Model
from rknn_sobel.model.rewriting import Rule, When, lineage
from rknn_sobel.model.rules import all_rules
from rknn_sobel.model.rules.fixed_noise import fixed_noise
from rknn_sobel.model.rules.function_body import function_body
from rknn_sobel.model.rules.newer_opset import is_outdated, newer_opset
from rknn_sobel.spec import Op
from rknn_sobel.targets import CUSTOM_OP_PLATFORMS, DEFAULT_PLATFORM, PLATFORMS

# Other characters abort the runtime, which also cuts a name at 255 bytes.
_SAFE_NAME = re.compile(r"[\w./:-]{1,200}", re.ASCII)
_IN_FLOAT32 = "it is to be computed in float32"


def plan(
    model: Model,
    platform: str = DEFAULT_PLATFORM,
    ops: Iterable[Op] = (),
    *,
    avoid: Mapping[str, str] | None = None,
    on_cpu: Iterable[Collection[str]] = (),
) -> Plan:
    """Decide on each node, and make the model that the converter is to be given. Starts no vendor tool.

    Each of ``ops`` replaces every node of its name. ``avoid`` gives the nodes that were seen to fail, each
    with the cause. Each group of nodes in ``on_cpu`` becomes one generated spec. Both take the names of the
    user's nodes, or of an earlier plan's.
    """
    if platform not in PLATFORMS:
        raise InputError(f"unknown platform {platform!r}. Choose one of {', '.join(PLATFORMS)}.")
    preparation.require_fixed_inputs(model)
    return _Planner(model, platform, list(ops), avoid or {}).run(on_cpu)


class _Planner:
    """Works on a copy. What it learns is kept by the name of the user's node."""

    def __init__(self, model: Model, platform: str, ops: list[Op], avoid: Mapping[str, str]) -> None:
        self.user, self.platform, self.avoid = model, platform, avoid
        self.has_plugins = PLATFORMS[platform].has_custom_ops
        self.model = model.copy()
        self.model.ops.update({op.name: op for op in ops})
        self.graph, self.named = self.model.graph, {op.name for op in ops}
        self.taken = graphs.all_names(self.graph)
        self.causes: dict[str, str] = {}
        self.rules: dict[str, list[Rule]] = collections.defaultdict(list)
        self.refused: dict[str, tuple[str, list[str]]] = {}  # the cause, and the inputs to pin
        self.ours: dict[ir.Node, tuple[str, ...]] = {}  # with the user's nodes that each computes
        self.sources: dict[str, str] = {}
        self.paddings: list[Padding] = []

    def run(self, on_cpu: Iterable[Collection[str]]) -> Plan:
        floats.cast_inputs(self.graph, self.taken)
        self._rewrite(self._rules_for)
        islands = [*self._pad(), *map(set, on_cpu)]
        ways = {node: self._way(node) for node in self.graph if not inference.is_folded(node)}
        for node, way in ways.items():
            if isinstance(way, Op):
                self.ours[node] = lineage(node)[:1]
        for members in _merged(islands):
            self._fuse(members, _IN_FLOAT32)
        for node, way in ways.items():
            if isinstance(way, str) and node.graph is not None:
                self._fuse({name_of(node)}, way)
        self._freeze_constants()
        return self._finish()

    def _rewrite(self, choose: Callable[[ir.Node], Sequence[Rule]], *, infer: bool = True) -> None:
        """One pass in order, which also visits the nodes that the rules add."""
        for node in self.graph:
            if infer:
                self._infer(node)
            for rule in choose(node):
                was_tried = rule in rewriting.rules_behind(node)[-1:] and rule.op_types and rule.needs_shapes
                origin, cause = lineage(node)[0], None if rule.when is When.ALWAYS else self._fault(node)
                if not was_tried and rewriting.apply(rule, node, self.model, self.taken):
                    if rule is not newer_opset:
                        self.rules[origin].append(rule)
                        self.causes.setdefault(origin, cause or "")
                    break
        graphs.prune(self.graph)

    def _infer(self, node: ir.Node) -> None:
        self.model.infer(node)
        for value in node.outputs:
            if 0 in (shape := graphs.type_of(value).shape or ()):
                value.const_value = ir.tensor(np.zeros(shape, graphs.dtype_of(value)), name=value.name)
        if not inference.is_folded(node):
            floats.make_float32(node, self.taken)
        if not (is_outdated(node) or lowering.is_too_new(node) or graphs.subgraphs(node)):
            lowering.relabel(node)
            node.version = vendor.HIGHEST_OPSET

    def _is_named(self, node: ir.Node) -> bool:
        op = self.model.op_for(node)
        return op is not None and op.name in self.named and not rewriting.rules_behind(node)

    def _fault(self, node: ir.Node) -> str | None:
        return support.fault(node) or self.avoid.get(name_of(node))

    def _rules_for(self, node: ir.Node) -> list[Rule]:
        if graphs.schema_of(node) is None or self._is_named(node) or node in self.ours:
            return []
        if inference.is_folded(node):
            is_known = all(value.const_value is not None for value in node.outputs)
            return [] if is_known else [rule for rule in all_rules() if rule.when is When.ALWAYS]
        if is_outdated(node):
            return [newer_opset]
        whens, is_avoided = {When.ALWAYS}, node.name in self.avoid
        if (fault := support.fault(node)) or is_avoided:
            whens |= {When.FAULT} if self.has_plugins else {When.FAULT, When.NO_PLUGIN}
        if self.has_plugins and is_avoided and fault:  # its rewrite is what failed
            whens = {When.ALWAYS}
        rules = [rule for rule in all_rules() if rule.when in whens]
        if function_body in rules and self.has_plugins and not self._needs_body(node):
            rules.remove(function_body)
        return rules

    def _needs_body(self, node: ir.Node) -> bool:
        return node.name not in self.avoid and translation.obstacle(node) is not None

    def _pad(self) -> list[set[str]]:
        """Gives an island for each padded node."""
        islands = []
        for node in [node for node in self.graph if node.op_type in padding.OP_TYPES]:
            if inference.is_folded(node) or self._is_named(node) or not self._has_inputs(node):
                continue
            origin = lineage(node)[0]
            self.causes[origin] = "its number of results depends on the data, so it is fixed and padded"
            try:
                done = padding.pad(node, self.model, self.taken)
            except padding.PaddingError as error:
                cause = f"it follows {node.op_type} {origin}, whose padding would change what it computes"
                self._refuse(error.node, "it needs a constant limit above 0" if error.node is node else cause)
                for follower in graphs.downstream(self.graph, [error.node]):
                    for value in follower.outputs:
                        value.shape = None
                self.ours[node] = (origin,)
                continue
            outputs = {name_of(value): axis for value, axis in done.outputs.items()}
            self.paddings.append(
                Padding(origin, done.size, outputs, name_of(done.count), name_of(done.overflow))
            )
            islands.append(set(map(name_of, done.nodes)))
        return islands

    @staticmethod
    def _has_inputs(node: ir.Node) -> bool:
        """If not, a node before it is to blame."""
        return all(graphs.type_of(value).shape is not None for value in graphs.inputs_of(node))

    def _way(self, node: ir.Node) -> Op | str | None:
        """The spec that computes the node, or why one must be generated, or None."""
        op, origin, is_custom = self.model.op_for(node), lineage(node)[0], graphs.schema_of(node) is None
        if node in self.ours or origin in self.refused:
            return None
        if is_custom or self._is_named(node):
            try:
                if op is None:
                    raise InputError("it is not an ONNX operator, and no spec has its name.")
                nodes.match(node, op)
            except InputError as error:
                self._refuse(node, str(error).removeprefix(f"node {node.name}: "))
                return None
            self.causes[origin] = "it is not an ONNX operator" if is_custom else "--op names it"
            return op
        is_blameless = any(
            value.type is None or isinstance(value.type, ir.TensorType) for value in node.outputs
        )
        if (not self._has_inputs(node) and self.refused and is_blameless) or not (fault := self._fault(node)):
            return None
        self.causes[origin] = self.causes.get(origin) or fault
        return op if op and node.name not in self.avoid and _fits(node, op) else fault

    def _fuse(self, names: set[str], cause: str) -> None:
        """Replace these nodes, and those on paths between them, by one generated spec."""
        if not (members := self._island(names)):
            return
        names = set(map(name_of, members))
        self._rewrite(lambda node: self._rules_to_translate(node, names), infer=False)
        if not (members := self._island(names)):
            return
        origins = tuple(dict.fromkeys(o for node in members for o in self.ours.get(node, lineage(node)[:1])))
        for node in members:
            if (self._has_inputs(node) or not self.refused) and (obstacle := translation.obstacle(node)):
                self._refuse(node, f"{self._fault(node) or cause}, and {obstacle}")
            self.causes[lineage(node)[0]] = self.causes.get(lineage(node)[0]) or cause
        if any(map(translation.obstacle, members)):
            return
        made = translation.generate(members)
        name = next(name for node in reversed(members) for name in reversed(lineage(node)) if name in names)
        fused = ir.node(made.op.name, made.inputs, num_outputs=len(made.outputs), name=name)
        fused.version = vendor.HIGHEST_OPSET
        self.graph.insert_after(members[-1], fused)
        for old, new in zip(made.outputs, fused.outputs, strict=True):
            rewriting.take_over(old, new)
        for node in members:
            self.ours.pop(node, None)
            graphs.remove(node)
        if len(members) > 1:
            self.graph.sort()
        self.model.ops.setdefault(made.op.name, made.op)
        self.sources[made.op.name], self.ours[fused] = made.source, origins

    def _island(self, names: set[str]) -> list[ir.Node]:
        live = [node for node in self.graph if not inference.is_folded(node)]
        chosen = [
            node for node in live if names.intersection(lineage(node)) and node.op_type not in self.sources
        ]
        if len(chosen) < 2:
            return chosen
        before = {value.producer() for value in graphs.upstream(v for node in chosen for v in node.outputs)}
        return [
            n for n in graphs.downstream(self.graph, chosen) if n in before and not inference.is_folded(n)
        ]

    def _rules_to_translate(self, node: ir.Node, names: set[str]) -> list[Rule]:
        if names.isdisjoint(lineage(node)) or graphs.schema_of(node) is None:
            return []
        self._infer(node)
        is_plain = node.op_type in ("Pad", "Split") and support.fault(node) is None
        needs_rule = translation.obstacle(node) or (node.op_type in ("Pad", "Split") and not is_plain)
        return all_rules() if needs_rule and not inference.is_folded(node) else []

    def _refuse(self, node: ir.Node, cause: str) -> None:
        self.refused.setdefault(lineage(node)[0], (cause.rstrip("."), advice.deciding_inputs(node)))

    def _freeze_constants(self) -> None:
        """The converter computes large constants itself, unless their operator or dtype is beyond it."""
        for node in reversed(self.graph):
            if not graphs.used_outputs(node):
                graphs.remove(node)
            elif inference.is_folded(node) and not _is_quantised_weight(node):
                is_plain = all(graphs.dtype_of(v) in PLAIN for v in (*graphs.inputs_of(node), *node.outputs))
                is_known = all(value.const_value is not None for value in graphs.used_outputs(node))
                if is_known or not is_plain or node.version != vendor.HIGHEST_OPSET:
                    arrays = [inference.constant(value) for value in node.outputs]
                    if any(
                        a is None and graphs.is_used(v) for a, v in zip(arrays, node.outputs, strict=True)
                    ):
                        self._refuse(node, "it is constant, but cannot be computed")
                    else:
                        graphs.freeze(node, arrays)
        graphs.prune(self.graph)

    def _finish(self) -> Plan:
        if not self.has_plugins:
            for first, *_ in self.ours.values():
                cause = f"{self.causes[first]}, and the runtime for {self.platform} has no custom ops"
                self.refused.setdefault(
                    first, (f"{cause}, unlike that for {', '.join(CUSTOM_OP_PLATFORMS)}", [])
                )
        notes, names, prepared = list(self.user.notes), {}, None
        notes += [
            f"node {node} draws random numbers. They were drawn once, and are the same in every run."
            for node, rules in self.rules.items()
            if fixed_noise in rules
        ]
        if not self.refused:
            if all(map(inference.is_constant, self.graph.outputs)):
                raise InputError("no output depends on an input's values, so there is nothing to run.")
            for value in [value for value in self.graph.inputs if not graphs.is_used(value)]:
                self.graph.inputs.remove(value)
                notes.append(f"no output depends on the values of {value.name}, so it is not an input.")
            names = self._make_names_safe()
            lowering.declare_opset(self.model, vendor.HIGHEST_OPSET)
            prepared = preparation.prepare(self.model, set(map(name_of, self.ours)), is_planned=True)
            notes += prepared.notes
        origins = {name_of(node): self.ours.get(node, lineage(node)[:1]) for node in self.graph}
        used = {op.name for op in map(self.model.op_for, self.ours) if op}
        sources = {name: text for name, text in self.sources.items() if name in used}
        return Plan(self._decisions(origins), sources, origins, names, self.paddings, notes, prepared)

    def _make_names_safe(self) -> dict[str, str]:
        names = {}
        for stem, values in (("input", self.graph.inputs), ("output", self.graph.outputs)):
            for position, value in enumerate(values):
                if not _SAFE_NAME.fullmatch(name := name_of(value)):
                    value.name = protos.unused_name(f"{stem}{position}", self.taken)
                    names[value.name] = name
        return names

    def _decisions(self, origins: Mapping[str, tuple[str, ...]]) -> list[Decision]:
        parts = collections.defaultdict(list)
        for node in self.graph:
            for origin in origins[name_of(node)]:
                parts[origin].append(node)
        cut = advice.cut_before(self.user, self.refused)
        return [self._decision(node, parts[name_of(node)], cut) for node in self.user.graph]

    def _decision(self, node: ir.Node, parts: list[ir.Node], cut: list[str]) -> Decision:
        name = name_of(node)
        rules = list(dict.fromkeys(self.rules[name]))
        ours = [part for part in parts if part in self.ours]
        ops = tuple(dict.fromkeys(op.name for op in map(self.model.op_for, ours) if op))
        if name in self.refused:
            cause, pins = self.refused[name]
            needs_spec = graphs.schema_of(node) is None and self.has_plugins
            way = advice.new_spec(node) if needs_spec else advice.ways_past(pins, cut)
            return Decision(name, node.op_type, Action.REFUSE, f"{cause}. {way}")
        if ours:
            action = Action.FUSED if any(len(self.ours[part]) > 1 for part in ours) else Action.CUSTOM
            reason = self.causes[name] or "the runtime cannot run a part of it"
        elif rules:
            action, reason = (
                Action.REWRITE,
                "; ".join(filter(None, [self.causes[name], f"it becomes {rules[0].result}"])),
            )
        else:
            action, live = Action.KEEP, [part for part in parts if not inference.is_folded(part)]
            place = "on the NPU" if all(map(support.is_on_npu, live)) else "in the runtime's own CPU kernel"
            reason = f"it runs {place}" if live else "it is constant, or no longer needed"
        return Decision(name, node.op_type, action, reason, tuple(rule.name for rule in rules), ops)


def _fits(node: ir.Node, op: Op) -> bool:
    """Whether a built-in spec, which takes floats, serves the node."""
    try:
        return graphs.dtype_of(node.inputs[0]).kind == "f" and nodes.match(node, op).fit is not None
    except InputError:
        return False


def _is_quantised_weight(node: ir.Node) -> bool:
    """The converter reads a quantised model's scales from these."""
    is_byte = any(
        graphs.dtype_of(v) in (np.int8, np.uint8, np.int32) for v in (*node.inputs[:1], *node.outputs)
    )
    return (
        node.op_type in vendor.QUANTISERS
        and is_byte
        and node.version == vendor.HIGHEST_OPSET
        and not node.outputs[0].is_graph_output()
    )


def _merged(groups: list[set[str]]) -> list[set[str]]:
    merged: list[set[str]] = []
    for group in groups:
        joined = group.union(*(other for other in merged if other & group))
        merged = [*(other for other in merged if not other & group), joined]
    return merged

"""``plan``: choosing a way for each node. Rewrites come first, since a trip to the CPU costs most."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import onnx_ir as ir

from rknn_sobel.errors import InputError
from rknn_sobel.model import (
    explaining,
    floats,
    folding,
    fusion,
    graphs,
    inference,
    islands,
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
from rknn_sobel.model.decisions import Padding, Plan
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.nodes import Model
from rknn_sobel.model.rewriting import Rule, When
from rknn_sobel.model.rules import all_rules
from rknn_sobel.model.rules.fixed_noise import fixed_noise
from rknn_sobel.model.rules.function_body import function_body
from rknn_sobel.model.rules.newer_opset import is_outdated, newer_opset
from rknn_sobel.spec import Op
from rknn_sobel.targets import DEFAULT_PLATFORM, PLATFORMS

# Other characters abort the runtime, which also cuts a name at 255 bytes.
_SAFE_NAME = re.compile(r"[\w./:-]{1,200}", re.ASCII)
_NOISE_NOTE = "node {} draws random numbers. They were drawn once, and are the same in every run."


def plan(
    model: Model,
    platform: str = DEFAULT_PLATFORM,
    ops: Iterable[Op] = (),
    *,
    avoid: Mapping[str, str] | None = None,
    on_cpu: Iterable[Collection[str]] = (),
    fuse: bool = False,
) -> Plan:
    """Decide on each node, and make the model that the converter is to be given. Starts no vendor tool.

    Each of ``ops`` replaces every node of its name. ``avoid`` gives the nodes that were seen to fail, each
    with the cause. Each group of nodes in ``on_cpu`` becomes one generated spec. Both take the names of the
    user's nodes, or of an earlier plan's. With ``fuse``, so does each CPU island that costs less that way.
    """
    if platform not in PLATFORMS:
        raise InputError(f"unknown platform {platform!r}. Choose one of {', '.join(PLATFORMS)}.")
    preparation.require_fixed_inputs(model)
    return _Planner(Draft(model, avoid or {}), platform, list(ops)).run(on_cpu, fuse)


def without_noise(model: Model) -> Model:
    """The model with its plan's noise in place of random nodes, so that the two can be compared."""
    if model.op_types.isdisjoint(fixed_noise.op_types):
        return model
    draft = Draft(model, {})
    draft.rewrite(lambda _: [fixed_noise])
    draft.model.notes.extend(_NOISE_NOTE.format(name) for name, used in draft.rules.items() if used)
    return draft.model


class _Planner:
    def __init__(self, draft: Draft, platform: str, ops: list[Op]) -> None:
        self.draft, self.graph, self.platform = draft, draft.graph, platform
        self.has_plugins, self.named = PLATFORMS[platform].has_custom_ops, {op.name for op in ops}
        self.names: dict[str, str] = {}
        self.paddings: list[Padding] = []
        self.fused: list[str] = []
        draft.model.ops.update({op.name: op for op in ops})

    def run(self, on_cpu: Iterable[Collection[str]], fuse: bool) -> Plan:
        draft = self.draft
        floats.cast_inputs(self.graph, draft.taken)
        draft.rewrite(self._rules_for)
        self._compute_idle_outputs()
        padded = self._pad()
        for names in islands.merged([*padded, *on_cpu]):
            is_padded = any(map(names.issuperset, padded))
            islands.fuse(
                draft,
                islands.find(draft, names),
                "it works on padded results" if is_padded else "it needs float32",
            )
        if fuse and self.has_plugins:
            self.fused = fusion.fuse_islands(draft, self._is_named)
        live = [node for node in self.graph if not inference.is_folded(node)]
        if self.has_plugins:
            draft.avoid = {**support.faults_without_npu(live), **draft.avoid}
        for node in live:
            if node not in draft.ours:
                self._give_spec(node)
        folding.fold_constants(draft)
        for origin in () if self.has_plugins else [each for group in draft.ours.values() for each in group]:
            cause = draft.causes.get(origin, "it needs a plugin")
            draft.refused.setdefault(
                origin, f"{cause}, and the runtime for {self.platform} has no custom ops"
            )
        return self._finish()

    def _is_named(self, node: ir.Node) -> bool:
        op = self.draft.model.op_for(node)
        return op is not None and op.name in self.named and not rewriting.rules_behind(node)

    def _rules_for(self, node: ir.Node) -> list[Rule]:
        self.draft.settle(node)
        is_known = all(value.const_value is not None for value in node.outputs)
        is_known &= node.op_type not in vendor.QUANTISERS  # these reach the converter all the same
        if is_known or graphs.schema_of(node) is None or self._is_named(node):
            return []
        always = [rule for rule in all_rules() if rule.when is When.ALWAYS]
        if is_outdated(node) and not inference.is_folded(node):
            return [newer_opset]
        if inference.is_folded(node) or not self.draft.fault(node):
            return always
        if not self.has_plugins:
            return all_rules()
        is_avoided = node.name in self.draft.avoid
        if is_avoided and support.fault(node):  # then its rewrite is what failed
            return always
        # One plugin costs less than the several CPU layers that a function body may bring.
        skipped = function_body if is_avoided or translation.obstacle(node) is None else None
        return [rule for rule in all_rules() if rule.when is not When.NO_PLUGIN and rule is not skipped]

    def _compute_idle_outputs(self) -> None:
        """The converter silently drops an output that is a constant, or that is an input."""
        draft = self.draft
        fed = next((value for value in self.graph.inputs if graphs.is_used(value)), None)
        idle = [y for y in self.graph.outputs if inference.is_constant(y) or y.is_graph_input()]
        if fed is None or all(map(inference.is_constant, self.graph.outputs)):
            raise InputError("no output depends on an input's values, so there is nothing to run.")
        for value in idle:
            g = rewriting.Builder(draft.model, value.producer() or self.graph[-1], draft.taken)
            source = value if value.is_graph_input() else fed
            either = g.cast(g.Gather(g.reshape(source, [-1]), np.int64(0), axis=0), bool)
            copy = g.Where(either, value, value)
            self.graph.outputs[self.graph.outputs.index(value)] = copy
            self.names[name_of(copy)] = name_of(value)
            islands.fuse(draft, g.nodes, "the converter would drop its output")

    def _pad(self) -> list[set[str]]:
        """Gives each padded node together with those that work on its results."""
        draft, padded = self.draft, []
        for node in [node for node in self.graph if node.op_type in padding.OP_TYPES]:
            has_shapes = all(graphs.type_of(value).shape is not None for value in graphs.inputs_of(node))
            if inference.is_folded(node) or self._is_named(node) or not has_shapes or node in draft.unjudged:
                continue
            (origin,) = draft.origins(node)
            draft.blame(node, "its number of results depends on the data, and needs padding")
            try:
                done = padding.pad(node, draft.model, draft.taken)
            except padding.PaddingError as error:
                cause = f"it follows {node.op_type} {origin}, whose padding would change what it computes"
                draft.refused[draft.origins(error.node)[0]] = error.cause or cause
                draft.unjudged.update(graphs.downstream(self.graph, [node]))
                continue
            outputs = {name_of(value): axis for value, axis in done.outputs.items()}
            extra = name_of(done.count), name_of(done.overflow)
            self.paddings.append(Padding(origin, done.size, outputs, *extra))
            padded.append(set(map(name_of, done.nodes)))
        return padded

    def _give_spec(self, node: ir.Node) -> None:
        """The user's, a built-in one or a generated one, if the node needs any."""
        draft, op, is_custom = self.draft, self.draft.model.op_for(node), graphs.schema_of(node) is None
        if is_custom or self._is_named(node):
            if misfit := _misfit(node, op) if op else "it is not an ONNX operator, and no spec has its name":
                draft.refuse(node, misfit)
                return
            draft.blame(node, "it is not an ONNX operator" if is_custom else "--op names it")
            draft.ours[node] = draft.origins(node)
        elif node not in draft.unjudged and (fault := draft.fault(node)):
            # A built-in spec serves every size with one plugin, but takes only floats.
            is_float = graphs.dtype_of(graphs.input_of(node, 0)).kind == "f"
            if op and is_float and node.name not in draft.avoid and not _misfit(node, op):
                draft.blame(node, fault)
                draft.ours[node] = draft.origins(node)
            else:
                islands.fuse(draft, [node], fault)

    def _finish(self) -> Plan:
        draft, prepared = self.draft, None
        notes = [
            *draft.user.notes,
            *(_NOISE_NOTE.format(n) for n, used in draft.rules.items() if fixed_noise in used),
        ]
        if not draft.refused:
            for value in [value for value in self.graph.inputs if not graphs.is_used(value)]:
                self.graph.inputs.remove(value)
                notes.append(f"no output depends on the values of {value.name}, so it is not an input.")
            self._make_names_safe()
            lowering.declare_opset(draft.model, vendor.HIGHEST_OPSET)
            prepared = preparation.prepare(draft.model, set(map(name_of, draft.ours)), is_planned=True)
            notes += prepared.notes
        origins = {name_of(node): draft.origins(node) for node in self.graph}
        decisions = explaining.decisions(draft, self.has_plugins)
        return Plan(decisions, draft.sources, origins, self.names, self.paddings, notes, prepared, self.fused)

    def _make_names_safe(self) -> None:
        for stem, values in (("input", self.graph.inputs), ("output", self.graph.outputs)):
            for position, value in enumerate(values):
                if not _SAFE_NAME.fullmatch(name := name_of(value)):
                    value.name = protos.unused_name(f"{stem}{position}", self.draft.taken)
                    self.names[value.name] = self.names.pop(name, name)


def _misfit(node: ir.Node, op: Op) -> str | None:
    try:
        nodes.match(node, op)
    except InputError as error:
        return f"the spec {op.name} does not fit: {str(error).removeprefix(f'node {node.name}: ')}"
    return None

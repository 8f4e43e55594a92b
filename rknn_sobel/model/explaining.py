"""A draft's decision on each of the user's nodes, with the reason."""

from __future__ import annotations

import collections

import onnx_ir as ir

from rknn_sobel.model import advice, graphs, inference, support
from rknn_sobel.model.decisions import Action, Decision
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.graphs import name_of


def decisions(draft: Draft, has_plugins: bool) -> list[Decision]:
    parts = collections.defaultdict(list)
    for node in draft.graph:
        for origin in () if inference.is_folded(node) else draft.origins(node):
            parts[origin].append(node)
    cut = advice.cut_before(draft.user, draft.refused) if draft.refused else []

    def decide(node: ir.Node) -> Decision:
        name = name_of(node)
        if name not in draft.refused:
            return _way(draft, node, parts[name])
        needs_spec = has_plugins and graphs.schema_of(node) is None
        way = advice.new_spec(node) if needs_spec else advice.ways_past(draft.pins.get(name, []), cut)
        return Decision(name, node.op_type, Action.REFUSE, f"{draft.refused[name]}. {way}")

    return list(map(decide, draft.user.graph))


def _way(draft: Draft, node: ir.Node, parts: list[ir.Node]) -> Decision:
    name = name_of(node)
    rules, cause = list(dict.fromkeys(draft.rules[name])), draft.causes.get(name)
    ours = [part for part in parts if part in draft.ours]
    if ours:
        action = Action.FUSED if any(len(draft.ours[part]) > 1 for part in ours) else Action.CUSTOM
        reason = cause or "the runtime cannot run a part of it"
    elif rules:
        action, reason = Action.REWRITE, f"{f'{cause}, so ' if cause else ''}it becomes {rules[0].result}"
    else:
        place = "on the NPU" if all(map(support.is_on_npu, parts)) else "in the runtime's own CPU kernel"
        action, reason = Action.KEEP, f"it runs {place}" if parts else "it is constant, or no longer needed"
    ops = dict.fromkeys(draft.op_of(part).name for part in ours)
    return Decision(name, node.op_type, action, reason, tuple(rule.name for rule in rules), tuple(ops))

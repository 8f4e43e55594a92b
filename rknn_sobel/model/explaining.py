"""A draft's decision on each of the user's nodes, with the reason."""

from __future__ import annotations

import collections

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import advice, graphs, inference, support, vendor
from rknn_sobel.model.decisions import Action, Decision
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.graphs import dtype_of, name_of
from rknn_sobel.model.layout import carrier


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
        if has_plugins and graphs.schema_of(node) is None:
            way = advice.spec_for(node, draft.model.op_for(node))
        else:
            way = advice.ways_past(draft.pins.get(name, []), cut)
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
    elif inference.is_folded(node):
        action, reason = Action.KEEP, "it is constant"
    elif not parts:
        action, reason = Action.REWRITE, "the other rewrites leave it constant, or unused"
    elif (narrow := _widened(node)) is not None:
        action, reason = (
            Action.REWRITE,
            f"the runtime lacks most kernels for {narrow}, so that becomes {carrier(narrow)}",
        )
    else:
        place = "on the NPU" if all(map(support.is_on_npu, parts)) else "in the runtime's own CPU kernel"
        action, reason = Action.KEEP, f"it runs {place}"
    ops = dict.fromkeys(draft.op_of(part).name for part in ours)
    return Decision(name, node.op_type, action, reason, tuple(rule.name for rule in rules), tuple(ops))


def _widened(node: ir.Node) -> np.dtype | None:
    """The first integer dtype of a node that stays, which ``dtypes.make_plain`` changes."""
    dtypes = [dtype_of(value) for value in (*graphs.inputs_of(node), *node.outputs)]
    narrow = [dtype for dtype in dtypes if dtype.kind in "iu" and dtype != np.int64]
    return narrow[0] if narrow and node.op_type not in vendor.QUANTISERS else None

"""``plan``: choosing a way for each node."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from rknn_sobel.model import preparation, scanning
from rknn_sobel.model.decisions import Action, Decision, Plan
from rknn_sobel.model.nodes import Model
from rknn_sobel.spec import Op
from rknn_sobel.targets import DEFAULT_PLATFORM


def plan(
    model: Model,
    platform: str = DEFAULT_PLATFORM,
    ops: Iterable[Op] = (),
    *,
    avoid: Mapping[str, str] | None = None,
    on_cpu: Iterable[Collection[str]] = (),
) -> Plan:
    named = {node.name for op in ops for node in model.nodes_of(op)}
    decisions = []
    for f in scanning.scan(model):
        if f.op and (f.name in named or f.verdict.is_trouble):
            decisions.append(Decision(f.name, f.op_type, Action.CUSTOM, f.verdict.words, (), (f.op.name,)))
        else:
            action = Action.REFUSE if f.verdict.is_trouble else Action.KEEP
            decisions.append(Decision(f.name, f.op_type, action, f.verdict.words))
    refused = any(each.action is Action.REFUSE for each in decisions)
    prepared = None if refused else preparation.prepare(model, [d.node for d in decisions if d.ops])
    return Plan(decisions, {}, {d.node: (d.node,) for d in decisions}, {}, [], model.notes, prepared)

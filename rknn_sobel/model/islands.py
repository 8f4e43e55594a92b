"""Replacing a group of nodes, an island, by one node of a generated spec."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import onnx_ir as ir

from rknn_sobel.model import graphs, inference, rewriting, support, translation, vendor
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.rewriting import Rule, lineage
from rknn_sobel.model.rules import all_rules


def merged(groups: Iterable[Collection[str]]) -> list[set[str]]:
    """Groups that share a node become one."""
    result: list[set[str]] = []
    for group in map(set, groups):
        joined = group.union(*(other for other in result if other & group))
        result = [*(other for other in result if not other & group), joined]
    return result


def fuse(draft: Draft, names: set[str], cause: str) -> None:
    """Fuse the nodes of these names, what rules have made of them, and the nodes on paths between them."""
    names = set(map(name_of, members := _members(draft, names)))
    if any(map(_needs_rule, members)):
        draft.rewrite(lambda node: _rules_for(draft, node, names))
        members = _members(draft, names)
    obstacles = {node: obstacle for node in members if (obstacle := translation.obstacle(node))}
    for node, obstacle in obstacles.items():
        fault = draft.fault(node) or cause
        is_explained = graphs.subgraphs(node) or "shapes" in obstacle or node.op_type in vendor.DATA_DEPENDENT
        draft.refuse(node, fault if is_explained or "constant" in fault else f"{fault}, and {obstacle}")
    if obstacles or not members:
        return
    made = translation.generate(members)
    # The name is one that the plan has without this island, so that a later plan can be told of it.
    name = next(name for node in reversed(members) for name in reversed(lineage(node)) if name in names)
    fused = ir.node(made.op.name, made.inputs, num_outputs=len(made.outputs), name=name)
    fused.version = vendor.HIGHEST_OPSET
    draft.graph.insert_after(members[-1], fused)
    for old, new in zip(made.outputs, fused.outputs, strict=True):
        rewriting.take_over(old, new)
    draft.ours[fused] = tuple(dict.fromkeys(origin for node in members for origin in draft.origins(node)))
    for node in members:
        draft.blame(node, cause)
        draft.ours.pop(node, None)
        graphs.remove(node)
    if len(members) > 1:
        draft.graph.sort()
    draft.model.ops.setdefault(made.op.name, made.op)
    draft.sources[made.op.name] = made.source


def _members(draft: Draft, names: set[str]) -> list[ir.Node]:
    nodes = [node for node in draft.graph if names.intersection(lineage(node)) and graphs.schema_of(node)]
    if len(nodes) > 1:
        before = {value.producer() for value in graphs.upstream(y for node in nodes for y in node.outputs)}
        nodes = [node for node in graphs.downstream(draft.graph, nodes) if node in before]
    return [node for node in nodes if not inference.is_folded(node)]


def _needs_rule(node: ir.Node) -> bool:
    """A spec takes a Pad and a Split only in the plain form that their rules give."""
    is_unusual = node.op_type in ("Pad", "Split") and not support.is_plain(node)
    return is_unusual or translation.obstacle(node) is not None


def _rules_for(draft: Draft, node: ir.Node, names: set[str]) -> list[Rule]:
    if names.isdisjoint(lineage(node)) or graphs.schema_of(node) is None:
        return []
    draft.settle(node)
    return all_rules() if not inference.is_folded(node) and _needs_rule(node) else []

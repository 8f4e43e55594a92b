"""Replacing a group of nodes, an island, by one node of a generated spec."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import onnx_ir as ir

from rknn_sobel.model import graphs, inference, rewriting, support, translation, vendor
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.graphs import name_of
from rknn_sobel.model.rewriting import lineage
from rknn_sobel.model.rules import all_rules
from rknn_sobel.model.rules.newer_opset import is_outdated, newer_opset


def merged(groups: Iterable[Collection[str]]) -> list[set[str]]:
    """Groups that share a node become one."""
    result: list[set[str]] = []
    for group in map(set, groups):
        joined = group.union(*(other for other in result if other & group))
        result = [*(other for other in result if not other & group), joined]
    return result


def find(draft: Draft, names: set[str]) -> list[ir.Node]:
    """The nodes of these names, what rules have made of them, and the nodes on paths between them."""
    nodes = [node for node in draft.graph if names.intersection(lineage(node)) and graphs.schema_of(node)]
    before = {value.producer() for value in graphs.upstream(y for node in nodes for y in node.outputs)}
    return [n for n in graphs.downstream(draft.graph, nodes) if n in before and not inference.is_folded(n)]


def fuse(draft: Draft, nodes: Sequence[ir.Node], cause: str) -> None:
    """``nodes`` are in order, and no path between two of them leaves them."""
    if not nodes:
        return
    name = name_of(nodes[-1])  # which the plan has without this island too, so a later one can be told of it
    members = [part for node in nodes for part in _translatable(draft, node)]
    for node in reversed(members):
        if not graphs.used_outputs(node):
            graphs.remove(node)
    members = [node for node in members if node.graph is not None]
    obstacles = {node: obstacle for node in members if (obstacle := translation.obstacle(node))}
    for node, obstacle in obstacles.items():
        fault = draft.fault(node) or cause
        is_explained = graphs.subgraphs(node) or node.op_type in vendor.DATA_DEPENDENT or "constant" in fault
        draft.refuse(node, fault if is_explained else f"{fault}, and {obstacle}")
    if obstacles or not members:
        return
    made = translation.generate(members)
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
    if len(nodes) > 1:
        draft.graph.sort()
    draft.model.ops.setdefault(made.op.name, made.op)
    draft.sources[made.op.name] = made.source


def _translatable(draft: Draft, node: ir.Node) -> list[ir.Node]:
    """The node, or what rules make of it if a spec cannot take it as it is. Constants are left out."""
    if graphs.schema_of(node) is None:
        return [node]
    draft.settle(node)
    if inference.is_folded(node):
        return []
    rules = [newer_opset] if is_outdated(node) else all_rules() if _needs_rule(node) else []
    added = draft.try_rules(node, rules)
    return [part for each in added for part in _translatable(draft, each)] if added else [node]


def _needs_rule(node: ir.Node) -> bool:
    """A spec takes a Pad and a Split only in the plain form that their rules give."""
    is_unusual = node.op_type in ("Pad", "Split") and not support.is_plain(node)
    return is_unusual or translation.obstacle(node) is not None

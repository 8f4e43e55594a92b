"""The plugins of a bundle: which backend each op gets, and building them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.errors import UnsupportedError
from rknn_sobel.model import ModelNode, Plan
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.spec import Op


@dataclass(frozen=True)
class BuiltPlugin:
    """``note`` says why it has another backend than the default."""

    op: Op
    nodes: list[ModelNode]
    backend: str
    path: Path
    note: str = ""


def nodes_by_op(plans: Sequence[Plan]) -> dict[str, list[ModelNode]]:
    found: dict[str, list[ModelNode]] = {}
    for node in (node for plan in plans for node in plan.prepared.nodes):
        found.setdefault(node.op.name, []).append(node)
    return found


def build(nodes: list[ModelNode], backends: Mapping[str, str], arch: str) -> BuiltPlugin:
    """For the nodes of one op. A spec that does not compile runs as it is, unless a backend is named."""
    op = nodes[0].op
    backend = backends.get(op.name) or backends.get("")
    try:
        return BuiltPlugin(op, nodes, backend or "cpu", build_plugin(op, backend or "cpu", arch, None, nodes))
    except UnsupportedError as error:
        if backend or arch.startswith("android"):
            raise
        note = (
            f"{op.name} is a numpy plugin, so the board needs Python and NumPy. It does not compile: {error}"
        )
        return BuiltPlugin(op, nodes, "numpy", build_plugin(op, "numpy", arch), note)

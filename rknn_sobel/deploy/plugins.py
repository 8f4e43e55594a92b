"""The plugins of a bundle: which backend each op gets, and building them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.deploy import native
from rknn_sobel.deploy.attempt import Attempt
from rknn_sobel.deploy.settings import Settings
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
    paths: native.Paths
    note: str = ""


def nodes_by_op(plans: Sequence[Plan]) -> dict[str, list[ModelNode]]:
    found: dict[str, list[ModelNode]] = {}
    for node in (node for plan in plans for node in plan.prepared.nodes):
        found.setdefault(node.op.name, []).append(node)
    return found


def build(nodes: list[ModelNode], attempt: Attempt, chosen: Settings, not_native: str = "") -> BuiltPlugin:
    """For the nodes of one op. A spec that does not compile runs as it is, unless a backend is named.

    ``not_native`` is a reason to keep it on float32.
    """
    op, arch = nodes[0].op, chosen.arch
    backend = chosen.backends.get(op.name) or chosen.backends.get("")
    reason = not_native if chosen.allow_native else "--no-native was given"

    def build_for(backend: str, note: str = "") -> BuiltPlugin:
        paths = native.float32(nodes, reason) if reason else native.choose(attempt, nodes, backend, arch)
        path = build_plugin(op, backend, arch, None, nodes, native=paths.kernels)
        return BuiltPlugin(op, nodes, backend, path, paths, note)

    try:
        return build_for(backend or "cpu")
    except UnsupportedError as error:
        if backend or arch.startswith("android"):
            raise
        needs = f"{op.name} is a numpy plugin, so the board needs Python and NumPy."
        return build_for("numpy", f"{needs} It does not compile: {error}")

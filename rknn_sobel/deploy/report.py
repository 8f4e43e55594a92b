"""``report.html``: one page, with no script and nothing to fetch."""

from __future__ import annotations

import collections
import itertools
import math
from dataclasses import dataclass

from rknn_sobel.deploy import accuracy, findings
from rknn_sobel.deploy.attempt import Attempt
from rknn_sobel.deploy.bundle import Findings
from rknn_sobel.deploy.driver import Outcome
from rknn_sobel.deploy.outputs import GOOD
from rknn_sobel.model import Action
from rknn_sobel.rknn.converter.toolkit import Layer
from rknn_sobel.rknn.manifest import Manifest
from rknn_sobel.spec import format_shape
from rknn_sobel.support import templates

FILE_NAME = "report.html"
# The chart spans errors from 10 to this power up to 1.
_LOWEST_DECADE = -4
_WORST_SHOWN = 5


@dataclass(frozen=True)
class _Run:
    """Layers that follow each other in one place: "npu", "cpu" or "plugin"."""

    place: str
    count: int
    types: str
    first: str


@dataclass(frozen=True)
class _Row:
    number: int
    node: str
    layer: accuracy.LayerError
    dtype: str
    place: str
    loss: float | None  # None after a selection

    @property
    def height(self) -> float:
        """From 0 to 1, on a log scale."""
        error = 1.0 if self.layer.overflows else self.layer.error
        return min(1.0, max(0.01, 1 - math.log10(max(error, 1e-30)) / _LOWEST_DECADE))


def render(title: str, manifest: Manifest, outcome: Outcome, found: Findings) -> str:
    attempt = outcome.attempt
    changed = collections.defaultdict(list)
    for decision in attempt.plan.decisions:
        if decision.action is not Action.KEEP:
            changed[decision.op_type, decision.action.value, decision.reason].append(decision.node)
    rows = _rows(attempt)
    is_lossy = (
        attempt.error > GOOD or attempt.overflowing or any(check.is_changed for check in attempt.checks)
    )
    return templates.render(
        __package__,
        f"{FILE_NAME}.j2",
        title=title,
        manifest=manifest,
        found=found,
        runs=_runs(attempt, found),
        changed=changed,
        kept=len(attempt.plan.decisions) - sum(map(len, changed.values())),
        rows=rows,
        worst=sorted((row for row in rows if row.loss), key=lambda row: -(row.loss or 0))[:_WORST_SHOWN],
        advice=findings.where_accuracy_goes(attempt, outcome.cases[0]) if is_lossy else "",
        kernels=outcome.trial.kernels if outcome.trial else [],
        paths=[(each.op.op_type, *item) for each in outcome.plugins for item in each.paths.choices.items()],
        users_node=attempt.users_node,
        decades=range(0, _LOWEST_DECADE - 1, -1),
        good=GOOD,
        shapes=lambda tensor: " or ".join(format_shape(shape) or "scalar" for shape in tensor.shapes),
    )


def _place(layer: Layer) -> str:
    return "npu" if layer.target == "NPU" else "plugin" if layer.is_custom else "cpu"


def _runs(attempt: Attempt, found: Findings) -> list[_Run]:
    runs = []
    for place, group in itertools.groupby(
        (each for each in found.layers if each.op_type != "Reshape"), _place
    ):
        layers = list(group)
        counts = collections.Counter(layer.op_type for layer in layers).most_common()
        types = ", ".join(f"{count} {name}" if count > 1 else name for name, count in counts)
        runs.append(_Run(place, len(layers), types, attempt.users_node(layers[0])))
    return runs


def _rows(attempt: Attempt) -> list[_Row]:
    table = {layer.name: layer for layer in attempt.layers}
    losses = {layer.tensor: loss for layer, loss in accuracy.losses(attempt.layer_errors)}
    rows, last = [], Layer("", "", "NPU", "", False)
    for number, layer in enumerate(attempt.layer_errors, 1):
        last = table.get(layer.name, last)  # one that the table lacks was fused into the layer before it
        rows.append(
            _Row(
                number,
                attempt.users_node(layer),
                layer,
                last.dtype.lower(),
                _place(last),
                losses.get(layer.tensor),
            )
        )
    return rows

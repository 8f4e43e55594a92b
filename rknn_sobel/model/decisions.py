"""A plan: what becomes of each node of a model, and the model that results."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from rknn_sobel.errors import InputError
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.spec import Op


class Action(enum.Enum):
    KEEP = "keep"
    REWRITE = "rewrite"
    CUSTOM = "custom"
    FUSED = "fused"
    REFUSE = "refuse"


@dataclass(frozen=True)
class Decision:
    """For one node of the user's model. ``rules`` rewrote it, and ``ops`` compute it or parts of it."""

    node: str
    op_type: str
    action: Action
    reason: str
    rules: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"action": self.action.value, "rules": list(self.rules), "ops": list(self.ops)}


@dataclass(frozen=True)
class Padding:
    """A node whose number of results depends on the data, and is now always ``size``.

    ``outputs`` are the model's outputs that are padded with zeros, each with the axis. ``count`` and
    ``overflow`` are extra int64[1] outputs: how many results are real, and 1 if there were more than fit.
    """

    node: str
    size: int
    outputs: dict[str, int]
    count: str
    overflow: str


@dataclass(frozen=True)
class Plan:
    """``sources`` has the text of each generated spec, by its op's name.

    ``origins`` gives, for each node of the prepared model, the user's nodes that it comes from. ``names``
    gives the ONNX name of each input and output that the runtime knows by another.
    """

    decisions: list[Decision]
    sources: dict[str, str]
    origins: dict[str, tuple[str, ...]]
    names: dict[str, str]
    paddings: list[Padding]
    notes: list[str]
    _prepared: Prepared | None
    #: The generated ops that are there only to save instructions.
    fused: Sequence[str] = ()

    @property
    def refusals(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.action is Action.REFUSE]

    @property
    def prepared(self) -> Prepared:
        """What the converter is given. Raises the first refusal, if there is one."""
        if self._prepared is None:
            first = self.refusals[0]
            raise InputError(f"node {first.node}: {first.reason}")
        return self._prepared

    @property
    def ops(self) -> list[Op]:
        """The specs that need plugins."""
        return list({node.op.name: node.op for node in self.prepared.nodes}.values())

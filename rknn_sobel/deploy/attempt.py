"""One try at converting a model: the plan, the converter's job, and what the simulator made of the sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rknn_sobel.deploy import accuracy, kernels, outputs
from rknn_sobel.deploy.accuracy import LayerError
from rknn_sobel.deploy.outputs import OutputCheck
from rknn_sobel.deploy.source import Case
from rknn_sobel.model import Plan
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn.converter.blame import NodeNames
from rknn_sobel.rknn.converter.job import Job
from rknn_sobel.rknn.converter.surveying import layer_verdict
from rknn_sobel.rknn.converter.toolkit import Layer, Toolkit
from rknn_sobel.rknn.converter.worker.arrays import load_arrays
from rknn_sobel.support import memory


class MergedOutputsError(Exception):
    """The converter has removed ``nodes``, which change nothing, and with each one of the model's outputs."""

    def __init__(self, nodes: list[str]) -> None:
        self.nodes = nodes


@dataclass(frozen=True)
class Adjustments:
    """From earlier tries: ``avoid`` and ``on_cpu`` for the plan, and the tensors to keep float16."""

    avoid: Mapping[str, str] = field(default_factory=dict)
    on_cpu: Sequence[set[str]] = ()
    float16: tuple[Sequence[str], ...] = ()  # a list for each round


@dataclass(frozen=True)
class Simulation:
    """Of one size. ``results`` has every output of the converted model."""

    results: list[np.ndarray]
    checks: list[OutputCheck]


@dataclass(frozen=True)
class Attempt:
    """``plans`` and ``simulations`` have an entry for each size. ``layer_errors`` are of the first."""

    adjustments: Adjustments
    plans: list[Plan]
    job: Job
    layers: list[Layer]
    simulations: list[Simulation]
    layer_errors: list[LayerError]

    @property
    def plan(self) -> Plan:
        return self.plans[0]

    @property
    def checks(self) -> list[OutputCheck]:
        return [check for simulation in self.simulations for check in simulation.checks]

    @property
    def is_quantized(self) -> bool:
        return "dataset" in self.job.settings

    @property
    def error(self) -> float:
        """The worst of the outputs, and of the scores by which any of them are selected."""
        return max([accuracy.scores_error(self.layer_errors), *(check.error for check in self.checks)])

    @property
    def overflowing(self) -> list[LayerError]:
        return [layer for layer in self.layer_errors if layer.overflows]

    @property
    def failing_layers(self) -> list[Layer]:
        """Those that the converter left to a CPU kernel which the runtime lacks."""
        ours = {op.op_type for op in self.plan.ops}
        return [
            layer
            for layer in self.layers
            if layer.op_type not in ours and not layer.is_io and layer_verdict(layer).is_trouble
        ]

    @cached_property
    def _names(self) -> NodeNames:
        return NodeNames(self.plan.prepared.proto.graph)

    def node_of(self, layer: Layer | LayerError) -> str | None:
        """The prepared model's node."""
        return self._names.of_layer(layer.name, *([layer.tensor] if isinstance(layer, LayerError) else []))

    def users_node(self, layer: Layer | LayerError) -> str:
        """The name by which the user knows a layer."""
        node = self.node_of(layer) or layer.name
        return next(iter(self.plan.origins.get(node, ())), node)


def simulate(
    adjustments: Adjustments,
    plans: list[Plan],
    job: Job,
    cases: Sequence[Case],
    toolkit: Toolkit,
    capture: bool,
) -> Attempt:
    """Run the job, then each case in its simulator. ``capture`` keeps what ``kernels.check`` needs."""
    job.settings["simulate"] = True
    simulations: list[Simulation] = []
    layer_errors: list[LayerError] = []
    names = NodeNames(plans[0].prepared.proto.graph)

    def selects(layer: str, tensor: str) -> bool:
        origins = plans[0].origins.get(names.of_layer(layer, tensor) or "", ())
        return not cases[0].selecting_nodes.isdisjoint(origins)

    memory.give_back()
    try:
        layers = job.run(toolkit)
        _require_outputs(layers, plans[0], cases[0])
        for plan, case in zip(plans, cases, strict=True):
            is_first = not simulations
            analyse = {"capture": kernels.worth_trying(layers) if capture and is_first else []}
            results = job.simulate(toolkit, converted_sample(plan.prepared, case.sample), analyse=analyse)
            unrounded = load_arrays(path) if (path := job.folder / "float32.npz").exists() else []
            checks = outputs.compare(case.expected, results, unrounded, case.sensitivities, plan.paddings)
            simulations.append(Simulation(results, checks))
            layer_errors = accuracy.read_layer_errors(job.folder, selects) if is_first else layer_errors
    finally:
        toolkit.end_simulation()
    return Attempt(adjustments, plans, job, layers, simulations, layer_errors)


def _require_outputs(layers: Sequence[Layer], plan: Plan, case: Case) -> None:
    graph = plan.prepared.proto.graph
    names, kept = (
        [value.name for value in graph.output],
        [e.name for e in layers if e.op_type == "OutputOperator"],
    )
    if not 0 < len(kept) < len(names):
        return
    values = {name: np.ravel(value) for name, value in zip(names, case.expected.values(), strict=False)}
    nodes: set[str] = set()
    for lost in set(names) - set(kept):
        equal = {
            name
            for name in names
            if np.array_equal(values.get(name, ()), values.get(lost, ()), equal_nan=True)
        }
        nodes.update([node.name for node in graph.node if equal.intersection(node.output)][1:])
    raise MergedOutputsError(sorted(nodes))


def converted_sample(prepared: Prepared, sample: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [each.convert(array) for each, array in zip(prepared.inputs, sample, strict=True)]

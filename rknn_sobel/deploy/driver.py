"""Converting a model, again and again, until no repair is left that makes it better."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rknn_sobel.deploy import accuracy, native, outputs, plugins, sizes, source, trial
from rknn_sobel.deploy.attempt import Adjustments, Attempt, MergedOutputsError, converted_sample, simulate
from rknn_sobel.deploy.plugins import BuiltPlugin
from rknn_sobel.deploy.settings import Settings
from rknn_sobel.deploy.source import Calibration, Case
from rknn_sobel.deploy.trial import Trial
from rknn_sobel.errors import BuildError, InputError, ToolMissingError
from rknn_sobel.model import Model, Plan, advice, plan
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn import board
from rknn_sobel.rknn.converter import blame, precision
from rknn_sobel.rknn.converter.job import Job, job_for, scratch_folder, write_dataset
from rknn_sobel.rknn.converter.surveying import layer_verdict
from rknn_sobel.rknn.converter.toolkit import ConverterError, Toolkit
from rknn_sobel.targets import PLATFORMS

# Each repair converts the model again.
_MOST_REPAIRS, _MOST_FLOAT16_ROUNDS = 12, 3


@dataclass(frozen=True)
class Repair:
    """``note`` tells the user of it. One that is for ``accuracy`` is kept only if the error falls."""

    adjustments: Adjustments
    note: str
    for_accuracy: bool = False


@dataclass
class Outcome:
    """The best attempt. ``repairs`` says what led to it, and ``unchecked`` what nothing has shown."""

    cases: list[Case]
    attempt: Attempt
    plugins: list[BuiltPlugin] = field(default_factory=list)
    trial: Trial | None = None
    #: The nodes that the trial failed on, once they have been looked for.
    culprits: list[str] | None = None
    repairs: list[str] = field(default_factory=list)
    failed_repairs: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def make_plans(models: Sequence[Model], chosen: Settings, adjustments: Adjustments) -> list[Plan]:
    """Raises what the plan refuses."""
    return [
        plan(
            model,
            chosen.platform,
            chosen.ops,
            avoid=adjustments.avoid,
            on_cpu=adjustments.on_cpu,
            fuse=chosen.fuse,
        )
        for model in models
    ]


class Driver:
    """``folder`` takes each attempt's files. ``say`` is told of each step."""

    def __init__(
        self,
        models: list[Model],
        chosen: Settings,
        runtime: board.RuntimeInfo | None,
        toolkit: Toolkit,
        folder: Path,
        say: Callable[[str], object],
    ) -> None:
        self.models, self.chosen, self.runtime = models, chosen, runtime
        self.toolkit, self.folder, self.say = toolkit, folder, say
        self.config = dict(chosen.config)  # it gains the rules that are switched off
        self.dataset: Path | None = None
        self.cases: list[Case] = []
        self.notes: list[str] = []
        self._fed: dict[str, np.ndarray] = {}
        self._not_native = ""  # why, once the runtime has shown that plugins cannot be native
        self._numbers = itertools.count()

    def run(
        self, plans: list[Plan], sample: list[np.ndarray] | None, calibration: Calibration | None
    ) -> Outcome:
        first = None if calibration is None else self._write_dataset(plans, calibration)
        self.say("Running the ONNX model")
        offered = {"the sample": sample, "the first calibration sample": first}
        self.cases = [
            source.make_case(model, each, offered, self.chosen)
            for model, each in zip(self.models, plans, strict=True)
        ]
        fed = converted_sample(plans[0].prepared, self.cases[0].sample)
        self._fed = {each.name: array for each, array in zip(plans[0].prepared.inputs, fed, strict=True)}
        outcome = Outcome(self.cases, self._convert(Adjustments(), plans, "Converting"))
        tried: list[Adjustments] = []
        while len(tried) < _MOST_REPAIRS:
            repair = next((each for each in self._repairs(outcome) if each.adjustments not in tried), None)
            if repair is None:
                break
            tried.append(repair.adjustments)
            self._try(repair, outcome)
        self._build_and_try(outcome)
        outcome.repairs[:0] = self.notes
        return outcome

    def _write_dataset(self, plans: list[Plan], calibration: Calibration) -> list[np.ndarray]:
        """Gives the first sample. The converter calibrates on the largest size."""
        self.say("Reading the calibration")
        model, largest = max(
            zip(self.models, plans, strict=True),
            key=lambda pair: sum(map(math.prod, sizes.input_shapes(pair[1].prepared))),
        )
        samples = source.read_calibration(calibration, model)
        first = list(itertools.islice(samples, 1))
        converted = (
            converted_sample(largest.prepared, source.fed(model, largest, each))
            for each in itertools.chain(first, samples)
        )
        (folder := self.folder / "calibration").mkdir()
        self.dataset = write_dataset(folder, converted)
        return first[0]

    def _convert(
        self, adjustments: Adjustments, plans: list[Plan], step: str, last: Attempt | None = None
    ) -> Attempt:
        """A node on which the converter fails takes its next way. ``last`` has a calibration to reuse."""
        for _ in range(_MOST_REPAIRS):
            self.say(step)
            job = self._job(plans)
            if last:
                job.requantize(last.job.folder, adjustments.float16[-1])
            try:
                return simulate(adjustments, plans, job, self.cases, self.toolkit, self.runtime is not None)
            except MergedOutputsError as error:
                islands = [*adjustments.on_cpu, *({node} for node in error.nodes)]
                adjustments = dataclasses.replace(adjustments, on_cpu=islands)
                plans, step = make_plans(self.models, self.chosen, adjustments), "Converting again"
                self.notes.append(
                    f"the converter merges equal outputs, so {_some(error.nodes)} became a plugin."
                )
            except ConverterError as error:
                if last:  # the same nodes have just converted
                    raise
                adjustments, plans = self._avoid_the_cause(error, adjustments, plans, job)
                step = "Converting again"
            finally:
                self.config |= {key: job.config[key] for key in job.config.keys() & {"disable_rules"}}
                self.notes += job.notes
        raise BuildError("Rockchip's converter fails on node after node. rknn-sobel scan lists them.")

    def _job(self, plans: list[Plan]) -> Job:
        (folder := self.folder / f"attempt-{next(self._numbers)}").mkdir()
        prepared = sizes.merge([each.prepared for each in plans])
        job = job_for(folder, prepared, self.chosen.platform)
        job.config |= self.config | self.chosen.normalisation.config(prepared.inputs)
        if len(plans) > 1:
            job.config["dynamic_input"] = [sizes.input_shapes(each.prepared) for each in plans]
        if self.dataset:
            job.quantize(self.dataset, precision.unquantised_nodes(prepared))
            if len(plans) == 1:  # the second step forgets the other sizes
                job.settings["two_steps"] = True
            elif kept := job.settings["unquantised"]:
                raise InputError(
                    f"node {min(kept)} needs float16 in an int8 model, "
                    "which the converter cannot give a model of "
                    f"several sizes. {sizes.ONE_AT_A_TIME}"
                )
        return job

    def _avoid_the_cause(
        self, error: ConverterError, adjustments: Adjustments, plans: list[Plan], job: Job
    ) -> tuple[Adjustments, list[Plan]]:
        what = f"Rockchip's converter {error.verb}"
        self.say("Looking for the node that the converter fails on")
        prepared = plans[0].prepared
        # With several sizes, int8 or --config, the plain model may be sound.
        is_plain = len(plans) == 1 and not self.dataset and not self.chosen.config
        fails = is_plain or self._fails(prepared, in_runtime=False)
        node = (
            blame.first_failing_node(prepared, lambda part: self._fails(part, in_runtime=False))
            if fails
            else None
        )
        if node is None:
            causes = {
                "--config": self.chosen.config,
                "--calibration": self.dataset,
                "several sizes": plans[1:],
            }
            without = " or ".join(flag for flag, is_used in causes.items() if is_used)
            fix = (
                f"It converts the model without {without}"
                if without and not fails
                else "No one node is to blame"
            )
            raise BuildError(f"{what}: {error.cause}. {fix}. The full log is {error.log}.") from None
        name = next(iter(plans[0].origins.get(node.name, ())), node.name)
        adjusted = _avoiding(adjustments, {node.name: f"the converter {error.verb} on it"})
        try:
            new = make_plans(self.models, self.chosen, adjusted)
        except InputError:
            new = plans
        if _is_same(new, plans):
            way = advice.ways_past([], advice.cut_before(self.models[0], [name]))
            raise BuildError(
                f"{what} on node {name} ({node.op_type}): {error.cause}. {way} Or write a spec for it: "
                f"rknn-sobel new {node.op_type} --from MODEL.onnx. The full log is {error.log}."
            ) from None
        self.notes.append(
            f"the converter {error.verb} on node {name} ({node.op_type}), which took another way. "
            f"It said: {error.cause}."
        )
        return adjusted, new

    def _fails(self, part: Prepared, in_runtime: bool, built: Sequence[Path] = ()) -> bool:
        """Whether a part of the model fails in the converter and its simulator, or else in the runtime."""
        arrays = [self._fed[each.name] for each in part.inputs]
        with scratch_folder() as folder:
            job = job_for(folder, part, self.chosen.platform)
            job.config["disable_rules"] = self.config.get("disable_rules", [])
            job.settings["simulate"] = True
            if not PLATFORMS[self.chosen.platform].has_float16:
                job.quantize(write_dataset(folder, [arrays]), {})
            try:
                job.run(self.toolkit)
                if in_runtime and self.runtime:
                    board.run_model(job.rknn_file, self.runtime.path, built, arrays)
                else:
                    job.simulate(self.toolkit, arrays)
            except (ConverterError, board.BoardError) as error:
                error.log.unlink(missing_ok=True)
                return isinstance(error, board.BoardError) == in_runtime
            finally:
                self.toolkit.end_simulation()
        return False

    def _try(self, repair: Repair, outcome: Outcome) -> None:
        old = outcome.attempt
        is_requantized = len(repair.adjustments.float16) > len(old.adjustments.float16)
        notes = list(self.notes)
        try:
            plans = old.plans if is_requantized else make_plans(self.models, self.chosen, repair.adjustments)
            if not is_requantized and _is_same(plans, old.plans):
                return
            new = self._convert(
                repair.adjustments, plans, "Converting again", old if is_requantized else None
            )
        except (InputError, BuildError) as error:
            self.notes = notes
            outcome.failed_repairs.append(str(error))
            return
        if repair.for_accuracy and (len(new.overflowing), new.error) >= (len(old.overflowing), old.error):
            return
        outcome.attempt, outcome.plugins, outcome.trial, outcome.culprits = new, [], None, None
        outcome.repairs.append(repair.note)

    def _repairs(self, outcome: Outcome) -> Iterator[Repair]:
        """The most basic first. The runtime is asked only when the simulator has nothing left to mend."""
        attempt = outcome.attempt
        now = attempt.adjustments
        if blamed := {
            attempt.node_of(each): each for each in attempt.failing_layers if attempt.node_of(each)
        }:
            yield _avoid(attempt, {str(n): f"its layer {layer_verdict(e).words}" for n, e in blamed.items()})
        if any(check.is_changed for check in attempt.checks):
            layer = accuracy.first_changed(attempt.layer_errors, self.cases[0].reference)
            if layer and (node := attempt.node_of(layer)):
                repair = _avoid(attempt, {node: "the converter changes its values"})
                yield dataclasses.replace(repair, for_accuracy=True)
        if attempt.overflowing:
            found = accuracy.overflows(self.models[0], self.cases[0].reference)
            if islands := [island for island in accuracy.islands(found) if island not in now.on_cpu]:
                nodes = [str(n.name) for n in self.models[0].graph if any(n.name in i for i in islands)]
                note = f"{found[0]}. So {_some(nodes)} run in float32 on the CPU."
                yield Repair(
                    dataclasses.replace(now, on_cpu=[*now.on_cpu, *islands], float16=()),
                    note,
                    for_accuracy=True,
                )
        can_mix = "two_steps" in attempt.job.settings and PLATFORMS[self.chosen.platform].has_float16
        if can_mix and attempt.error > outputs.GOOD and len(now.float16) < _MOST_FLOAT16_ROUNDS:
            yield from _more_float16(attempt)
        self._build_and_try(outcome)
        if outcome.trial and outcome.trial.failure:
            yield from self._avoid_the_failure(outcome, outcome.trial.failure)
        if outcome.trial and outcome.trial.bad_kernels:
            reasons = {
                node: f"the runtime's kernel {each.result.value}"
                for each in outcome.trial.bad_kernels
                for node in map(attempt.node_of, each.layers)
                if node
            }
            yield from [_avoid(attempt, reasons)] if reasons else []

    def _avoid_the_failure(self, outcome: Outcome, failure: board.BoardError) -> Iterator[Repair]:
        assert self.runtime
        attempt = outcome.attempt
        if outcome.culprits is None and (named := trial.nodes_in_log(attempt, failure)):
            outcome.culprits = named
        if outcome.culprits is None:
            self.say("Looking for the node that the runtime fails on")
            built = trial.plugins_for(self.runtime, outcome.plugins)
            node = blame.first_failing_node(
                attempt.plan.prepared, lambda part: self._fails(part, True, built)
            )
            outcome.culprits = [node.name] if node else []
        if outcome.culprits:
            yield _avoid(attempt, dict.fromkeys(outcome.culprits, "the runtime fails on it"))

    def _build_and_try(self, outcome: Outcome) -> None:
        """Once for each attempt."""
        if not outcome.plugins:
            for name, nodes in plugins.nodes_by_op(outcome.attempt.plans).items():
                self.say(f"Building the plugin of {name}")
                outcome.plugins.append(plugins.build(nodes, outcome.attempt, self.chosen, self._not_native))
        if self.runtime and not outcome.trial:
            self.say(f"Running it in {self.runtime}")
            try:
                built = trial.plugins_for(self.runtime, outcome.plugins)
            except ToolMissingError as error:
                outcome.unchecked, self.runtime = [f"the model in {self.runtime}, as {error}"], None
                return
            outcome.trial = trial.run(outcome.attempt, self.cases, self.runtime, built, self.toolkit)
            if not self._not_native and (refusal := native.refusal_in(outcome.trial.failure)):
                self.notes.append(f"in {self.runtime}, {refusal} So the plugins take float32 copies.")
                self._not_native, outcome.plugins, outcome.trial = "a descriptor was not known", [], None
                self._build_and_try(outcome)


def _more_float16(attempt: Attempt) -> Iterator[Repair]:
    """Errors add up as squares. The aim is half the limit, since layers differ in how much they matter."""
    share_left = min((outputs.GOOD / 2 / attempt.error) ** 2, 0.25)
    if layers := accuracy.to_keep_in_float16(attempt.layer_errors, share_left):
        worst, loss = accuracy.losses(attempt.layer_errors)[0]
        tensors = [layer.tensor for layer in layers]
        note = (
            f"in int8 the error is {attempt.error:.0%}, and node {attempt.users_node(worst)} loses most "
            f"({loss:.1%}). So {len(layers)} of {len(attempt.layer_errors)} layers stay float16."
        )
        adjusted = dataclasses.replace(attempt.adjustments, float16=(*attempt.adjustments.float16, tensors))
        yield Repair(adjusted, note, for_accuracy=True)


def _avoiding(adjustments: Adjustments, reasons: Mapping[str, str]) -> Adjustments:
    return dataclasses.replace(adjustments, avoid={**adjustments.avoid, **reasons}, float16=())


def _avoid(attempt: Attempt, reasons: Mapping[str, str]) -> Repair:
    names = [next(iter(attempt.plan.origins.get(node, ())), node) for node in reasons]
    note = f"{_some(names)} took another way: {next(iter(reasons.values()))}."
    return Repair(_avoiding(attempt.adjustments, reasons), note)


def _some(nodes: Sequence[str]) -> str:
    names = list(dict.fromkeys(nodes))
    more = f" and {len(names) - 3} more" if names[3:] else ""
    return f"node{'s' * (len(names) > 1)} {', '.join(names[:3])}{more}"


def _is_same(plans: Sequence[Plan], others: Sequence[Plan]) -> bool:
    return plans[0].prepared.proto.graph.node == others[0].prepared.proto.graph.node

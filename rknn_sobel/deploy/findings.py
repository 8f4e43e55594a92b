"""Of the best attempt: the faults that refuse it, the losses, and what is unchecked."""

from __future__ import annotations

from collections.abc import Iterator

from rknn_sobel.deploy import accuracy, outputs
from rknn_sobel.deploy.attempt import Attempt
from rknn_sobel.deploy.driver import Outcome
from rknn_sobel.deploy.kernels import Result
from rknn_sobel.deploy.source import Case
from rknn_sobel.rknn.converter import precision
from rknn_sobel.rknn.converter.precision import Concern
from rknn_sobel.rknn.converter.surveying import layer_verdict

_WRITE_A_SPEC = "Start a spec for it with: rknn-sobel new {} --from MODEL.onnx"


def concerns(outcome: Outcome) -> Iterator[Concern]:
    attempt, case = outcome.attempt, outcome.cases[0]
    prepared = attempt.plan.prepared
    for layer in attempt.failing_layers:
        what = f"node {attempt.users_node(layer)}: {layer.op_type} {layer_verdict(layer).words}."
        yield Concern(f"{what} {_WRITE_A_SPEC.format(layer.op_type)}.", True)
    integers = precision.integer_concerns(precision.integer_limits(prepared), case.reference.values)
    yield from (each for each in integers if each.refuses or not attempt.plan.sources)
    cause = where_accuracy_goes(attempt, case)
    told = list(outputs.concerns(attempt.checks, accuracy.scores_error(attempt.layer_errors), cause))
    yield from told
    if attempt.overflowing and not any(cause in concern.text for concern in told):
        yield Concern(f"the outputs are right on {case.sample_name}, but a layer overflows. {cause}", False)
    yield from _of_the_trial(outcome)
    yield from precision.grid_concerns(prepared.nodes, case.model.constants)
    names = [name for name, _ in attempt.job.outputs]
    for padding in attempt.plan.paddings:
        if padding.overflow in names and attempt.simulations[0].results[names.index(padding.overflow)].any():
            yield Concern(
                f"node {padding.node} has more than {padding.size} results on {case.sample_name}.", False
            )
    yield from (Concern(plugin.note, False) for plugin in outcome.plugins if plugin.note)


def where_accuracy_goes(attempt: Attempt, case: Case) -> str:
    """One or two sentences: the node, and what to do."""
    if any(check.is_changed for check in attempt.checks):
        if layer := accuracy.first_changed(attempt.layer_errors, case.reference):
            where = f"The first tensor that differs is {layer.tensor}, of node {attempt.users_node(layer)}."
            return f"{where} Try --config optimization_level=0, or a spec for that node."
        return "Try --config optimization_level=0, and check any spec that replaces an ONNX operator."
    found = accuracy.overflows(case.model, case.reference)
    if found and (attempt.overflowing or any(check.by_value.overflows for check in attempt.checks)):
        end = next((each for each in found if each.is_output or not each.writer), None)
        fix = "Scale it down in the model, and back up after it"
        if end:
            fix = f"Inputs and outputs are float16 too: scale {end.tensor} down, or cut the model there"
        text = str(found[0])
        return f"{text[0].upper()}{text[1:]}. {fix}."
    if attempt.overflowing:
        node = attempt.users_node(attempt.overflowing[0])
        return f"Node {node} is the first to give inf or NaN in float16. Scale what it reads, or clip it."
    if not (ranked := accuracy.losses(attempt.layer_errors)):
        return "Give a true input with --sample."
    layer, loss = ranked[0]
    where = f"Node {attempt.users_node(layer)} loses most in {'int8' if attempt.is_quantized else 'float16'}"
    fix = "Keep its values within float16's 3 digits, or end the model before it with --outputs"
    if case.sample_name == "noise":
        fix = "Give a true input with --sample"
    elif attempt.is_quantized:
        fix = "Calibrate on more inputs like this, try --config quantized_algorithm=mmse, or use float16"
    return f"{where} ({loss:.1%} of {layer.tensor}). {fix}."


def _of_the_trial(outcome: Outcome) -> Iterator[Concern]:
    attempt, trial = outcome.attempt, outcome.trial
    if trial is None:
        return
    if trial.failure:
        nodes = [attempt.plan.origins.get(node, (node,))[0] for node in outcome.culprits or ()]
        yield Concern(f"{f'node {nodes[0]}: ' if nodes else ''}{trial.failure}", True)
    for each in trial.bad_kernels:
        layer = each.layers[0]
        what = (
            f"node {attempt.users_node(layer)}: {layer.op_type} {each.result.value} in {trial.description}."
        )
        yield Concern(f"{what} {_WRITE_A_SPEC.format(layer.op_type)}.", True)
    for check, simulated in zip(trial.checks, attempt.checks, strict=False):
        if check.error > max(outputs.GOOD, 2 * simulated.error) or (
            check.is_inexact and not simulated.is_inexact
        ):
            what = f"output {check.name} is wrong in {trial.description}: {check}."
            yield Concern(f"{what} Find the node by cutting the model with --outputs.", True)


def unchecked(outcome: Outcome) -> Iterator[str]:
    """Each completes "not checked:"."""
    yield from outcome.unchecked
    attempt, trial = outcome.attempt, outcome.trial
    if failure := outcome.cases[0].reference.failure:
        yield f"the outputs' values, as ONNX Runtime cannot run the model ({failure})."
    if not attempt.layer_errors:
        yield "each layer's error and the CPU layers' values, which take rknn-toolkit2 2.5."
    if trial and trial.used_mock_npu:
        yield "the NPU's own arithmetic. Only the simulator has computed its layers."
    if trial and (types := {k.layers[0].op_type for k in trial.kernels if k.result is Result.UNKNOWN}):
        yield f"the values of {', '.join(sorted(types))} in the runtime: it would not run alone."

"""``convert``: from a user's ONNX model to an ``.rknn`` file whose custom nodes our plugins serve."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rknn_sobel.errors import BuildError, InputError, SpecError
from rknn_sobel.model import (
    Finding,
    Model,
    ModelNode,
    TensorType,
    Verdict,
    open_model,
    preparation,
    scan,
)
from rknn_sobel.model.inputs import ModelInput
from rknn_sobel.model.loading import InputShapes, ModelSource
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn.converter import precision, samples
from rknn_sobel.rknn.converter.job import Job, Sample, new_job
from rknn_sobel.rknn.converter.precision import Comparison, Concern
from rknn_sobel.rknn.converter.reference import run_reference
from rknn_sobel.rknn.converter.samples import Channels, Normalisation
from rknn_sobel.rknn.converter.simulator import Simulator
from rknn_sobel.rknn.converter.surveying import layer_verdict, survey
from rknn_sobel.rknn.converter.toolkit import Layer, Toolkit
from rknn_sobel.spec import Op, format_shape
from rknn_sobel.spec.layout import FROM_PLANAR
from rknn_sobel.support.cache import keep_log
from rknn_sobel.support.files import StrPath, atomic_path
from rknn_sobel.targets import CUSTOM_OP_PLATFORMS, DEFAULT_PLATFORM, PLATFORMS, platform_name

# A spec that could stand for any other node waits for the converter's word on where that node runs.
_NO_NEED_TO_ASK = (Verdict.CUSTOM, Verdict.FOLDED)


@dataclass(frozen=True)
class Conversion:
    """What was written. ``sample`` is the input, in the ONNX model's shapes, behind ``comparisons``."""

    path: Path
    toolkit: str
    inputs: list[ModelInput]
    outputs: list[tuple[str, TensorType]]
    nodes: list[ModelNode]
    layers: list[Layer]
    sample: list[np.ndarray]
    comparisons: list[Comparison]
    notes: list[str]
    log: Path

    def plugin_backends(self) -> dict[Op, str]:
        """The plugin that the board needs for each op: ``cpu``, unless its spec cannot be compiled."""
        from rknn_sobel.graph import trace_for  # the toolkit's interpreter imports this module, and no tracer

        backends = {node.op: "cpu" for node in self.nodes}
        for node in self.nodes:
            try:
                trace_for(node.op, node.attrs, node.input_shapes or [])
            except SpecError:
                backends[node.op] = "numpy"
        return backends


def convert(
    model: ModelSource,
    output: StrPath,
    ops: Iterable[Op] = (),
    *,
    platform: str = DEFAULT_PLATFORM,
    spare_ops: Iterable[Op] = (),
    input_shapes: InputShapes = (),
    calibration: Iterable[Sample] | None = None,
    sample: Sample | None = None,
    mean: Channels = (),
    std: Channels = (),
    force: bool = False,
    toolkit: Toolkit | StrPath | None = None,
) -> Conversion:
    """Convert a model, or raise and leave ``output`` as it was.

    Each of ``ops`` replaces every node of its type; one of ``spare_ops`` only nodes that would not run.
    ``calibration`` makes the model int8. A sample is one array for each input of the ONNX model.
    ``force`` writes a model that a check refuses. ``toolkit`` is a running one, or its interpreter.
    """
    _check_destination(model, Path(output))
    platform = check_platform(platform)
    ops, normalisation = list(ops), Normalisation(mean, std)
    opened = open_model(model, [*spare_ops, *ops], input_shapes)
    preparation.require_fixed_inputs(opened)
    findings = scan(opened)
    replaced = named_nodes(opened, ops)
    _refuse_hopeless(findings, replaced)
    with contextlib.ExitStack() as stack:
        if not isinstance(toolkit, Toolkit):
            toolkit = stack.enter_context(Toolkit(toolkit))
        if any(f.op and f.name not in replaced and f.verdict not in _NO_NEED_TO_ASK for f in findings):
            findings = survey(opened, toolkit, platform)
        replaced |= {finding.name for finding in findings if finding.op and finding.verdict.is_trouble}
        if replaced and platform not in CUSTOM_OP_PLATFORMS:
            raise InputError(
                f"the runtime for {platform} has no custom ops, and node {min(replaced)} needs one. "
                f"Take the node out of the model, or use {', '.join(CUSTOM_OP_PLATFORMS)}."
            )
        prepared = preparation.prepare(opened, replaced)
        job = stack.enter_context(new_job(prepared, platform))
        arrays = _give_inputs(job, prepared, calibration, sample, normalisation)
        layers, comparisons, concerns = _run_and_judge(job, prepared, toolkit, opened, arrays, normalisation)
        concerns = [*_layer_concerns(layers, prepared.nodes, findings), *concerns]
        log = keep_log(job.log, "convert")
        if not force and (refusal := next((concern for concern in concerns if concern.refuses), None)):
            raise BuildError(f"{refusal.text} --force writes the model anyway. The full log is {log}.")
        with atomic_path(output) as temporary:
            shutil.copyfile(job.rknn_file, temporary)
    return Conversion(
        path=Path(output),
        toolkit=str(toolkit),
        inputs=prepared.inputs,
        outputs=job.outputs,
        nodes=prepared.nodes,
        layers=layers,
        sample=arrays,
        comparisons=comparisons,
        notes=[*opened.notes, *prepared.notes, *job.notes, *(concern.text for concern in concerns)],
        log=log,
    )


def input_types(model: ModelSource, input_shapes: InputShapes = ()) -> dict[str, TensorType]:
    """What a sample for ``convert`` holds."""
    opened = open_model(model, input_shapes=input_shapes)
    preparation.require_fixed_inputs(opened)
    return opened.inputs


def how_to_feed(given: ModelInput) -> str:
    """What an application passes to ``rknn_inputs_set`` for an input of a converted model."""
    shape = given.converted.shape or ()
    was = "" if given.converted == given.original else f"; the ONNX model has {given.original}"
    if len(shape) != 4:
        return f"{given.converted}, passed in this order with fmt UNDEFINED{was}"
    return (
        f"{given.converted}, passed as {format_shape(shape[axis] for axis in FROM_PLANAR)} with fmt NHWC{was}"
    )


def check_platform(platform: str) -> str:
    """The converter's name for the chip."""
    if (name := platform_name(platform)) not in PLATFORMS:
        raise InputError(f"unknown platform {platform!r}. Choose one of {', '.join(PLATFORMS)}.")
    return name


def _check_destination(model: ModelSource, output: Path) -> None:
    if output.is_dir() or output.suffix.lower() != ".rknn":
        raise InputError(f"{output}: is not the name of an .rknn file. Give -o FILE.rknn.")
    with contextlib.suppress(OSError):
        if isinstance(model, str | os.PathLike) and output.samefile(model):
            raise InputError(f"{output}: is the model itself. Give -o another file.")


def named_nodes(model: Model, ops: list[Op]) -> set[str]:
    """The nodes that the user's own ops stand for. One that does not fit its spec is reported now."""
    names: set[str] = set()
    for op in ops:
        if model.op_types.isdisjoint([op.name, op.op_type]):
            types = ", ".join(sorted(model.op_types))
            raise InputError(f"the model has no {op.name} or {op.op_type} node. Its types are: {types}.")
        names.update(node.name for node in model.nodes_of(op))
    return names


def _refuse_hopeless(findings: list[Finding], replaced: set[str]) -> None:
    """What is sure to fail needs no converter to say so."""
    for finding in findings:
        if finding.name in replaced or finding.op:
            continue
        if finding.verdict is Verdict.DATA_DEPENDENT:
            raise InputError(
                f"node {finding.name}: the shape of {finding.op_type}'s output depends on the data, which no "
                "RKNN model can have. End the model before this node, and do the rest in the application."
            )
        if finding.verdict is Verdict.CUSTOM:
            raise InputError(_uncovered(finding.name, finding.op_type, finding.verdict, finding.obstacle))


def _uncovered(name: str, op_type: str, verdict: Verdict, obstacle: str) -> str:
    cover = f"the spec of that name does not fit: {obstacle}" if obstacle else "no spec covers it."
    return (
        f"node {name}: {op_type} {verdict.words}, and {cover} Name a spec with --op, or start one with: "
        "rknn-sobel new --from MODEL.onnx."
    )


def _give_inputs(
    job: Job,
    prepared: Prepared,
    calibration: Iterable[Sample] | None,
    sample: Sample | None,
    normalisation: Normalisation,
) -> list[np.ndarray]:
    """Hand the job its calibration, and choose the sample on which the simulator is compared."""
    inputs = prepared.inputs
    job.config |= normalisation.config(inputs)
    if calibration is not None:
        checked = (samples.checked(item, inputs) for item in calibration)
        if (first := next(checked, None)) is None:
            raise InputError("the calibration has no samples. Give it some typical inputs.")
        job.calibrate(itertools.chain([first], checked), precision.unquantised_nodes(prepared))
        sample = first if sample is None else sample
    return samples.noise(prepared, normalisation) if sample is None else samples.checked(sample, inputs)


def _run_and_judge(
    job: Job, prepared: Prepared, toolkit: Toolkit, model: Model, sample: Sample, normalisation: Normalisation
) -> tuple[list[Layer], list[Comparison], list[Concern]]:
    """Convert, and compare the simulator with the user's model on ``sample``."""
    outputs, limits = list(model.outputs), precision.integer_limits(prepared)
    watched = [*outputs, *limits]
    normalised = normalisation.apply(prepared.inputs, sample)
    ops = [node.op for node in prepared.nodes]
    expected = run_reference(prepared.reference, prepared.stand_ins, ops, normalised, watched).values
    with Simulator(job, toolkit) as simulator:
        results = simulator.run(*sample)
    comparisons = [
        Comparison(name, simulated.reshape(expected[name].shape), expected[name])
        for name, simulated in zip(outputs, results, strict=False)
        if expected
    ]
    concerns = [
        *precision.integer_concerns(limits, expected),
        *precision.grid_concerns(prepared.nodes, model.constants),
        *precision.constant_concerns(prepared, model.constants),
        *precision.output_concerns(comparisons),
    ]
    if not expected:
        concerns.append(Concern("ONNX Runtime cannot run the model, so nothing was compared.", False))
    return simulator.layers, comparisons, concerns


def _layer_concerns(
    layers: list[Layer], nodes: list[ModelNode], findings: list[Finding]
) -> Iterable[Concern]:
    """The layer table has the last word: quantising can move a node from the NPU to the CPU."""
    ours = {node.op.op_type for node in nodes}
    obstacles = {finding.op_type: finding.obstacle for finding in findings if finding.obstacle}
    theirs = [layer for layer in layers if layer.op_type not in ours and not layer.is_io]
    for layer in theirs:
        if (verdict := layer_verdict(layer)).is_trouble:
            yield Concern(
                _uncovered(layer.name, layer.op_type, verdict, obstacles.get(layer.op_type, "")), True
            )
    for each in findings:
        if each.verdict is Verdict.WRONG and all(node.name != each.name for node in nodes):
            yield Concern(
                f"node {each.name}: {each.op_type} {each.verdict.words}. Use rknn-sobel deploy.", True
            )
    if unknown := sorted({layer.op_type for layer in theirs if layer_verdict(layer) is Verdict.UNKNOWN}):
        yield Concern(
            f"we do not know whether the runtime has a CPU kernel for {', '.join(unknown)}. "
            "rknn-sobel scan --runtime librknnrt.so tries it.",
            False,
        )

"""Writing a bundle's files."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rknn_sobel import __version__, api
from rknn_sobel.deploy import report
from rknn_sobel.deploy.bundle import Findings
from rknn_sobel.deploy.driver import Outcome
from rknn_sobel.deploy.outputs import GOOD, OutputCheck
from rknn_sobel.deploy.plugins import BuiltPlugin
from rknn_sobel.deploy.running import ONNX_FILE, QUANTIZATION_FOLDER
from rknn_sobel.deploy.sensitivity import Sensitivity
from rknn_sobel.deploy.settings import Settings
from rknn_sobel.deploy.source import input_names
from rknn_sobel.rknn import bundle_tools, manifest
from rknn_sobel.rknn.converter import how_to_feed
from rknn_sobel.rknn.manifest import Decision, Expected, Manifest, Plugin, Sample, Tensor


def write_bundle(
    folder: Path, title: str, outcome: Outcome, chosen: Settings, findings: Findings, versions: dict[str, str]
) -> Manifest:
    attempt, trial = outcome.attempt, outcome.trial
    job, inputs = attempt.job, _inputs(outcome, chosen)
    _copy(job.rknn_file, folder, manifest.MODEL_FILE)
    _copy(job.onnx_file, folder, ONNX_FILE)
    for path in job.quantization_files:
        _copy(path, folder, f"{QUANTIZATION_FOLDER}/{path.name}")
    # The converter's table lists Reshapes on the NPU for which the runtime starts no job.
    is_proven_free = trial is not None and not trial.failure and trial.is_mock and not trial.used_mock_npu
    npu_layers = 0 if is_proven_free else sum(layer.target == "NPU" for layer in attempt.layers)
    described = Manifest(
        platform=chosen.platform,
        arch=chosen.arch,
        inputs=inputs,
        outputs=_outputs(outcome),
        plugins=tuple(_write_plugin(folder, each) for each in outcome.plugins),
        sample=_write_sample(folder, outcome, inputs, npu_layers),
        npu_layers=npu_layers,
        quantized=attempt.is_quantized,
        allow_native=chosen.allow_native,
        versions={"rknn-sobel": __version__, **versions},
        converter=job.config,
        notes=(*findings.repairs, *findings.notes, *(f"not checked: {each}" for each in findings.unchecked)),
        decisions=tuple(
            Decision(d.node, d.op_type, d.action.value, d.reason) for d in attempt.plan.decisions
        ),
    )
    (folder / report.FILE_NAME).write_text(
        report.render(title, described, outcome, findings), encoding="utf-8"
    )
    bundle_tools.add_to(folder, chosen.arch)
    return manifest.write(folder, described)


def _place(folder: Path, name: str) -> Path:
    (folder / name).parent.mkdir(exist_ok=True)
    return folder / name


def _copy(source: Path, folder: Path, name: str) -> str:
    shutil.copyfile(source, _place(folder, name))
    return name


def _inputs(outcome: Outcome, chosen: Settings) -> tuple[Tensor, ...]:
    plans = outcome.attempt.plans
    normalised = chosen.normalisation.for_inputs(plans[0].prepared.inputs)
    tensors = []
    for position, name in enumerate(input_names(plans[0])):
        sizes = [plan.prepared.inputs[position] for plan in plans]
        first, (mean, std) = sizes[0], normalised[position] or ([], [])
        is_4d = len(first.converted.shape or ()) == 4
        tensors.append(
            Tensor(
                name=name,
                dtype=str(outcome.cases[0].model.inputs[name].dtype),
                shapes=tuple(case.model.inputs[name].shape or () for case in outcome.cases),
                rknn_name=first.name,
                rknn_shapes=tuple(each.converted.shape or () for each in sizes),
                buffer_dtype=str(
                    first.converted.dtype if first.converted.dtype in (np.int64, bool) else "float32"
                ),
                buffer_format="NHWC" if is_4d else "UNDEFINED",
                move_channels_last=is_4d and not first.made_planar,
                mean=tuple(mean),
                std=tuple(std),
                how=how_to_feed(first),
            )
        )
    return tuple(tensors)


def _outputs(outcome: Outcome) -> tuple[Tensor, ...]:
    attempt, own = outcome.attempt, outcome.cases[0].model.outputs
    meanings = {}
    for padding in attempt.plan.paddings:
        meanings[padding.count] = f"how many results node {padding.node} has"
        meanings[padding.overflow] = f"1 if node {padding.node} had more than {padding.size} results"
        for name, axis in padding.outputs.items():
            meanings[name] = f"padded with zeros along axis {axis}; {padding.count} has the true length"
    tensors = []
    for position, (inner, converted) in enumerate(attempt.job.outputs):
        name = list(own)[position] if position < len(own) else attempt.plan.names.get(inner, inner)
        results = [simulation.results[position] for simulation in attempt.simulations]
        shapes = []
        for case, simulation, result in zip(outcome.cases, attempt.simulations, results, strict=True):
            known = [check.by_value.expected.shape for check in simulation.checks if check.name == name]
            known += [case.model.outputs[name].shape] if name in own else []  # type: ignore[list-item]
            fitting = (shape for shape in known if shape is not None and math.prod(shape) == result.size)
            shapes.append(next(fitting, result.shape))
        dtype = next(each for each in (own.get(name, converted).dtype, results[0].dtype) if each is not None)
        inner_shapes = tuple(result.shape for result in results)
        tensors.append(
            Tensor(name, str(dtype), tuple(shapes), inner, inner_shapes, how=meanings.get(name, ""))
        )
    return tuple(tensors)


def _write_plugin(folder: Path, plugin: BuiltPlugin) -> Plugin:
    """With its spec, unless that is built in: the simulator runs the spec."""
    op, file = plugin.op, f"plugins/{plugin.path.name}"
    shutil.copy(plugin.path, _place(folder, file))
    if op is api.builtin_ops().get(op.name):
        return Plugin(file, op.op_type, plugin.backend, op.name)
    spec = _copy(op.source_file, folder, f"ops/{op.name.lower()}.py")
    return Plugin(file, op.op_type, plugin.backend, f"{spec}:{op.name}")


def _write_sample(folder: Path, outcome: Outcome, inputs: Sequence[Tensor], npu_layers: int) -> Sample:
    files, expected = [], []
    for position, (tensor, array) in enumerate(zip(inputs, outcome.cases[0].sample, strict=True)):
        files.append(f"sample/input{position}.bin")
        _place(folder, files[-1]).write_bytes(tensor.to_buffer(array).tobytes())
    simulation = outcome.attempt.simulations[0]
    for position, result in enumerate(simulation.results):
        file, values = f"sample/output{position}.bin", np.ascontiguousarray(result, "<f4")
        _place(folder, file).write_bytes(values.tobytes())
        check = simulation.checks[position] if position < len(simulation.checks) else None
        expected.append(_expected(file, values, check, npu_layers))
    return Sample(tuple(files), tuple(expected))


def _expected(file: str, values: np.ndarray, check: OutputCheck | None, npu_layers: int) -> Expected:
    """An NPU rounds otherwise than the simulator, by about as much as the simulator does beside the model."""
    peak = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    if check is None:
        is_count = np.array_equal(values, values.round())
        return Expected(file, "none" if is_count and npu_layers else "values", 0.99, 0.05 * peak)
    if check.sensitivity is Sensitivity.EXACT:
        return Expected(file, "values", 0.9999, 0.0)
    is_settled = not npu_layers and check.by_value.relative_error < GOOD
    if check.method != "values" and not is_settled:
        return Expected(file, check.method, 0.9, 2 * peak)
    lost, slack = check.by_value, 0.05 if npu_layers else 0.004
    cosine = max(0.8, min(0.999 if npu_layers else 0.9999, 1 - 4 * (1 - lost.cosine)))
    steps = 0 if check.is_float or not npu_layers else 1
    return Expected(file, "values", round(cosine, 6), 4 * lost.largest_difference + slack * peak + steps)

"""``deploy``: from an ONNX model to a folder that runs on the board."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rknn_sobel import targets
from rknn_sobel.deploy import destination, findings, fusing, plugins, settings, source, trial, writer
from rknn_sobel.deploy.attempt import Adjustments
from rknn_sobel.deploy.bundle import Bundle, Findings
from rknn_sobel.deploy.driver import Driver, Outcome, make_plans
from rknn_sobel.deploy.running import ONNX_FILE
from rknn_sobel.deploy.sample_files import Given
from rknn_sobel.deploy.settings import Pairs, Settings
from rknn_sobel.deploy.source import Calibration
from rknn_sobel.errors import BuildError, InputError
from rknn_sobel.model.loading import ModelSource
from rknn_sobel.rknn.converter import conversion
from rknn_sobel.rknn.converter.job import scratch_folder
from rknn_sobel.rknn.converter.samples import Channels
from rknn_sobel.rknn.converter.toolkit import Toolkit
from rknn_sobel.rknn.plugin import check_backends
from rknn_sobel.support.files import StrPath


def deploy(
    model: ModelSource,
    out: StrPath,
    *,
    platform: str = targets.DEFAULT_PLATFORM,
    arch: str | None = None,
    op: Any = (),
    backend: Pairs | None = None,
    input_shape: Any = (),
    inputs: str | Sequence[str] = (),
    outputs: str | Sequence[str] = (),
    pin: Pairs | None = None,
    calibration: Calibration | None = None,
    mean: Channels | str = (),
    std: Channels | str = (),
    sample: Given | None = None,
    config: Pairs | None = None,
    runtime: StrPath | None = None,
    no_native: bool = False,
    force: bool = False,
    toolkit: Toolkit | StrPath | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Bundle:
    """Write the bundle into the folder ``out``, or raise and leave it as it was.

    The keywords are the command's flags. Each takes the flag's text, a list where the flag repeats, or a dict
    for NAME=VALUE. ``toolkit`` is a running one, or its interpreter. ``progress`` hears of each step.
    """
    chosen = Settings(
        platform=conversion.check_platform(platform),
        arch=settings.arch(arch or targets.DEFAULT_BOARD_ARCH),
        ops=settings.ops(op),
        backends=settings.backends(backend),
        shapes=settings.named_shapes(input_shape),
        inputs=settings.listed(inputs),
        outputs=settings.listed(outputs),
        pins=settings.pairs(pin, "--pin"),
        normalisation=settings.normalisation(mean, std),
        config=settings.config(config),
        allow_native=not no_native,
        force=force,
    )
    title = Path(model).name if isinstance(model, str | os.PathLike) else model.graph.name
    if calibration is None and not targets.PLATFORMS[chosen.platform].has_float16:
        raise InputError(
            f"the NPU of the {chosen.platform} runs only int8. Give --calibration some typical inputs."
        )
    destination.check(out)
    if isinstance(model, str | os.PathLike) and Path(model).resolve() == Path(out, ONNX_FILE).resolve():
        raise InputError(f"{model}: would be replaced by the bundle's own. Give -o another folder.")
    found, cannot_run = trial.choose_runtime(runtime)
    if chosen.platform not in targets.CUSTOM_OP_PLATFORMS:
        found, cannot_run = (
            None,
            f"the model in a runtime, as that of the {chosen.platform} cannot be emulated.",
        )
    progress("Planning")
    models = source.open_models(model, chosen)
    conversion.named_nodes(models[0], chosen.ops)
    given = source.read_sample(sample, models)
    plans = make_plans(models, chosen, Adjustments())
    check_backends(chosen.backends, list(plugins.nodes_by_op(plans)))
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        if not isinstance(toolkit, Toolkit):
            progress("Starting Rockchip's converter")
            toolkit = stack.enter_context(Toolkit(toolkit))
        driver = Driver(models, chosen, found, toolkit, folder, progress)
        outcome = fusing.run(driver, plans, given, calibration)
        outcome.unchecked += [cannot_run] if cannot_run else []
        judged = _judge(outcome, force)
        versions = {"rknn-toolkit2": toolkit.version}
        versions |= {"librknnrt": str(found.version)} if found and outcome.trial else {}
        progress("Writing the bundle")
        with destination.replacing(out) as staging:
            written = writer.write_bundle(staging, title, outcome, chosen, judged, versions)
    return Bundle(**vars(judged), path=Path(out), manifest=written)


def _judge(outcome: Outcome, force: bool) -> Findings:
    concerns = list(findings.concerns(outcome))
    failed = [f" A repair failed: {each}" for each in outcome.failed_repairs]
    if not force and (refusal := next((concern for concern in concerns if concern.refuses), None)):
        raise BuildError(
            f"{refusal.text}{''.join(failed[:1])} --force writes the bundle anyway, with its report."
        )
    attempt = outcome.attempt
    return Findings(
        sample=outcome.cases[0].sample_name,
        checks=attempt.checks,
        layers=[layer for layer in attempt.layers if not layer.is_io],
        runtime=outcome.trial.summary if outcome.trial else None,
        repairs=outcome.repairs,
        notes=list(
            dict.fromkeys(
                [*attempt.plan.notes, *(concern.text for concern in concerns), *map(str.strip, failed)]
            )
        ),
        unchecked=list(findings.unchecked(outcome)),
    )

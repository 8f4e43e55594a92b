"""The user's model at each of its sizes, with a sample and what ONNX Runtime makes of it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from rknn_sobel import api
from rknn_sobel.deploy import sample_files, sensitivity, settings
from rknn_sobel.deploy.sample_files import Given
from rknn_sobel.deploy.sensitivity import Sensitivity
from rknn_sobel.deploy.settings import Settings
from rknn_sobel.errors import InputError
from rknn_sobel.model import Model, Plan, open_model, protos
from rknn_sobel.model.loading import InputShapes, ModelSource
from rknn_sobel.rknn.converter import precision, samples
from rknn_sobel.rknn.converter.reference import Reference, run_reference
from rknn_sobel.rknn.converter.toolkit import Toolkit
from rknn_sobel.support.files import StrPath

Calibration = StrPath | Iterable[Given]


@dataclass(frozen=True)
class Case:
    """The model at one size. ``sample`` is as the application passes it, and ``sample_name`` says what it is."""

    model: Model
    sample: list[np.ndarray]
    sample_name: str
    reference: Reference
    sensitivities: dict[str, Sensitivity]

    @property
    def expected(self) -> dict[str, np.ndarray]:
        """Empty if ONNX Runtime cannot run the model."""
        return {name: self.reference.values[name] for name in self.model.outputs if self.reference.values}


def open_models(source: ModelSource, chosen: Settings) -> list[Model]:
    """One for each size."""
    specs = [*api.builtin_ops().values(), *chosen.ops]

    def opened(shapes: InputShapes) -> Model:
        return open_model(
            source, specs, shapes, inputs=chosen.inputs, outputs=chosen.outputs, pins=chosen.pins
        )

    # Shapes with no names can be told apart only by the number of inputs.
    is_unclear = len(chosen.shapes) > 1 and not any(name for name, _ in chosen.shapes)
    count = len(opened([]).inputs) if is_unclear else 1
    models = [opened(shapes) for shapes in settings.sizes(chosen.shapes, count)]
    if not models[0].inputs:
        raise InputError("the model has no input left, so there is nothing to run. Pin fewer inputs.")
    return models


def read_sample(given: Given | None, models: Sequence[Model]) -> list[np.ndarray] | None:
    if given is None or (isinstance(given, Sequence) and not given):
        return None
    shapes = {name: [model.inputs[name].shape or () for model in models] for name in models[0].inputs}
    sample = sample_files.read_given(given, models[0].inputs, shapes)
    if not any(_fits(sample, model) for model in models):
        raise InputError(
            "the sample's arrays belong to different sizes of the model. Give those of one size."
        )
    return sample


def read_calibration(given: Calibration, model: Model) -> Iterator[list[np.ndarray]]:
    items = (
        sample_files.calibration_files(Path(given), model.inputs)
        if isinstance(given, str | os.PathLike)
        else given
    )
    shapes = {name: [tensor.shape or ()] for name, tensor in model.inputs.items()}
    for number, item in enumerate(items, 1):
        sample = sample_files.read_given(item, model.inputs, shapes)
        is_files = isinstance(item, tuple) and all(isinstance(path, Path) for path in item)
        sample_files.check_finite(
            ", ".join(map(str, item)) if is_files else f"calibration sample {number}", sample
        )  # type: ignore[arg-type]
        yield sample


def make_case(
    model: Model, plan: Plan, offered: dict[str, list[np.ndarray] | None], chosen: Settings, toolkit: Toolkit
) -> Case:
    """On the first of the ``offered`` samples that has this size, or else on noise."""
    fitting = ((name, sample) for name, sample in offered.items() if sample and _fits(sample, model))
    name, sample = next(fitting, None) or ("noise", samples.noise(plan.prepared, chosen.normalisation))
    seen = chosen.normalisation.apply(plan.prepared.inputs, sample)
    written = {tensor for node in model.proto.graph.node for tensor in node.output} | model.inputs.keys()
    watch = [*model.outputs, *written.intersection(precision.integer_limits(plan.prepared))]
    reference = run_reference(toolkit, model.proto, _stand_ins(model, plan), plan.ops, seen, watch)
    return Case(model, sample, name, reference, sensitivity.of_tensors(model))


def _fits(sample: Sequence[np.ndarray], model: Model) -> bool:
    return [array.shape for array in sample] == [tensor.shape for tensor in model.inputs.values()]


def _stand_ins(model: Model, plan: Plan) -> Iterator[onnx.NodeProto]:
    """For the user's nodes that a spec serves as they are, with the user's names for their tensors."""
    ours = {node.name: node for node in plan.prepared.stand_ins}
    for node in model.proto.graph.node:
        if node.name in ours and (op := model.op_for(node)) and op.op_type == ours[node.name].op_type:
            if model.is_standard(node) and op is api.builtin_ops().get(op.name):
                continue
            matched = next(each for each in model.nodes_of(op) if each.name == node.name)
            stand_in = protos.copy_of(ours[node.name])
            stand_in.input[:] = matched.inputs
            stand_in.output[:] = [
                own or new for own, new in zip(matched.outputs, stand_in.output, strict=True)
            ]
            yield stand_in

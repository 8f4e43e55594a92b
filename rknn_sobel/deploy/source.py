"""The user's model at each of its sizes, with a sample and what ONNX Runtime makes of it."""

from __future__ import annotations

import copy
import os
import re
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
from rknn_sobel.model import Model, Plan, graphs, open_model, without_noise
from rknn_sobel.model.loading import InputShapes, ModelSource
from rknn_sobel.model.nodes import match
from rknn_sobel.rknn.converter import precision, samples
from rknn_sobel.rknn.converter.reference import Reference, run_reference
from rknn_sobel.support.files import StrPath

Calibration = StrPath | Iterable[Given]


@dataclass(frozen=True)
class Case:
    """The model at one size. ``sample`` is what the application passes, and ``sample_name`` its source."""

    model: Model
    sample: list[np.ndarray]
    sample_name: str
    reference: Reference
    sensitivities: dict[str, Sensitivity]
    selecting_nodes: set[str]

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
    models = [without_noise(opened(shapes)) for shapes in settings.sizes(chosen.shapes, count)]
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
        paths = [each for each in item if isinstance(each, Path)] if isinstance(item, tuple) else []
        sample_files.check_finite(", ".join(map(str, paths)) or f"calibration sample {number}", sample)
        yield sample


def make_case(
    model: Model, plan: Plan, offered: dict[str, list[np.ndarray] | None], chosen: Settings
) -> Case:
    """On the first of the ``offered`` samples that has this size, or else on noise."""
    fitting = (
        (name, fed(model, plan, each)) for name, each in offered.items() if each and _fits(each, model)
    )
    name, sample = next(fitting, None) or ("noise", samples.noise(plan.prepared, chosen.normalisation))
    seen = dict(zip(input_names(plan), chosen.normalisation.apply(plan.prepared.inputs, sample), strict=True))
    arrays = [
        seen[key].astype(each.dtype) if key in seen else np.zeros(each.shape or (), each.dtype)
        for key, each in model.inputs.items()
    ]
    integers = (model.tensors.keys() - model.constants) & precision.integer_limits(plan.prepared).keys()
    stand_ins = _stand_ins(model, plan)
    reference = run_reference(model.proto, stand_ins, plan.ops, arrays, [*model.outputs, *integers])
    if re.search("out of (data )?(bounds|range)", reference.failure) and not chosen.force:
        raise InputError(f"the ONNX model fails on {name}: {reference.failure}. Give --sample a valid input.")
    return Case(model, sample, name, reference, *sensitivity.trace(model))


def input_names(plan: Plan) -> list[str]:
    """The ONNX names of the converted model's inputs. It lacks those that no output depends on."""
    return [plan.names.get(each.name, each.name) for each in plan.prepared.inputs]


def fed(model: Model, plan: Plan, sample: Sequence[np.ndarray]) -> list[np.ndarray]:
    by_name = dict(zip(model.inputs, sample, strict=True))
    return [by_name[name] for name in input_names(plan)]


def _fits(sample: Sequence[np.ndarray], model: Model) -> bool:
    return [array.shape for array in sample] == [tensor.shape for tensor in model.inputs.values()]


def _stand_ins(model: Model, plan: Plan) -> Iterator[onnx.NodeProto]:
    """For the nodes that ONNX does not define, or that ``--op`` names, with the user's tensor names."""
    ours = {node.name: node for node in plan.prepared.stand_ins}
    for node in model.graph:
        op, stand_in = model.op_for(node), copy.deepcopy(ours.get(node.name or ""))
        if not (op and stand_in and op.op_type == stand_in.op_type):
            continue
        if not graphs.schema_of(node) or op is not api.builtin_ops().get(op.name):
            matched = match(node, op)
            stand_in.input[:] = matched.inputs
            stand_in.output[:] = [
                own or new for own, new in zip(matched.outputs, stand_in.output, strict=True)
            ]
            yield stand_in

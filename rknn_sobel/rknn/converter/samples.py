"""The inputs that the converter is given: checked calibration samples, noise, and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.model.inputs import ModelInput
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn.converter.job import Sample
from rknn_sobel.spec import format_shape, wire


@dataclass(frozen=True)
class Normalisation:
    """``(x - mean) / std`` by channel. The runtime applies it to each 4-D input with so many channels."""

    mean: Sequence[float] = ()
    std: Sequence[float] = ()

    def __post_init__(self) -> None:
        if self.mean and self.std and len(self.mean) != len(self.std):
            raise InputError("--mean and --std differ in length. Give each a value for every channel.")
        if not np.isfinite([*self.mean, *self.std]).all() or 0 in self.std:
            raise InputError("--mean and --std must be finite, and --std cannot be 0. Give other values.")

    def applies_to(self, tensor: ModelInput) -> bool:
        shape = tensor.converted.shape or ()
        return len(shape) == 4 and shape[1] == len(self.mean or self.std)

    def values_for(self, tensor: ModelInput) -> tuple[list[float], list[float]]:
        shape = tensor.converted.shape or ()
        channels = shape[1] if len(shape) > 1 else 1
        mean, std = (self.mean, self.std) if self.applies_to(tensor) else ((), ())
        return list(mean or [0.0] * channels), list(std or [1.0] * channels)

    def config(self, inputs: Sequence[ModelInput]) -> dict[str, list[list[float]]]:
        """The converter's settings."""
        if not (self.mean or self.std):
            return {}
        if not any(map(self.applies_to, inputs)):
            have = ", ".join(f"{tensor.name} ({tensor.converted})" for tensor in inputs)
            raise InputError(
                f"--mean and --std need a 4-D input with {len(self.mean or self.std)} channels, and the "
                f"converted model has {have}. Give a value for each channel, or leave them out."
            )
        means, stds = zip(*map(self.values_for, inputs), strict=True)
        return {"mean_values": list(means), "std_values": list(stds)}

    def apply(self, tensor: ModelInput, array: np.ndarray) -> np.ndarray:
        """What the ONNX model sees of an array that the application passes, in the model's own dtype."""
        if not self.applies_to(tensor):
            return array.astype(tensor.original.dtype)
        if tensor.original.dtype is not None and tensor.original.dtype.kind != "f":
            raise InputError(
                f"input {tensor.name} is {tensor.original}, so it takes no --mean or --std. Leave them out."
            )
        shape = (-1,) if tensor.made_planar else (-1, 1, 1)
        mean, std = (np.reshape(values, shape) for values in self.values_for(tensor))
        return ((array - mean) / std).astype(tensor.original.dtype)


def checked(sample: Sample, inputs: Sequence[ModelInput]) -> list[np.ndarray]:
    """One array for each input, in the ONNX model's shape. A batch of 1 may be missing."""
    if len(sample) != len(inputs):
        names = ", ".join(tensor.name for tensor in inputs)
        raise InputError(f"a sample has {len(sample)} array(s), but the model's inputs are: {names}.")
    arrays = [np.asarray(array) for array in sample]
    for tensor, array in zip(inputs, arrays, strict=True):
        if tensor.original.shape not in (array.shape, (1, *array.shape)):
            raise InputError(
                f"a sample for {tensor.name} has shape {format_shape(array.shape)}, but must be "
                f"{tensor.original}."
            )
    return [array.reshape(tensor.original.shape or ()) for tensor, array in zip(inputs, arrays, strict=True)]


def noise(prepared: Prepared, normalisation: Normalisation) -> list[np.ndarray]:
    """Seeded values that float16 holds: bytes for pictures, -1..1 for other floats, and small integers."""
    generator = np.random.default_rng(0)
    meant = {
        name: spec.dtype for n in prepared.nodes for spec, name in zip(n.op.inputs, n.inputs, strict=False)
    }
    arrays = []
    for tensor in prepared.inputs:
        declared, shape = tensor.original.dtype or np.dtype(np.float32), tensor.original.shape or ()
        dtype = meant.get(tensor.name, declared) if declared.kind == "f" else declared
        if normalisation.applies_to(tensor) or dtype == np.uint8:
            values = generator.uniform(0, 255, shape).round()
        elif dtype.kind == "f":
            values = generator.uniform(-1, 1, shape).astype(np.float16)
        else:
            # An integer that a standard node reads may be an index, and only 0 is sure to be valid.
            values = generator.uniform(
                0, 100 if tensor.name in meant and dtype.kind != "b" else 0, shape
            ).round()
        arrays.append(wire.from_float32(np.asarray(values, np.float32), declared))
    return arrays

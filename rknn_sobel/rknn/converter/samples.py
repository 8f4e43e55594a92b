"""The inputs that the converter is given: checked calibration samples, noise, and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.onnx_io.inputs import ModelInput
from rknn_sobel.onnx_io.rewrite import Prepared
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

    def applies_to(self, end: ModelInput) -> bool:
        shape = end.converted.shape or ()
        return len(shape) == 4 and shape[1] == len(self.mean or self.std)

    def values_for(self, end: ModelInput) -> tuple[list[float], list[float]]:
        shape = end.converted.shape or ()
        channels = shape[1] if len(shape) > 1 else 1
        mean, std = (self.mean, self.std) if self.applies_to(end) else ((), ())
        return list(mean or [0.0] * channels), list(std or [1.0] * channels)

    def config(self, ends: Sequence[ModelInput]) -> dict[str, list[list[float]]]:
        """The converter's settings."""
        if not (self.mean or self.std):
            return {}
        if not any(map(self.applies_to, ends)):
            have = ", ".join(f"{end.name} ({end.converted})" for end in ends)
            raise InputError(
                f"--mean and --std need a 4-D input with {len(self.mean or self.std)} channels, and the "
                f"converted model has {have}. Give a value for each channel, or leave them out."
            )
        means, stds = zip(*map(self.values_for, ends), strict=True)
        return {"mean_values": list(means), "std_values": list(stds)}

    def apply(self, end: ModelInput, array: np.ndarray) -> np.ndarray:
        """What the ONNX model sees of an array that the application passes, in the model's own dtype."""
        if not self.applies_to(end):
            return array.astype(end.original.dtype)
        if end.original.dtype is not None and end.original.dtype.kind != "f":
            raise InputError(
                f"input {end.name} is {end.original}, so it takes no --mean or --std. Leave them out."
            )
        shape = (-1,) if end.made_planar else (-1, 1, 1)
        mean, std = (np.reshape(values, shape) for values in self.values_for(end))
        return ((array - mean) / std).astype(end.original.dtype)


def checked(sample: Sample, ends: Sequence[ModelInput]) -> list[np.ndarray]:
    """One array for each input, in the ONNX model's shape. A batch of 1 may be missing."""
    if len(sample) != len(ends):
        names = ", ".join(end.name for end in ends)
        raise InputError(f"a sample has {len(sample)} array(s), but the model's inputs are: {names}.")
    arrays = [np.asarray(array) for array in sample]
    for end, array in zip(ends, arrays, strict=True):
        if end.original.shape not in (array.shape, (1, *array.shape)):
            raise InputError(
                f"a sample for {end.name} has shape {format_shape(array.shape)}, but must be {end.original}."
            )
    return [array.reshape(end.original.shape or ()) for end, array in zip(ends, arrays, strict=True)]


def noise(prepared: Prepared, normalisation: Normalisation) -> list[np.ndarray]:
    """Seeded values that float16 holds: bytes for pictures, -1..1 for other floats, and small integers."""
    generator = np.random.default_rng(0)
    meant = {
        name: spec.dtype for n in prepared.nodes for spec, name in zip(n.op.inputs, n.inputs, strict=False)
    }
    arrays = []
    for end in prepared.inputs:
        declared, shape = end.original.dtype or np.dtype(np.float32), end.original.shape or ()
        dtype = meant.get(end.name, declared) if declared.kind == "f" else declared
        if normalisation.applies_to(end) or dtype == np.uint8:
            values = generator.uniform(0, 255, shape).round()
        elif dtype.kind == "f":
            values = generator.uniform(-1, 1, shape).astype(np.float16)
        else:
            # An integer that a standard node reads may be an index, and only 0 is sure to be valid.
            values = generator.uniform(
                0, 100 if end.name in meant and dtype.kind != "b" else 0, shape
            ).round()
        arrays.append(wire.from_float32(np.asarray(values, np.float32), declared))
    return arrays

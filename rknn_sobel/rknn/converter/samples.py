"""The inputs that the converter is given: checked calibration samples, noise, and normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.model.inputs import ModelInput
from rknn_sobel.model.preparation import Prepared
from rknn_sobel.rknn.converter.job import Sample
from rknn_sobel.spec import format_shape, wire

#: A value for each channel; or, as Rockchip's converter takes them, a list of such values for each input.
Channels = Sequence[float] | Sequence[Sequence[float]]


class Normalisation:
    """``(x - mean) / std`` by channel, which the runtime applies to 4-D inputs.

    A single list of values serves each 4-D input with so many channels.
    """

    def __init__(self, mean: Channels = (), std: Channels = ()) -> None:
        means, stds = _rows(mean), _rows(std)
        if means and stds and list(map(len, means)) != list(map(len, stds)):
            raise InputError("--mean and --std differ in length. Give each a value for every channel.")
        if not all(np.isfinite(row).all() for row in means + stds) or any(0 in row for row in stds):
            raise InputError("--mean and --std must be finite, and --std cannot be 0. Give other values.")
        means, stds = means or [[0.0] * len(row) for row in stds], stds or [[1.0] * len(row) for row in means]
        self._rows = list(zip(means, stds, strict=True))

    def for_inputs(self, inputs: Sequence[ModelInput]) -> list[tuple[list[float], list[float]] | None]:
        """The mean and std of each input that has them."""
        if not self._rows:
            return [None] * len(inputs)
        have = ", ".join(f"{tensor.name} ({tensor.converted})" for tensor in inputs)
        if len(self._rows) not in (1, len(inputs)):
            raise InputError(
                f"--mean and --std hold {len(self._rows)} lists, and the model's inputs are {have}."
            )
        rows = self._rows * (len(inputs) // len(self._rows))
        fitting = [
            row if len(shape) == 4 and shape[1] == len(row[0]) else None
            for tensor, row in zip(inputs, rows, strict=True)
            for shape in [tensor.converted.shape or ()]
        ]
        unused = [row for row, fit in zip(rows, fitting, strict=True) if fit is None]
        lost = [row for row in unused if any(row[0]) or set(row[1]) != {1}] if len(self._rows) > 1 else []
        if lost or not any(fitting):
            raise InputError(
                f"--mean and --std need a 4-D input with {len((lost or unused)[0][0])} channels, and the "
                f"converted model has {have}. Give a value for each channel, or leave them out."
            )
        for tensor, fit in zip(inputs, fitting, strict=True):
            if fit and tensor.original.dtype is not None and tensor.original.dtype.kind != "f":
                raise InputError(
                    f"input {tensor.name} is {tensor.original}, so it takes no --mean or --std. "
                    "Leave them out."
                )
        return fitting

    def config(self, inputs: Sequence[ModelInput]) -> dict[str, list[list[float]]]:
        """The converter's settings."""
        if not self._rows:
            return {}
        channels = [(*(tensor.converted.shape or ()), 1, 1)[1] for tensor in inputs]
        rows = [
            row or ([0.0] * count, [1.0] * count)
            for row, count in zip(self.for_inputs(inputs), channels, strict=True)
        ]
        return {"mean_values": [mean for mean, _ in rows], "std_values": [std for _, std in rows]}

    def apply(self, inputs: Sequence[ModelInput], sample: Sample) -> list[np.ndarray]:
        """What the ONNX model sees of the arrays that the application passes, in the model's own dtypes."""
        seen = []
        for tensor, row, array in zip(inputs, self.for_inputs(inputs), sample, strict=True):
            if row:
                mean, std = (
                    np.reshape(values, (-1,) if tensor.made_planar else (-1, 1, 1)) for values in row
                )
                array = (array - mean) / std
            seen.append(array.astype(tensor.original.dtype))
        return seen


def _rows(values: Channels) -> list[list[float]]:
    try:
        rows: Any = values if len(values) == 0 or np.ndim(values[0]) else [values]
        return [[float(value) for value in row] for row in rows]
    except (TypeError, ValueError):
        raise InputError(f"--mean and --std take lists of numbers, not {values!r:.60}.") from None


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
    for tensor, is_picture in zip(prepared.inputs, normalisation.for_inputs(prepared.inputs), strict=True):
        declared, shape = tensor.original.dtype or np.dtype(np.float32), tensor.original.shape or ()
        dtype = meant.get(tensor.name, declared) if declared.kind == "f" else declared
        if is_picture or dtype == np.uint8:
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

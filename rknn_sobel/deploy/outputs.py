"""The simulator's outputs beside the ONNX model's: how each is compared, and what follows from that."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rknn_sobel.deploy.sensitivity import Sensitivity
from rknn_sobel.model import Padding
from rknn_sobel.rknn.converter.precision import Comparison, Concern

#: Relative errors. Such noise gives cosines of 0.99 and 0.9; unlike a cosine, they see a wrong scale.
GOOD, BAD = 0.14, 0.45
# With nothing rounded, a correct conversion is off only by its sums' order, or an approximated function.
_SAME_MEANING = 0.02


@dataclass(frozen=True)
class OutputCheck:
    """``by_value`` is the simulator beside the ONNX model. ``unrounded`` is it with no float16 or int8."""

    by_value: Comparison
    unrounded: Comparison | None
    sensitivity: Sensitivity

    @property
    def name(self) -> str:
        return self.by_value.name

    @property
    def is_float(self) -> bool:
        return self.by_value.expected.dtype.kind == "f"

    @property
    def method(self) -> Literal["values", "sorted", "none"]:
        """What two correct runs have in common, if they round differently."""
        if self.sensitivity < Sensitivity.SELECTED:
            return "values"
        return "sorted" if self.is_float else "none"

    @property
    def comparison(self) -> Comparison:
        """By value, unless a selection has reordered the values."""
        is_reordered = self.method == "sorted" and self.by_value.relative_error > GOOD
        return self.by_value.sorted() if is_reordered else self.by_value

    @property
    def error(self) -> float:
        """What a repair tries to bring down."""
        if self.by_value.overflows:
            return math.inf
        return 0.0 if self.method == "none" else self.comparison.relative_error

    @property
    def is_changed(self) -> bool:
        """Whether the converted model computes something else, rounding aside."""
        if self.sensitivity is Sensitivity.EXACT or not self.unrounded:
            return False
        views = [
            self.unrounded,
            self.by_value,
            *([self.unrounded.sorted()] if self.method != "values" else []),
        ]
        return all(view.overflows or view.relative_error > _SAME_MEANING for view in views)

    @property
    def is_inexact(self) -> bool:
        return self.sensitivity is Sensitivity.EXACT and self.by_value.largest_difference > 0

    def __str__(self) -> str:
        if self.method == "none" and self.by_value.largest_difference:
            share = np.mean(self.by_value.simulated == self.by_value.expected)
            return f"{share:.0%} are equal; rounding may reorder a selection"
        return f"{'' if self.comparison is self.by_value else 'sorted, '}{self.comparison}"


def compare(
    expected: Mapping[str, np.ndarray],
    simulated: Sequence[np.ndarray],
    unrounded: Sequence[np.ndarray],
    sensitivities: Mapping[str, Sensitivity],
    paddings: Sequence[Padding],
) -> list[OutputCheck]:
    """The converted model has the outputs of ``expected`` first, in the same order."""
    checks = []
    for position, (name, wanted) in enumerate(expected.items()):
        for padding in paddings:
            wanted = (
                _padded(wanted, padding.outputs[name], padding.size) if name in padding.outputs else wanted
            )
        first, *second = (
            Comparison(name, _shaped_like(wanted, results[position]), wanted)
            for results in (simulated, unrounded)
            if results
        )
        checks.append(
            OutputCheck(first, next(iter(second), None), sensitivities.get(name, Sensitivity.ROUNDED))
        )
    return checks


def _padded(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    kept = np.moveaxis(array, axis, 0)[:size]
    return np.moveaxis(np.pad(kept, [(0, size - len(kept))] + [(0, 0)] * (array.ndim - 1)), 0, axis)


def _shaped_like(wanted: np.ndarray, result: np.ndarray) -> np.ndarray:
    """A result of another size is as wrong as can be."""
    return result.reshape(wanted.shape) if result.size == wanted.size else np.full(wanted.shape, np.nan)


def concerns(checks: Sequence[OutputCheck], scores_error: float, cause: str) -> Iterator[Concern]:
    """``scores_error`` is the error of what the selections select by. ``cause`` says where accuracy goes."""
    for check in checks:
        # After a selection, large differences say little: its scores decide.
        error = min(check.error, scores_error) if check.method == "sorted" else check.error
        error = scores_error if check.method == "none" else error
        if check.is_changed:
            text = f"the converted model gives other values than the ONNX model: {check.unrounded}."
            yield Concern(f"output {check.name}: with nothing rounded, {text} {cause}", True)
        elif check.by_value.overflows:
            yield Concern(f"output {check.name} is not finite in the simulator. {cause}", True)
        elif check.is_inexact:
            yield Concern(f"output {check.name} holds integers, and is {check}. {cause}", True)
        elif max(error, check.error) > GOOD:
            text = f"the simulator disagrees with the model on {check.name}: {check}. {cause}"
            yield Concern(text, error > BAD)
        elif check.by_value.expected.size > 1 and not check.by_value.expected.any():
            text = (
                "is all zeros on this input, so the comparison says little. Give a true input with --sample."
            )
            yield Concern(f"output {check.name} {text}", False)

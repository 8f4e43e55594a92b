"""The one comparison of a backend's results with a spec's, for ``check`` and for tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rknn_sobel.spec import Attrs, Op, format_shape, wire


@dataclass(frozen=True)
class Difference:
    """One output that is wrong. ``wrong`` marks the elements; it is None if the shape or dtype is wrong."""

    output: str
    expected: np.ndarray
    actual: np.ndarray
    wrong: np.ndarray | None

    @property
    def count(self) -> int:
        return self.expected.size if self.wrong is None else int(np.count_nonzero(self.wrong))

    @property
    def first(self) -> tuple[int, ...]:
        """The index of the first wrong element."""
        position = 0 if self.wrong is None else int(np.argmax(self.wrong))
        return tuple(int(index) for index in np.unravel_index(position, self.expected.shape))

    def errors(self) -> np.ndarray:
        """How far off each wrong element is; infinite where that has no meaning."""
        if self.wrong is None:
            return np.array([np.inf])
        with np.errstate(all="ignore"):
            gaps = self.actual[self.wrong].astype(np.float64) - self.expected[self.wrong].astype(np.float64)
        return np.where(np.isnan(gaps), np.inf, np.abs(gaps))

    def __str__(self) -> str:
        if self.wrong is None:
            return f"{self.output} is {describe(self.actual)}, but the spec gives {describe(self.expected)}"
        at = self.first
        return (
            f"{self.output} differs in {self.count:,} of {self.expected.size:,} values, by up to "
            f"{self.errors().max():.6g}; {self.output}{list(at)} is {self.actual[at]!s}, "
            f"but the spec gives {self.expected[at]!s}"
        )


def describe(array: np.ndarray) -> str:
    """``uint8 1x763x1024x3``."""
    return f"{array.dtype} {format_shape(array.shape)}"


def differences(
    op: Op,
    expected: Sequence[np.ndarray],
    actual: Sequence[np.ndarray],
    excused: Sequence[np.ndarray] | None = None,
) -> list[Difference]:
    """The outputs that are wrong by the op's own rule. ``excused`` marks elements that may hold anything."""
    found = []
    for position, (tensor, wanted, got) in enumerate(zip(op.outputs, expected, actual, strict=True)):
        if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
            found.append(Difference(tensor.name, wanted, got, None))
            continue
        wrong = op.mismatches(wanted, got)
        if excused is not None:
            wrong = np.asarray(wrong & ~excused[position])
        if wrong.any():
            found.append(Difference(tensor.name, wanted, got, wrong))
    return found


def as_plugin_sees(op: Op, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The inputs after their trip through the runtime's float32 tensors, in the spec's dtypes."""
    return wire.in_dtypes(op.inputs, [wire.to_float32(np.asarray(array)) for array in arrays])


def reference(
    op: Op, arrays: Sequence[np.ndarray], attrs: Attrs | None = None, *, plugin: bool = False
) -> list[np.ndarray]:
    """What the spec gives. With ``plugin``, what a plugin must give: the same through float32, both ways."""
    if not plugin:
        return op.evaluate(arrays, attrs)
    return [wire.to_float32(result) for result in op.evaluate(as_plugin_sees(op, arrays), attrs)]


def assert_matches(
    op: Op, arrays: Sequence[np.ndarray], actual: Any, attrs: Attrs | None = None, *, plugin: bool = False
) -> None:
    """Raise ``AssertionError`` unless ``actual``, an array or one for each output, is what the spec gives."""
    __tracebackhide__ = True  # pytest then points at the caller
    results = [np.asarray(item) for item in (actual if isinstance(actual, tuple | list) else [actual])]
    if len(results) != len(op.outputs):
        raise AssertionError(f"{op.name} has {len(op.outputs)} output(s), but {len(results)} came back.")
    if found := differences(op, reference(op, arrays, attrs, plugin=plugin), results):
        given = ", ".join(describe(np.asarray(array)) for array in arrays)
        raise AssertionError(f"{op.name} on {given}: {'. '.join(map(str, found))}.")

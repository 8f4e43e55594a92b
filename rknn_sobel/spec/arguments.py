"""The arrays of a call: checking inputs and ``out=``, and finding buffers that a kernel may write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec.signature import Shape, TensorSpec, format_shape


def leading(op_name: str, inputs: Sequence[TensorSpec], count: int) -> Sequence[TensorSpec]:
    """The first ``count`` inputs, if all the others are optional."""
    if count > len(inputs) or not all(tensor.optional for tensor in inputs[count:]):
        names = ", ".join(tensor.name for tensor in inputs)
        raise InputError(f"{op_name} takes {len(inputs)} input(s) ({names}), not {count}.")
    return inputs[:count]


def checked(op_name: str, inputs: Sequence[TensorSpec], arrays: Sequence[Any]) -> list[np.ndarray]:
    """The arguments as arrays, if their number and dtypes are right."""
    given = [np.asarray(array) for array in arrays]
    for tensor, array in zip(leading(op_name, inputs, len(arrays)), given, strict=True):
        if array.dtype != tensor.dtype:
            raise InputError(
                f"{op_name}: input {tensor.name} is {array.dtype}, but must be {tensor}. "
                f"Convert it with .astype(np.{tensor.dtype})."
            )
    return given


def targets(
    op_name: str, outputs: Sequence[TensorSpec], out: Any, shapes: Sequence[Shape]
) -> list[np.ndarray]:
    """The arrays that ``out=`` gives, checked; none if it is None."""
    if out is None:
        return []
    given = list(out) if isinstance(out, tuple | list) else [out]
    if len(given) != len(shapes):
        raise InputError(f"{op_name} has {len(shapes)} output(s), but out= gives {len(given)}.")
    for tensor, target, shape in zip(outputs, given, shapes, strict=True):
        fits = isinstance(target, np.ndarray) and target.shape == shape and target.dtype == tensor.dtype
        if not fits or not target.flags.writeable:
            raise InputError(
                f"{op_name}: out= for {tensor.name} must be a writable {tensor.dtype} array of shape "
                f"{format_shape(shape)}."
            )
    return given


def buffers(
    outputs: Sequence[TensorSpec],
    shapes: Sequence[Shape],
    wanted: Sequence[np.ndarray],
    inputs: list[np.ndarray],
) -> list[np.ndarray]:
    """For each output its target, if that is plain and overlaps nothing, or else a new array."""
    found: list[np.ndarray] = []
    for at, (tensor, shape) in enumerate(zip(outputs, shapes, strict=True)):
        direct = wanted and _is_plain(wanted[at]) and not _overlaps(wanted[at], inputs + found)
        found.append(wanted[at] if direct else np.empty(shape, tensor.dtype))
    return found


def deliver(results: list[np.ndarray], wanted: list[np.ndarray]) -> Any:
    """What the call returns: one array, or a tuple."""
    for result, target in zip(results, wanted, strict=False):
        if result is not target:
            target[...] = result
    delivered = wanted or results
    return delivered[0] if len(delivered) == 1 else tuple(delivered)


def plain(array: np.ndarray) -> np.ndarray:
    """Dense and aligned, as kernels take it."""
    return array if _is_plain(array) else np.array(array, order="C")


def _is_plain(array: np.ndarray) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def _overlaps(array: np.ndarray, others: Sequence[np.ndarray]) -> bool:
    return any(np.may_share_memory(array, other) for other in others)

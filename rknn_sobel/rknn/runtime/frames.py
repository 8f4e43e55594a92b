"""From what a caller gives as a model's inputs, to one of its sizes and the buffers for that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.runtime.context import Size
from rknn_sobel.spec import format_shape


def in_order(names: Sequence[str], arrays: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
    """Arrays by position, then by name. A mapping alone, such as an open ``.npz``, stands for its items."""
    if len(arrays) == 1 and isinstance(arrays[0], Mapping):
        return in_order(names, [], {**arrays[0], **named})
    if not named:
        return arrays
    rest = names[len(arrays) :]
    for name in named:
        if name not in rest:
            problem = f"input {name!r} is given twice" if name in names else f"there is no input {name!r}"
            raise InputError(f"{problem}. The model takes: {', '.join(names)}.")
    if missing := [name for name in rest if name not in named]:
        raise InputError(f"input {missing[0]!r} is missing. The model takes: {', '.join(names)}.")
    return [*arrays, *(named[name] for name in rest)]


def split(frame: Any, count: int) -> Sequence[Any]:
    """A frame of ``Session.map``, as the arguments of ``run``. A nested list may be a lone input itself."""
    is_several = isinstance(frame, tuple | list)
    return (
        frame if is_several and (count > 1 or (len(frame) == 1 and hasattr(frame[0], "shape"))) else [frame]
    )


def fit(sizes: Sequence[Size], arrays: Sequence[np.ndarray]) -> tuple[Size, list[np.ndarray]]:
    """The size that the arrays fit, exactly if any does, and their buffers, which may be views of them."""
    shapes = [array.shape for array in arrays]
    for size in sorted(sizes, key=lambda size: [tensor.shape for tensor in size.inputs] != shapes):
        try:
            fitted = [tensor.fit(array) for tensor, array in zip(size.inputs, arrays, strict=True)]
        except InputError:
            if len(sizes) == 1 or any(array.dtype.kind not in "biuf" for array in arrays):
                raise
            continue
        return size, [tensor.to_runtime(array) for tensor, array in zip(size.inputs, fitted, strict=True)]
    known = "; ".join(", ".join(format_shape(tensor.shape) for tensor in size.inputs) for size in sizes)
    raise InputError(
        f"the data is {', '.join(map(format_shape, shapes))}, but the model's sizes are {known}. Resize the "
        "data, or deploy the model with one more --input-shape."
    )

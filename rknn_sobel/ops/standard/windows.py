"""Operators that slide a window over any number of axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Sizes = Sequence[int]


def _taps(sides: Sizes, places: Sizes, kernel: Sizes, window: dict[str, Any]) -> list[np.ndarray]:
    """For each axis, the index of each tap of each window. They broadcast to ``[*places, *kernel]``."""
    rank, taps = len(sides), []
    for axis in range(rank):
        stride, dilation = (window.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        start = -_pads(sides, places, kernel, window)[axis]
        first = np.arange(places[axis]).reshape(-1, *[1] * (2 * rank - 1 - axis)) * stride + start
        taps.append(first + np.arange(kernel[axis]).reshape(-1, *[1] * (rank - 1 - axis)) * dilation)
    return taps


def _pads(sides: Sizes, places: Sizes, kernel: Sizes, window: dict[str, Any]) -> list[int]:
    rank, auto_pad = len(sides), window.get("auto_pad", "NOTSET")
    if not auto_pad.startswith("SAME"):
        return list(window.get("pads", [0] * 2 * rank))
    strides, dilations = (window.get(name, [1] * rank) for name in ("strides", "dilations"))
    spans = zip(sides, places, kernel, strides, dilations, strict=True)
    totals = [max((count - 1) * stride + (k - 1) * d + 1 - side, 0) for side, count, k, stride, d in spans]
    before = [(total + (auto_pad == "SAME_LOWER")) // 2 for total in totals]
    return [*before, *(total - first for total, first in zip(totals, before, strict=True))]


def _within(taps: list[np.ndarray], sides: Sizes, pads: Sizes) -> np.ndarray:
    inside = np.array(True)
    for axis, (tap, side) in enumerate(zip(taps, sides, strict=True)):
        inside = inside & (tap >= -pads[axis]) & (tap < side + pads[len(sides) + axis])
    return inside


def _windows(x: np.ndarray, places: Sizes, kernel: Sizes, window: dict[str, Any], fill: float) -> np.ndarray:
    """``[N, C, *places, taps]``, with ``fill`` outside ``x``."""
    sides = x.shape[2:]
    taps = _taps(sides, places, kernel, window)
    values = x[(slice(None), slice(None), *(np.clip(t, 0, s - 1) for t, s in zip(taps, sides, strict=True)))]
    padded = np.where(_within(taps, sides, [0] * 2 * len(sides)), values, np.array(fill, x.dtype))
    return padded.reshape(*x.shape[:2], *places, -1)


def max_pool(
    x: np.ndarray, *, result_shape: Sizes, kernel_shape: Sizes, storage_order: int = 0, **window: Any
) -> tuple[np.ndarray, np.ndarray]:
    sides, places = x.shape[2:], result_shape[2:]
    values = _windows(
        x, places, kernel_shape, window, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    )
    best = values.argmax(-1)
    indices = np.arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(sides)) * math.prod(sides)
    for axis, taps in enumerate(_taps(sides, places, kernel_shape, window)):
        first = taps.reshape(places[axis], -1)[:, 0].reshape(-1, *[1] * (len(sides) - 1 - axis))
        offset = best // math.prod(kernel_shape[axis + 1 :]) % kernel_shape[axis]
        position = first + offset * window.get("dilations", [1] * len(sides))[axis]
        indices = indices + position * math.prod(sides[:axis] if storage_order else sides[axis + 1 :])
    return values.max(-1), indices


def average_pool(
    x: np.ndarray, *, result_shape: Sizes, kernel_shape: Sizes, count_include_pad: int = 0, **window: Any
) -> np.ndarray:
    sides, places = x.shape[2:], result_shape[2:]
    counted = _pads(sides, places, kernel_shape, window) if count_include_pad else [0] * 2 * len(sides)
    counts = _within(_taps(sides, places, kernel_shape, window), sides, counted).reshape(*places, -1).sum(-1)
    return _windows(x, places, kernel_shape, window, 0).sum(-1) / counts.astype(x.dtype)


def lp_pool(x: np.ndarray, *, result_shape: Sizes, kernel_shape: Sizes, p: int, **window: Any) -> np.ndarray:
    total = _windows(np.abs(x) ** p, result_shape[2:], kernel_shape, window, 0).sum(-1)
    return np.power(total, np.float32(1 / p))


def conv(
    x: np.ndarray,
    w: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    result_shape: Sizes,
    group: int,
    **window: Any,
) -> np.ndarray:
    batch, places = x.shape[0], result_shape[2:]
    patches = np.moveaxis(_windows(x, places, w.shape[2:], window, 0), -1, 2)
    y = w.reshape(group, w.shape[0] // group, -1) @ patches.reshape(batch, group, -1, math.prod(places))
    y = y.reshape(result_shape)
    return y if bias is None else y + bias.reshape(-1, *[1] * len(places))


def conv_integer(
    x: np.ndarray,
    w: np.ndarray,
    x_zero: np.ndarray | None = None,
    w_zero: np.ndarray | None = None,
    *,
    result_shape: Sizes,
    **window: Any,
) -> np.ndarray:
    weights = w.astype(np.int32) - (0 if w_zero is None else w_zero.reshape(-1, *[1] * (w.ndim - 1)))
    image = x.astype(np.int32) - (0 if x_zero is None else x_zero)
    return conv(image, weights, result_shape=result_shape, **window)


def col2_im(x: np.ndarray, *, image_shape: Sizes, block_shape: Sizes, **window: Any) -> np.ndarray:
    rank, pads = len(image_shape), window.get("pads", [0] * 2 * len(image_shape))
    strides, dilations = (window.get(name, [1] * rank) for name in ("strides", "dilations"))
    places = [
        (side + pads[at] + pads[rank + at] - (block_shape[at] - 1) * dilations[at] - 1) // strides[at] + 1
        for at, side in enumerate(image_shape)
    ]
    columns = x.reshape(x.shape[0], -1, *block_shape, *places)
    return _add_windows(columns, image_shape, window)


def conv_transpose(
    x: np.ndarray,
    w: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    result_shape: Sizes,
    group: int,
    **window: Any,
) -> np.ndarray:
    (batch, _, *places), sides, kernel = x.shape, result_shape[2:], w.shape[2:]
    if "output_shape" in window or window["auto_pad"].startswith("SAME"):
        extra = window.get("output_padding", [0] * len(sides))
        auto_pad = "SAME_UPPER" if window["auto_pad"] == "SAME_UPPER" else "SAME_LOWER"
        shorter = [side - more for side, more in zip(sides, extra, strict=True)]
        pads = _pads(shorter, places, kernel, window | {"auto_pad": auto_pad})
        window = window | {"auto_pad": "NOTSET", "pads": pads}
    filters = np.swapaxes(w.reshape(group, w.shape[0] // group, -1), 1, 2)
    columns = filters @ x.reshape(batch, group, -1, math.prod(places))
    y = _add_windows(columns.reshape(batch, -1, *kernel, *places), sides, window)
    return y if bias is None else y + bias.reshape(-1, *[1] * len(sides))


def _add_windows(columns: np.ndarray, sides: Sizes, window: dict[str, Any]) -> np.ndarray:
    """The sum of the windows ``[N, C, *kernel, *places]``, each at its place in an image."""
    rank = len(sides)
    taps = _taps(sides, columns.shape[2 + rank :], columns.shape[2 : 2 + rank], window)
    order = [*range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank), 0, 1]
    inside = _within(taps, sides, [0] * 2 * rank)[..., None, None]
    image = np.zeros((*sides, *columns.shape[:2]), columns.dtype)
    where = tuple(np.clip(tap, 0, side - 1) for tap, side in zip(taps, sides, strict=True))
    np.add.at(image, where, np.where(inside, columns.transpose(order), 0))
    return image.transpose(rank, rank + 1, *range(rank))

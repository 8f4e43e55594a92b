"""A Resize is separable: along each axis, a MatMul by constant weights, or for ``nearest`` a Gather."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, dtype_of, input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("Resize", "a MatMul by constant weights, or a Gather, for each axis")
def resize_weights(node: ir.Node, g: Builder) -> Replacement:
    x, attrs = inputs_of(node)[0], attributes_of(node)
    old, new = shape_of(x), shape_of(node.outputs[0])
    axes = [axis % len(old) for axis in attrs.get("axes", range(len(old)))]
    is_cropped = attrs["coordinate_transformation_mode"] == "tf_crop_and_resize"
    roi = constant(input_of(node, 1)) if is_cropped else np.repeat([0.0, 1.0], len(axes))
    scales = _scales(node, attrs["keep_aspect_ratio_policy"], [old[axis] for axis in axes])
    if roi is None or scales is None or (attrs["mode"] != "nearest" and dtype_of(x).kind != "f"):
        return None
    is_inside = np.ones((1,) * len(old), bool)
    for axis, scale, span in zip(axes, scales, roi.reshape(2, -1).T.astype(np.float64), strict=True):
        size = old[axis]
        at = _coordinates(attrs["coordinate_transformation_mode"], size, new[axis], float(scale), span)
        if is_cropped:
            within = (at >= 0) & (at <= size - 1)
            is_inside = is_inside & within.reshape([-1 if each == axis else 1 for each in range(len(old))])
        if np.array_equal(at, np.arange(size)):
            continue
        if attrs["mode"] == "nearest":
            x = g.Gather(
                x, np.clip(_ROUND[attrs["nearest_mode"]](at), 0, size - 1).astype(np.int64), axis=axis
            )
        else:
            weights = _weights(at, size, min(scale, 1) if attrs["antialias"] else 1, attrs)
            x = g.move_axis(
                g.MatMul(g.move_axis(x, axis, -1), weights.T.astype(np.float32)), len(old) - 1, axis
            )
    return (
        x if is_inside.all() else g.Where(is_inside, x, g.constant(attrs["extrapolation_value"], dtype_of(x)))
    )


_ROUND: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _scales(node: ir.Node, policy: str, sides: list[int]) -> np.ndarray | None:
    if (sizes := constant(input_of(node, 3))) is None or not sizes.size:
        return constant(input_of(node, 2))
    ratios = sizes / np.array(sides)
    if policy == "stretch":
        return ratios
    return np.full_like(ratios, ratios.min() if policy == "not_larger" else ratios.max())


def _coordinates(mode: str, old: int, new: int, scale: float, roi: np.ndarray) -> np.ndarray:
    """Where each new pixel lies among the old ones."""
    at = np.arange(new, dtype=np.float64)
    if mode in ("align_corners", "tf_crop_and_resize"):
        fractions = at / (new - 1) if new > 1 else at + (0 if mode == "align_corners" else 0.5)
        at = (roi[0] + fractions * (roi[1] - roi[0])) * (old - 1)
    elif mode == "asymmetric":
        at = at / scale
    elif mode == "tf_half_pixel_for_nn":
        at = (at + 0.5) / scale
    elif mode == "half_pixel_symmetric":
        at = old / 2 * (1 - new / (scale * old)) + (at + 0.5) / scale - 0.5
    elif mode == "half_pixel" or new > 1:
        at = (at + 0.5) / scale - 0.5
    return np.round(at, 9)  # so that a tie is one


def _weights(at: np.ndarray, size: int, stretch: float, attrs: dict[str, Any]) -> np.ndarray:
    """``[new, old]``. Antialiasing widens the kernel by ``1 / stretch``."""
    reach = math.ceil((1 if attrs["mode"] == "linear" else 2) / stretch)
    taps = np.floor(at).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    d, a = np.abs(taps - at[:, None]) * stretch, attrs["cubic_coeff_a"]
    if attrs["mode"] == "linear":
        shares = np.maximum(1 - d, 0)
    else:  # Keys' kernel
        shares = np.select(
            [d <= 1, d < 2], [((a + 2) * d - a - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a]
        )
    if attrs["exclude_outside"]:
        shares *= (taps >= 0) & (taps < size)
    totals, weights = shares.sum(1, keepdims=True), np.zeros((len(at), size))
    np.add.at(
        weights,
        (np.arange(len(at))[:, None], np.clip(taps, 0, size - 1)),
        shares / np.where(totals, totals, 1),
    )
    return weights

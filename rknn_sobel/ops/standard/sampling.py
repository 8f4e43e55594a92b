"""Operators that read between pixels."""

import itertools
import math

import numpy as np

from rknn_sobel.ops.grid_sample import axis_taps


def grid_sample(
    x: np.ndarray, grid: np.ndarray, *, mode: str, padding_mode: str, align_corners: int
) -> np.ndarray:
    """For any number of axes. The grid's coordinates go from the last axis to the first."""
    sides = x.shape[2:]
    taps = [
        axis_taps(grid[..., len(sides) - 1 - axis], side, mode, padding_mode, align_corners)
        for axis, side in enumerate(sides)
    ]
    padded = np.pad(x, [(0, 0), (0, 0), *[(1, 1)] * len(sides)]) if padding_mode == "zeros" else x
    n = np.arange(x.shape[0]).reshape(-1, *[1] * len(sides))
    terms = [
        np.moveaxis(padded[(n, slice(None), *(index for index, _ in corner))], -1, 0)  # type: ignore[arg-type]
        * math.prod(weight for _, weight in corner)
        for corner in itertools.product(*taps)
    ]
    return np.swapaxes(sum(terms[1:], terms[0]), 0, 1)


def roi_align(
    x: np.ndarray,
    rois: np.ndarray,
    batch_indices: np.ndarray,
    *,
    coordinate_transformation_mode: str,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
) -> np.ndarray:
    """With ``sampling_ratio`` 0, the samples of a box that is no larger than the image."""
    is_half_pixel = coordinate_transformation_mode == "half_pixel"
    corners = rois * spatial_scale - (0.5 if is_half_pixel else 0)

    def samples(start: np.ndarray, end: np.ndarray, bins: int, size: int) -> tuple[np.ndarray, ...]:
        """``[box, bin, sample, 2]``: two neighbours and their weights; and which samples there are."""
        step = ((end - start if is_half_pixel else np.maximum(end - start, 1)) / bins)[:, None, None]
        most = sampling_ratio or math.ceil(size / bins) + 1
        count = np.full_like(step, most) if sampling_ratio else np.minimum(np.ceil(step), most)
        within = np.arange(most, dtype=np.float32)
        offsets = np.arange(bins, dtype=np.float32)[:, None] + (within + 0.5) / np.maximum(count, 1)
        position = start[:, None, None] + offsets * step
        clamped = np.minimum(np.fmax(position, 0), size - 1)
        low = np.floor(clamped)
        indices = np.stack([low, np.minimum(low + 1, size - 1)], -1).astype(np.int32)
        is_inside = (position >= -1) & (position <= size)
        weights = np.stack([1 - (clamped - low), clamped - low], -1) * is_inside[..., None]
        return indices, weights, np.broadcast_to((within < count)[..., None], weights.shape)

    down = samples(corners[:, 1], corners[:, 3], output_height, x.shape[2])
    across = samples(corners[:, 0], corners[:, 2], output_width, x.shape[3])
    rows, row_weights, row_counts = (each.reshape(len(rois), output_height, 1, -1, 1) for each in down)
    columns, weights, counts = (each.reshape(len(rois), 1, output_width, 1, -1) for each in across)
    n = np.clip(batch_indices, 0, x.shape[0] - 1).reshape(-1, 1, 1, 1, 1)
    terms = np.moveaxis(x[n, :, rows, columns], -1, 1) * (row_weights * weights)[:, None]
    exists = (row_counts & counts)[:, None]
    found = exists.sum((-2, -1)).astype(np.float32) / 4
    if mode == "max":
        return np.where(found > 0, np.where(exists, terms, -np.inf).max((-2, -1)), 0)
    return np.where(exists, terms, 0).sum((-2, -1)) / np.maximum(found, 1)

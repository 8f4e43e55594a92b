"""ONNX's GridSample on images: reads ``x`` at the (x, y) points of ``grid``, where -1 and 1 are its edges."""

import numpy as np

import rknn_sobel as rs

# A pixel's index along one axis, and its share of the result.
Tap = tuple[np.ndarray, np.ndarray | int]

# Beyond this many pixels float32 has no fractions left, and positions stop here so that they fit int32.
FAR = 2**24


@rs.op(
    "GridSample",
    inputs={"x": "float32[N,C,H,W]", "grid": "float32[N,Ho,Wo,2]"},
    outputs={"y": "float32[N,C,Ho,Wo]"},
)
def grid_sample(
    x: np.ndarray,
    grid: np.ndarray,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> np.ndarray:
    batch, _, height, width = x.shape
    columns = axis_taps(grid[..., 0], width, mode, padding_mode, align_corners)
    rows = axis_taps(grid[..., 1], height, mode, padding_mode, align_corners)
    image = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))) if padding_mode == "zeros" else x
    n = np.arange(batch)[:, None, None]

    terms = [
        np.moveaxis(image[n, :, row, column], -1, 0) * (row_weight * column_weight)
        for row, row_weight in rows
        for column, column_weight in columns
    ]
    return np.swapaxes(sum(terms[1:], terms[0]), 0, 1)


def axis_taps(
    coordinate: np.ndarray, size: int, mode: str, padding_mode: str, align_corners: int
) -> list[Tap]:
    """The pixels that a coordinate reads. With ``zeros``, they are those of an image with a border."""
    near = _taps(_position(coordinate, size, align_corners), mode)
    return [(_inside(index, size, padding_mode, align_corners), weight) for index, weight in near]


def _position(coordinate: np.ndarray, size: int, align_corners: int) -> np.ndarray:
    """In pixels. -1 and 1 are the centres of the end pixels if ``align_corners``, else their outer edges."""
    position = (coordinate + 1) / 2 * (size - 1) if align_corners else ((coordinate + 1) * size - 1) / 2
    return np.minimum(np.fmax(position, -FAR), FAR)  # NaN counts as far before the image


def _taps(position: np.ndarray, mode: str) -> list[Tap]:
    """Opset 20 dropped the "bi" from the modes' names."""
    if mode == "nearest":
        return [(np.rint(position).astype(np.int32), 1)]
    whole = np.floor(position)
    index, t = whole.astype(np.int32), position - whole
    if mode in ("linear", "bilinear"):
        return [(index, 1 - t), (index + 1, t)]
    if mode in ("cubic", "bicubic"):  # Keys' kernel, with a = -0.75
        inner = [(1.25 * d - 2.25) * d * d + 1 for d in (t, 1 - t)]
        outer = [((-0.75 * d + 3.75) * d - 6) * d + 3 for d in (1 + t, 2 - t)]
        return [(index - 1, outer[0]), (index, inner[0]), (index + 1, inner[1]), (index + 2, outer[1])]
    raise ValueError(f"mode must be linear, nearest or cubic, not {mode!r}")


def _inside(index: np.ndarray, size: int, padding_mode: str, align_corners: int) -> np.ndarray:
    """The pixel that stands in for one that may lie outside."""
    if padding_mode == "zeros":  # in the image with a border of zeros
        return np.clip(index + 1, 0, size + 1)
    if padding_mode == "border":
        return np.clip(index, 0, size - 1)
    if padding_mode == "reflection":  # 0 1 2 1 0 1 with align_corners, and 0 1 2 2 1 0 without
        period = max(2 * size - 2, 1) if align_corners else 2 * size
        phase = index % period
        return np.minimum(phase, (period if align_corners else period - 1) - phase)
    raise ValueError(f"padding_mode must be zeros, border or reflection, not {padding_mode!r}")

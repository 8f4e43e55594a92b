"""Between pictures (``[H,W,c]``) and the tensors of an op, whatever their layout and dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec import Dim, Shape, TensorSpec, format_shape, wire

Levels = tuple[float, float]  # the values of black and of white
BYTE_LEVELS: Levels = (0, 255)

_STRIP_PIXELS = 1 << 20
_DIMMEST = 16  # floats that stay below this are not meant as bytes: they would show as black

_CHANNEL_NAMES = ("C", "c", "CH", "Ch", "ch", "channels")


@dataclass(frozen=True)
class _Axes:
    """Where a tensor keeps its channels: axis -1, axis -3, or nowhere. Any other leading axes are batches."""

    rank: int
    channel_axis: int | None
    channels: int | None = None  # None: as many as the picture has

    @staticmethod
    def of(dims: Sequence[Dim]) -> _Axes:
        if len(dims) < 3:
            return _Axes(len(dims), None, 1)
        for axis in (-1, -3):
            if dims[axis].constant in (3, 4):
                return _Axes(len(dims), axis, dims[axis].constant)
        for axis in (-1, -3):
            if dims[axis].name in _CHANNEL_NAMES or dims[axis].constant in (1, 2):
                return _Axes(len(dims), axis, dims[axis].constant)
        if len(dims) == 3:
            return _Axes(3, None, 1)
        last = (dims[-1].constant is not None and dims[-3].constant is None) or dims[-3].name == "H"
        return _Axes(len(dims), -1 if last else -3, dims[-1 if last else -3].constant)


def _input_axes(tensor: TensorSpec) -> _Axes:
    if tensor.group is None:
        return _Axes.of(tensor.dims)
    if len(tensor.dims) < 2:
        return _Axes(3, -1, tensor.dims[-1].constant if tensor.dims and tensor.group_at == 0 else None)
    if len(tensor.dims) == 2:  # [*B,H,W] takes the channels as B; [N,C,*S] takes H and W as S
        return _Axes(3 if tensor.group_at == 0 else 4, -3)
    return _Axes.of(tensor.dims)


def to_tensor(pixels: np.ndarray, tensor: TensorSpec, levels: Levels = BYTE_LEVELS) -> np.ndarray:
    """A picture as this input takes it. A float input gets ``levels`` for black and white."""
    axes = _input_axes(tensor)
    if axes.rank < 2 or axes.channels not in (None, 1, 3, 4):
        raise InputError(f"is a picture, but input {tensor.name} is {tensor}. Give a .npy file.")
    channels = axes.channels or min(pixels.shape[2], 3)

    def convert(rows: np.ndarray) -> np.ndarray:
        return _in_dtype(with_channels(rows, channels), tensor.dtype, levels)

    # A float picture's levels depend on all of it.
    is_whole = pixels.dtype.kind == "f" or (pixels.dtype, pixels.shape[2]) == (tensor.dtype, channels)
    values = (
        convert(pixels)
        if is_whole
        else in_strips(len(pixels), pixels.shape[1], lambda rows: convert(pixels[rows]))
    )
    arranged = values[..., 0] if axes.channel_axis is None else np.moveaxis(values, 2, axes.channel_axis)
    return arranged.reshape((1,) * (axes.rank - arranged.ndim) + arranged.shape)


def in_strips(height: int, width: int, make: Callable[[slice], np.ndarray]) -> np.ndarray:
    """``make`` for all rows, a few at a time, so that its temporaries stay small beside a large picture."""
    step = max(1, _STRIP_PIXELS // max(width, 1))
    first = make(slice(0, min(step, height)))
    whole = np.empty((height, *first.shape[1:]), first.dtype)
    whole[:step] = first
    for top in range(step, height, step):
        whole[top : top + step] = make(slice(top, min(top + step, height)))
    return whole


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Gray, RGB or RGBA. Alpha is dropped, not blended, as OpenCV does."""
    if pixels.shape[2] == channels:
        return pixels
    colour = np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]
    if channels == 3:
        return colour
    if channels == 4:
        return np.dstack([colour, np.full_like(colour[..., :1], 65535 if pixels.dtype == np.uint16 else 255)])
    # OpenCV's RGB2GRAY weights, which sum to 2^15.
    weighted = colour @ np.array([[9798], [19235], [3735]], np.uint32)
    return (weighted / 32768 if pixels.dtype.kind == "f" else (weighted + 16384) >> 15).astype(pixels.dtype)


def unit_floats_as_16_bits(pixels: np.ndarray) -> np.ndarray:
    """A float picture on 0..1 would be black as integers. Any other picture stays as it is."""
    if pixels.dtype.kind == "f" and levels_of(pixels) == (0, 1):
        return wire.from_float32(pixels * 65535, np.dtype(np.uint16))
    return pixels


def _in_dtype(pixels: np.ndarray, dtype: np.dtype, levels: Levels) -> np.ndarray:
    pixels = pixels if dtype.kind == "f" else unit_floats_as_16_bits(pixels)
    if pixels.dtype.kind == "f":
        return wire.from_float32(pixels, dtype)
    if dtype.kind == "f":
        black, white = levels
        return (pixels * np.float64(white - black) / np.iinfo(pixels.dtype).max + black).astype(dtype)
    if np.can_cast(pixels.dtype, dtype):
        return pixels.astype(dtype, copy=False)
    high = pixels >> 8 if pixels.dtype == np.uint16 else pixels
    if dtype.kind == "b":
        return high > 127
    return (high.astype(np.int16) - 128 if dtype == np.int8 else high).astype(dtype)


def from_tensor(array: np.ndarray, tensor: TensorSpec) -> np.ndarray:
    """The tensor as ``[frames,H,W,c]``, with its values as they are."""
    known = None if tensor.group else tensor.dims
    axes = _Axes.of(known or _dims_by_size(array.shape))
    if array.ndim >= 2:
        axis = axes.channel_axis
        frames = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
        if frames.shape[-1] in (1, 3, 4):
            return frames.reshape(math.prod(frames.shape[:-3]), *frames.shape[-3:])
    raise InputError(
        f"output {tensor.name} is {format_shape(array.shape)}, which is no picture of 1, 3 or 4 channels. "
        "Write .npy."
    )


def _dims_by_size(shape: Shape) -> list[Dim]:
    return [Dim.of(size if size <= 4 else f"D{axis}") for axis, size in enumerate(shape)]


def levels_of(values: np.ndarray) -> Levels:
    """Black and white for showing these values: 0..1 or 0..255 if they lie in there, else their own range."""
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    low, high = (float(finite.min()), float(finite.max())) if finite.size else BYTE_LEVELS
    if low >= 0 and high <= 1 and values.dtype.kind in "fb":
        return (0, 1)
    if low >= 0 and high <= 255 and (values.dtype.kind != "f" or high >= _DIMMEST):
        return BYTE_LEVELS
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def to_bytes(values: np.ndarray, levels: Levels) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    black, white = levels
    flat = values.reshape(-1)

    def convert(part: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            scaled = (flat[part].astype(np.float64) - black) * (255 / (white - black))
            return wire.from_float32(scaled.astype(np.float32), np.dtype(np.uint8))

    return in_strips(flat.size, 1, convert).reshape(values.shape)

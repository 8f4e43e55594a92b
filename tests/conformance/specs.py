"""Tier 1 specs that are unlike each other and Sobel. Each leans on another part of the backends."""

import numpy as np

import rknn_sobel as rs


@rs.op("Threshold", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,H,W]"})
def threshold(x, *, level: int = 128):
    """One channel of several, and an attribute that is read at run time."""
    return np.where(x[..., 1].astype(np.int16) > level, np.uint8(255), np.uint8(0))


@rs.op("Pool", inputs={"x": "int8[N,H,W]"}, outputs={"y": "int8[N,H//2,W//2]"})
def pool(x):
    """Strides, with a row and a column left over at odd sizes."""
    rows = np.maximum(x[:, :-1:2], x[:, 1::2])
    return np.maximum(rows[:, :, :-1:2], rows[:, :, 1::2])


@rs.op(
    "Blend",
    inputs={"a": "float16[H,W]", "b": "float16[H,W]", "mask": "bool[H,W]"},
    outputs={"y": "float16[H,W]"},
)
def blend(a, b, mask, *, weight: float = 0.3):
    """Several inputs, and float16 rounded at each step, with overflow and NaN."""
    return np.where(mask, a * weight + b * (1 - weight), a - b)


@rs.op("Median", inputs={"x": "uint8[H,W]"}, outputs={"y": "uint8[H,W]"})
def median(x):
    """The median of 3x3: a padded stencil, made of a helper function."""

    def sort3(a, b, c):
        low, high = np.minimum(a, b), np.maximum(a, b)
        return np.minimum(low, c), np.clip(c, low, high), np.maximum(high, c)

    def columns(plane):
        return sort3(plane[:, :-2], plane[:, 1:-1], plane[:, 2:])

    padded = np.pad(x, 1, mode="edge")
    low, middle, high = sort3(padded[:-2], padded[1:-1], padded[2:])
    return sort3(columns(low)[2], columns(middle)[1], columns(high)[0])[1]


@rs.op("Scramble", inputs={"x": "int16[W]"}, outputs={"y": "int16[W]"})
def scramble(x):
    """Wrap-around, shifts and bit operations, in a loop."""
    for factor in (20021, -7919):
        x = (x ^ (x >> 7)) * factor + (~x << 3)
    return x


@rs.op("Quantise", inputs={"x": "int16[H,W]"}, outputs={"level": "int16[H,W]", "rest": "uint8[H,W]"})
def quantise(x, *, step: int = 37):
    """Several outputs; floor division of negative numbers."""
    return x // step, (x % step).astype(np.uint8)


@rs.op("Opponents", inputs={"x": "uint8[H,W,3]"}, outputs={"y": "int16[3,H,W]"})
def opponents(x):
    """A constant array, reductions along the channels, and a stack that changes the layout."""
    brightness = (x * np.array([2, 5, 1], np.int16)).sum(axis=-1, dtype=np.int16)
    spread = x.max(axis=-1) - x.min(axis=-1)
    return np.stack([brightness, x[..., 0].astype(np.int16) - x[..., 2], spread.astype(np.int16)])


@rs.op("Turn", inputs={"x": "float32[H,W]"}, outputs={"y": "float32[W+4,H]"})
def turn(x):
    """Moves data alone: a reversed slice, a transpose and a reflected border."""
    return np.pad(x[::-1].transpose(1, 0), ((2, 2), (0, 0)), mode="reflect")


@rs.op("Length", inputs={"x": "float32[W,2]"}, outputs={"y": "uint8[W]"})
def length(x):
    """Exact float32: a product that must not fuse with its sum, a root, a division and a rounded cast."""
    scaled = np.sqrt(x[:, 0] * x[:, 0] + x[:, 1] * x[:, 1]) / 3
    return np.rint(np.where(scaled < 255, scaled, 255)).astype(np.uint8)


@rs.op("Softmax", inputs={"x": "float32[W,4]"}, outputs={"y": "float32[W,4]"}, atol=1e-6, rtol=1e-5)
def softmax(x):
    """exp and a float sum, within a tolerance."""
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)

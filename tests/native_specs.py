"""Specs that use channels in each way that matters to NC1HWC2."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import rknn_sobel as rs

IMAGES = "float32[N,C,H,W]"


@rs.op("Affine2", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def affine(x, *, gain: float = 0.75):
    return x * gain + 0.125


@rs.op("Swish", inputs={"x": IMAGES}, outputs={"y": IMAGES}, atol=1e-6, rtol=1e-5)
def swish(x):
    gate = 1 / (1 + np.exp(-x))
    return x * gate + gate * gate


@rs.op("Cross", inputs={"x": IMAGES}, outputs={"y": IMAGES})
def cross(x):
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))
    return padded[:, :, :-2, 1:-1] - padded[:, :, 1:-1, 2:] + x


@rs.op("ChannelSoftmax", inputs={"x": IMAGES}, outputs={"y": IMAGES}, atol=1e-6, rtol=1e-4)
def channel_softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


@rs.op("Darkest", inputs={"x": IMAGES}, outputs={"y": "float32[N,1,H,W]"})
def darkest(x):
    return x.min(1, keepdims=True)


@rs.op("Reverse", inputs={"x": IMAGES}, outputs={"y": IMAGES})
def reverse(x):
    return x[:, ::-1] + np.arange(x.shape[1], dtype=np.float32)[:, None, None] / 32


@rs.op("PickChannel", inputs={"x": IMAGES}, outputs={"y": "float32[N,1,H,W]"})
def pick_channel(x):
    return np.take_along_axis(x, np.argmax(np.abs(x), 1)[:, None], 1)


@rs.op("RunningMax", inputs={"x": IMAGES}, outputs={"y": IMAGES})
def running_max(x):
    return np.maximum.accumulate(x, 1) - np.maximum.accumulate(x, 3)


@rs.op("Ranked", inputs={"x": IMAGES}, outputs={"y": "float32[N,C,H*W]"})
def ranked(x):
    return np.sort(x.reshape(*x.shape[:2], -1))


@dataclass(frozen=True)
class Case:
    op: rs.Op
    shapes: Callable = lambda shape: [shape]


CASES = [
    *map(Case, (affine, swish, cross, channel_softmax, darkest, reverse, pick_channel, running_max, ranked)),
    Case(rs.load_op("GridSample"), lambda shape: [shape, (shape[0], 9, 3, 2)]),
    Case(rs.load_op("InstanceNormalization"), lambda shape: [shape, shape[1:2], shape[1:2]]),
]

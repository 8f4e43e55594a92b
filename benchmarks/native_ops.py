"""The ops that native.py counts, as users would write them."""

import numpy as np

import rknn_sobel as rs

IMAGES = "float32[N,C,H,W]"


@rs.op("PlaneNorm", inputs={"x": IMAGES}, outputs={"y": IMAGES}, atol=1e-4, rtol=1e-4)
def plane_norm(x: np.ndarray) -> np.ndarray:
    deviation = x - x.mean((2, 3), keepdims=True)
    return deviation / np.sqrt((deviation * deviation).mean((2, 3), keepdims=True) + 1e-5)


@rs.op("Stencil", inputs={"x": IMAGES}, outputs={"y": IMAGES})
def stencil(x: np.ndarray) -> np.ndarray:
    height, width = x.shape[2:]
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), mode="edge")
    weights = ((1, 2, 1), (2, -12, 2), (1, 2, 1))
    taps = [weights[i][j] * padded[:, :, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return np.abs(sum(taps[1:], taps[0]))


@rs.op("ChannelSoftmax", inputs={"x": IMAGES}, outputs={"y": IMAGES}, atol=1e-6, rtol=1e-4)
def channel_softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)

"""A camera's NV12 frame to RGB (BT.601, video range), equal to OpenCV's COLOR_YUV2RGB_NV12.

``luma`` is the frame's Y plane. ``chroma`` is the plane after it: a (U, V) pair for each 2×2 block of pixels.
"""

import numpy as np

import rknn_sobel as rs


@rs.op(
    "Nv12ToRgb",
    inputs={"luma": "uint8[N,2*H,2*W]", "chroma": "uint8[N,H,W,2]"},
    outputs={"rgb": "uint8[N,2*H,2*W,3]"},
)
def nv12_to_rgb(luma: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    # The coefficients have 20 bits after the point: 1220542 is 1.164.
    y = np.maximum(luma.astype(np.int32) - 16, 0) * 1220542
    u, v = (chroma[..., plane].astype(np.int32) - 128 for plane in range(2))
    half = 1 << 19
    red = half + 1673527 * v
    green = half - 852492 * v - 409993 * u
    blue = half + 2116026 * u

    channels = [(y + tint.repeat(2, axis=1).repeat(2, axis=2)) >> 20 for tint in (red, green, blue)]
    return np.stack([np.clip(channel, 0, 255).astype(np.uint8) for channel in channels], axis=-1)

"""Sobel edges in integers, equal to OpenCV's cvtColor, Sobel(CV_16S), convertScaleAbs and add."""

import numpy as np

import rknn_sobel as rs


@rs.op("Sobel8", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,1,H-2,W-2]"})
def sobel8(x: np.ndarray) -> np.ndarray:
    r, g, b = (x[..., channel].astype(np.int32) for channel in range(3))
    gray = ((9798 * r + 19235 * g + 3735 * b + 16384) >> 15).astype(np.int16)

    #      -1 0 1         -1 -2 -1
    # dx = -2 0 2    dy =  0  0  0
    #      -1 0 1          1  2  1
    smooth = gray[:, :, :-2] + 2 * gray[:, :, 1:-1] + gray[:, :, 2:]
    slope = gray[:, :, 2:] - gray[:, :, :-2]
    dx = slope[:, :-2] + 2 * slope[:, 1:-1] + slope[:, 2:]
    dy = smooth[:, 2:] - smooth[:, :-2]

    return np.minimum(np.abs(dx) + np.abs(dy), 255).astype(np.uint8)[:, None]

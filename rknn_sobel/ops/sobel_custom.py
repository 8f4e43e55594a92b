"""Sobel edges in float16, equal to the golden data of Huawei's SobelCustom sample."""

import numpy as np

import rknn_sobel as rs


@rs.op("SobelCustom", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,1,H-2,W-2]"})
def sobel_custom(x: np.ndarray) -> np.ndarray:
    r, g, b = (x[..., channel].astype(np.float16) for channel in range(3))
    gray = np.float16(0.299) * r + np.float16(0.587) * g + np.float16(0.114) * b

    #      -1 0 1         -1 -2 -1
    # dx = -2 0 2    dy =  0  0  0    float32 holds these sums exactly, in any order.
    #      -1 0 1          1  2  1
    wide = gray.astype(np.float32)
    smooth = wide[:, :, :-2] + 2 * wide[:, :, 1:-1] + wide[:, :, 2:]
    slope = wide[:, :, 2:] - wide[:, :, :-2]
    dx = (slope[:, :-2] + 2 * slope[:, 1:-1] + slope[:, 2:]).astype(np.float16)
    dy = (smooth[:, 2:] - smooth[:, :-2]).astype(np.float16)

    magnitude = np.abs(dx) + np.abs(dy)
    return np.ceil(np.clip(magnitude, 0, 255)).astype(np.uint8)[:, None]

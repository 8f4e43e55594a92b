"""ONNX's Sign: -1, 0 or 1. NaN stays NaN."""

import numpy as np

import rknn_sobel as rs


@rs.op("Sign", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def sign(x: np.ndarray) -> np.ndarray:
    return np.sign(x)

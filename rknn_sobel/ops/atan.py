"""ONNX's Atan: the arctangent, in radians."""

import numpy as np

import rknn_sobel as rs


@rs.op("Atan", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"}, atol=1e-6, rtol=1e-5)
def atan(x: np.ndarray) -> np.ndarray:
    return np.arctan(x)

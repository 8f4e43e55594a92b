"""ONNX's Tan: the tangent of an angle in radians."""

import numpy as np

import rknn_sobel as rs


@rs.op("Tan", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"}, atol=1e-6, rtol=1e-5)
def tan(x: np.ndarray) -> np.ndarray:
    return np.tan(x)

"""ONNX's Ceil: the least whole number that is not below each element."""

import numpy as np

import rknn_sobel as rs


@rs.op("Ceil", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def ceil(x: np.ndarray) -> np.ndarray:
    return np.ceil(x)

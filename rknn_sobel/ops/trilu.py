"""ONNX's Trilu: each matrix's upper or lower triangle, from the ``k``-th diagonal above the main one."""

import numpy as np

import rknn_sobel as rs


@rs.op("Trilu", inputs={"x": "float32[*B,H,W]"}, outputs={"y": "float32[*B,H,W]"})
def trilu(x: np.ndarray, *, k: int = 0, upper: int = 1) -> np.ndarray:
    return np.triu(x, k) if upper else np.tril(x, k)

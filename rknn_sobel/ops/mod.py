"""ONNX's Mod, with broadcasting. The result has the sign of ``b``, or with ``fmod=1`` that of ``a``."""

import numpy as np

import rknn_sobel as rs


@rs.op("Mod", inputs={"a": "float32[...]", "b": "float32[...]"}, outputs={"y": "float32[...]"})
def mod(a: np.ndarray, b: np.ndarray, *, fmod: int = 0) -> np.ndarray:
    return np.fmod(a, b) if fmod else np.mod(a, b)

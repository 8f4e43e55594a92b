"""ONNX's CumSum: running sums along an axis, added in order."""

import numpy as np

import rknn_sobel as rs


@rs.op("CumSum", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def cum_sum(x: np.ndarray, *, axis: int = 0, exclusive: int = 0, reverse: int = 0) -> np.ndarray:
    total = np.cumsum(np.flip(x, axis) if reverse else x, axis)
    if exclusive:  # each sum moves one place on, and a zero comes first
        along = [at == axis % x.ndim for at in range(x.ndim)]
        total = np.pad(total, [(1, 0) if chosen else (0, 0) for chosen in along])
        total = total[tuple(slice(-1) if chosen else slice(None) for chosen in along)]
    return np.flip(total, axis) if reverse else total

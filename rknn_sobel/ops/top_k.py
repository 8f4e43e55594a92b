"""ONNX's TopK: the ``k`` largest or smallest elements along an axis, and where they are.

They always come sorted, which ``sorted=0`` allows too. Of equal elements the first comes first, and NaN
counts as the largest.
"""

import numpy as np

import rknn_sobel as rs


@rs.op("TopK", inputs={"x": "float32[...]"}, outputs={"values": "float32[...]", "indices": "int64[...]"})
def top_k(
    x: np.ndarray, *, k: int = 1, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((-x, ~np.isnan(x)) if largest else (x,), axis)
    if not 1 <= k <= x.shape[axis]:
        raise ValueError(f"k must be from 1 to {x.shape[axis]}, the size of axis {axis}, not {k}")
    indices = np.take(order, range(k), axis).astype(np.int64)
    return np.take_along_axis(x, indices, axis), indices

"""ONNX's GatherND: each row of ``indices`` picks an element or a slice of ``data``.

The first ``batch_dims`` axes of the two go together. A negative index counts from the end, and one that is
out of range is clamped.
"""

import numpy as np

import rknn_sobel as rs


@rs.op(
    "GatherND",
    inputs={"data": "float32[...]", "indices": "int64[...]"},
    outputs={"y": "float32[...]"},
    example=[(5, 6), (5, 1)],
)
def gather_nd(data: np.ndarray, indices: np.ndarray, *, batch_dims: int = 0) -> np.ndarray:
    *rows, depth = indices.shape
    if not 0 <= batch_dims <= len(rows) or data.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ValueError(f"data and indices must share their first batch_dims={batch_dims} axes")
    if batch_dims + depth > data.ndim:
        raise ValueError(f"indices has rows of {depth}, but data has {data.ndim - batch_dims} axes to index")

    batch = np.indices(rows, sparse=True)[:batch_dims]
    sizes = data.shape[batch_dims : batch_dims + depth]
    places = [np.clip(indices[..., at], -size, size - 1) for at, size in enumerate(sizes)]
    return data[(*batch, *places)]

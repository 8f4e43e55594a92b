"""ONNX's Einsum, for one to four operands. ONNX has no default ``equation``; ours is the matrix product."""

import numpy as np

import rknn_sobel as rs


@rs.op(
    "Einsum",
    inputs=dict.fromkeys("abcd", "float32[...]"),
    outputs={"y": "float32[...]"},
    atol=1e-4,  # a backend adds the products in an order of its own
    rtol=1e-4,
    example=[(2, 8, 12), (2, 12, 16)],
)
def einsum(
    a: np.ndarray,
    b: np.ndarray | None = None,
    c: np.ndarray | None = None,
    d: np.ndarray | None = None,
    *,
    equation: str = "...ij,...jk->...ik",
) -> np.ndarray:
    return np.einsum(equation, *(operand for operand in (a, b, c, d) if operand is not None))

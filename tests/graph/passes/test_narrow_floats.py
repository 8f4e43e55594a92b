import numpy as np
import pytest

from rknn_sobel.graph import trace
from rknn_sobel.graph.ir import FLOAT64
from rknn_sobel.oracle.interpreter import evaluate
from tests import tier1

GREY = "np.dot(x, [0.299, 0.587, 0.114])"
NORMAL = "((x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)"


@pytest.mark.parametrize(
    ("result", "dtype", "atol", "is_narrowed"),
    [
        (f"{GREY}.round().astype(np.uint8)", "uint8", 1, True),
        (f"{GREY}.round().astype(np.uint8)", "uint8", 0, False),
        (f"{GREY}.round().astype(np.int16) * np.int16(2)", "int16", 1, False),
        (f"{GREY}.round().astype(np.int16) * np.int16(2)", "int16", 2, True),
        (f"({GREY} * 2).astype(np.int32).astype(np.uint8)", "uint8", 1, False),  # it wraps
        (f"np.where({GREY} > 99, x[..., 0], 0)", "uint8", 1, False),
        (f"x[0, 0][{GREY}.astype(np.int32) // 99]", "uint8", 1, False),
        (NORMAL, "float32", 1e-5, True),
        (NORMAL, "float32", 1e-7, False),
        ("((x + 1e8) - 1e8).astype(np.float32)", "float32", 0.5, False),
        ("(1 / (x - 99.5)).astype(np.float32)", "float32", 1e-3, False),
        ("x / 255", "float64", 1e-3, False),
    ],
)
def test_float64_goes_only_within_the_tolerance(result, dtype, atol, is_narrowed):
    op = tier1.make_op({"x": "uint8[H,W,3]"}, {result: f"{dtype}[...]"}, atol=atol)
    graph = trace(op)
    assert all(expr.dtype != FLOAT64 for expr in graph.exprs) == is_narrowed
    x = np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8)
    assert not op.mismatches(op(x), evaluate(graph, [x], {}).outputs[0]).any()

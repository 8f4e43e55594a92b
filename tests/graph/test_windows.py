import numpy as np
import pytest

from rknn_sobel.graph import Map
from tests.graph.snippets import check, extremes, graph_of, noise, quick


@pytest.mark.parametrize("dtype", quick(["bool", "uint8", "int16", "int64", "float32"], "uint8"))
@pytest.mark.parametrize(
    "windows",
    [
        "sliding_window_view(a, (3, 5))",
        "sliding_window_view(a, (19, 8))",
        "sliding_window_view(a, (23, 3))[::-2, 1::2]",
        "sliding_window_view(a, (21, 9))[..., ::-2, ::4]",
        "sliding_window_view(sliding_window_view(np.pad(a, 5, 'reflect'), 11, 0), 11, 1)",
        "sliding_window_view(a, (9, 2), (1, 1))",
        "sliding_window_view(a, 12, 0).swapaxes(1, 2)[:, None]",
    ],
)
def test_reductions_of_windows_equal_numpy(windows, dtype):
    arrays = {"a": extremes((30, 26), dtype)}
    texts = ["{}.min((2, 3))", "{}.max(2, keepdims=True)", "({} > 3).all((1, 2, 3))"]
    if dtype != "float32":
        texts += ["{}.sum((2, 3), np.int64)", "{}.sum((2, 3), np.int8)"]
    for text in texts + ["{}.mean((2, 3))"] * (dtype in ("bool", "uint8", "int16")):
        check(text.format(windows), arrays)


@pytest.mark.parametrize(
    ("size", "reduction", "most"),
    [
        (5, "w.min((2, 3))", 8),
        (31, "w.max((-1, -2))", 12),
        (31, "w.reshape(*w.shape[:2], -1).max(-1)", 12),
        (31, "w.mean((2, 3))", 18),
        (31, "(w.astype(np.float32) / 7).sum((2, 3))", 18),
        (9, "(w.astype(np.int32) ** 2).sum((2, 3))", 10),
    ],
)
def test_neighbouring_windows_share_their_work(size, reduction, most):
    text = f"w = sliding_window_view(a, ({size}, {size})); y = {reduction}"
    graph = graph_of(text, arrays := {"a": noise((40, 45), "uint8", 0, 256)})
    steps = [expr for expr in graph.exprs if expr.op in ("min", "max", "add")]
    assert len(steps) <= most
    assert all(isinstance(stage, Map) for stage in graph.stages)
    assert max(expr.dtype.itemsize for expr in steps) <= 4
    check(text, arrays, rtol=1e-6 * ("/" in reduction))


@pytest.mark.parametrize("text", ["a.sum(1, int) * 3", "a.mean(1)", "a.cumsum(1, int)"])
def test_a_sum_of_a_fixed_count_of_bytes_is_an_int32(text):
    arrays = {"a": noise((3, 500), "uint8", 0, 256)}
    assert [stage.dtype for stage in graph_of(text, arrays, fixed=True).stages] == [np.int32]
    check(text, arrays, fixed=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32"])
def test_long_products_and_running_extremes(dtype):
    texts = ["a.prod(1)", "a.cumprod(0)", "np.cumprod(a)", "np.multiply.accumulate(a)", "a.cumsum(1, bool)"]
    texts += [f"np.{name}.accumulate(a, 1)" for name in ("minimum", "maximum", "logical_or", "logical_and")]
    for text in texts:
        check(text, {"a": noise((5, 70), dtype, 0.5, 2.2)}, rtol=1e-5 * (dtype == "float32"))

import itertools

import numpy as np
import pytest

from rknn_sobel.graph import Sort
from rknn_sobel.graph.tracer import networks
from tests.graph.snippets import check, extremes, graph_of, noise, quick

DTYPES = ["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]


def sorts(graph):
    return [stage for stage in graph.stages if isinstance(stage, Sort)]


@pytest.mark.parametrize("count", range(1, 14))
def test_a_network_sorts_all_zeros_and_ones_and_so_anything(count):
    rows = np.array(list(itertools.product((0, 1), repeat=count)))
    wires = networks.run(list(rows.T), lambda a, b: (np.minimum(a, b), np.maximum(a, b)))
    assert (np.stack(wires, 1) == np.sort(rows)).all()


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("dtype", quick(DTYPES, "int64", "float32"))
def test_sorts_equal_numpy(dtype, fixed):
    arrays = {"a": extremes((6, 41), dtype), "b": extremes((6, 41), "float32", 1)}
    for text in (
        *("np.sort(a)", "np.sort(a, 0)", "np.sort(a, None)", "y = a.copy(); y.sort(axis=0)"),
        *("a.argsort(stable=True)", "np.argsort(a, 0, kind='stable')"),
        *("np.lexsort((b, a))", "np.lexsort((b, a > 1, a), 0)", "np.partition(a, 3)[:, 3]"),
        "np.take_along_axis(a, a.argpartition(-2, axis=0), 0)[-2]",
    ):
        check(text, arrays, fixed=fixed)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("dtype", quick(DTYPES[1:], "uint8", "float32"))
def test_order_statistics_equal_numpy(dtype, fixed):
    a = extremes((5, 4, 7), dtype)
    for text in (
        *("np.median(a)", "np.median(a, 0)", "np.median(a, 1, keepdims=True)", "np.median(a, (0, 1))"),
        *("np.percentile(a, 37, 0)", "np.percentile(a, [0, 62.5, 100], 1)", "np.quantile(a, 1, 2)"),
        "np.quantile(a, [[0.1], [0.9]], 2, keepdims=True, method='midpoint')",
        "np.stack([np.percentile(a, 30, 2, method=m) for m in ('lower', 'higher', 'nearest')])",
    ):
        check(text, {"a": a}, fixed=fixed)
    check("np.percentile(a, (2, 98))", {"a": noise((20, 9), dtype)}, fixed=fixed)


@pytest.mark.parametrize(
    "text",
    [
        "np.argsort(-a)[:, :5]",
        "np.argsort(a)[:, ::-1][:, :5]",
        "np.argsort(a)[:, :-6:-1]",
        "np.sort(a)[..., -5:]",
        "(-np.sort(-a))[:, :5]",
        "np.take_along_axis(a, np.argpartition(a, -5)[:, -5:], 1).min(1)",
        "np.take(np.argsort(a), range(5), 1)",
        "np.take(np.sort(a), np.arange(-5, 0), 1)",
        "a >= np.sort(a)[:, -5, None]",
        "np.argsort(a)[:, :5, None] == np.arange(a.shape[1])",
        "np.median(a, 1)",
    ],
)
def test_only_the_ranks_that_are_used_are_sorted(text):
    arrays = {"a": noise((3, 200), "float32")}
    first = sorts(graph_of(text, arrays))[0]
    assert (first.stop - first.start).evaluate({"S200": 200}) <= 5
    check(text, arrays)


@pytest.mark.parametrize(("size", "most"), [(3, 30), (5, 202)])
def test_a_median_filter_is_minima_and_maxima_of_bytes(size, most):
    text = f"np.median(sliding_window_view(a, ({size}, {size})), (2, 3)).astype(np.uint8)"
    graph = graph_of(text, arrays := {"a": noise((9, 11), "uint8")})
    steps = [expr for expr in graph.exprs if expr.op != "load"]
    assert not graph.stages
    assert {(expr.op, expr.dtype.name) for expr in steps} == {("min", "uint8"), ("max", "uint8")}
    assert len(steps) <= most
    check(text, arrays)


def test_a_short_fixed_axis_needs_no_stage():
    assert not graph_of("np.argsort(a)", {"a": noise((40, 12), "float32")}, fixed=True).stages


@pytest.mark.parametrize("cut", [":100", "-100:", ":-101:-1"])
def test_many_candidates_may_come_from_a_shorter_axis(cut):
    graph = graph_of(f"np.sort(a)[{cut}]", {"a": noise(300, "int32")})
    assert [graph.bind([(n,)], {}).output_shapes for n in (7, 300)] == [[(7,)], [(100,)]]
    for length in (7, 100, 300):
        check(f"np.sort(a)[{cut}]", {"a": noise(length, "int32")})

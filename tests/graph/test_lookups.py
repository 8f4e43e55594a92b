import numpy as np
import pytest

from tests.graph.snippets import check, extremes, graph_of, noise, quick


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("length", quick([1, 15, 16, 45, 256], 1, 16, 45))
@pytest.mark.parametrize("dtype", quick(["uint8", "int64", "float32"], "float32"))
def test_searches_equal_numpy(dtype, length, fixed):
    arrays = {"t": np.sort(extremes(length, dtype, 1)), "a": extremes((6, 50), dtype)}
    check("np.stack([np.searchsorted(t, a), t.searchsorted(a, side='right')])", arrays, fixed=fixed)


@pytest.mark.parametrize("right", [False, True])
def test_a_float64_table_sorts_float32_values_without_float64(right):
    arrays = {"a": np.arange(-5, 305, dtype=np.float32) / 10}
    for table in ("np.arange(300) / 10", "[2.2, 0.3, 0.1]"):
        check(text := f"np.digitize(a, {table}, {right})", arrays)
        assert all(expr.dtype != np.float64 for expr in graph_of(text, arrays).exprs)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("dtype", quick(["uint8", "int32", "float32"], "uint8", "float32"))
def test_interp_equals_numpy(dtype, fixed):
    a = np.concatenate([extremes(99, dtype), noise(99, dtype)])
    arrays = {"a": a, "t": np.sort(noise(21, "int16")), "f": extremes(21, "float32")}
    for text in ("[0, 3.3, 100], [5, -1, 0.7]", "t, f", "t, t * t, -1, 2.5", "t[:1], t[:1]"):
        check(f"np.interp(a, {text})", arrays, fixed=fixed)


@pytest.mark.parametrize("order", "CF")
def test_flat_indices_and_coordinates(order):
    arrays = {"a": noise((4, 5, 6), "float32"), "i": noise(9, "int32", 0, 120)}
    check(f"np.stack(np.unravel_index(i, a.shape, {order!r}))", arrays)
    check(f"a[np.unravel_index(a.argmax(), a.shape, {order!r})]", arrays)
    check(f"np.ravel_multi_index((i, i - 9, 3), a.shape, 'wrap', {order!r})", arrays)
    check(f"np.ravel_multi_index((i % 4, i % 5), (4, 5), order={order!r})", arrays)


def test_bins_from_data_may_rise_or_fall():
    arrays = {"t": np.sort(noise(20, "int32")), "a": noise(99, "float32")}
    check("np.digitize(a, t) * 100 + np.digitize(a, t[::-1], right=True)", arrays)


def test_a_search_may_stand_in_a_loop():
    text = "y = a[0].astype(int)\nfor row in a:\n    y = np.searchsorted(t, y + row) + t.searchsorted(row[0])"
    check(text, {"t": np.sort(noise(40, "int32")), "a": noise((5, 7), "int32")})

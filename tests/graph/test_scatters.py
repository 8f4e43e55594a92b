import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph import Scatter
from tests.conformance.random_specs.traced import compile_graph
from tests.graph.snippets import check, extremes, graph_of, make, noise, quick, run

ARRAYS = {
    "a": noise((7, 9, 8), "int32"),
    "i": noise(20, "int32", -7, 7, 1),
    "j": noise(20, "int64", -8, 8, 2),
    "v": noise(20, "int16", seed=3),
}


@pytest.mark.parametrize("fixed", quick([False, True], False))
@pytest.mark.parametrize(
    "statement",
    [
        "y[i] = 5",
        "y[i, j] = v[:, None]",
        "y[:, i, j] = v",
        "y[i, ::-2, j] = v[:, None]",
        "y[i[:, None], 2, j] = v",
        "y[..., None, j] = v[None, None, None, None]",
        "y[i[0]] = a[1]",
        "y[i[0], j[1], 3] += 7",
        "y[1:, i] += 3",
        "y[2][i, j] = v",
        "y[[0, 3, 3, 6, -1]] = a[:5]",
        "y[np.arange(7), i[:7]] = 0",
        "y[:, a[0] > 50] = 1",
        "y[a[..., 0] > 50, 2] = 1",
        "y[..., a[0, :, 0] > 50, 1:] = 1",
        "np.add.at(y, (i, j), v[:, None])",
        "np.add.at(y, (slice(None), i), 2)",
        "np.subtract.at(y, i, a[0])",
        "np.multiply.at(y, (i, 0, j), v)",
        "np.maximum.at(y, (i, j, j), np.arange(20) + 40)",
        "np.minimum.at(y[3], (i, j), v)",
        "y = np.zeros(9, np.float32); np.add.at(y, i, v)",
        "y = np.zeros((8, 8), bool); np.logical_or.at(y, (i, j), v > 50)",
        "y = np.ones(8, bool); np.logical_and.at(y, i, v)",
        "y = np.zeros(8, bool); y[i] = v > 50",
        "np.put(y, i * 60, v[:3])",
        "y.put(j * 100, v, mode='wrap')",
        "np.put(y, j * 100, 1, 'clip')",
        "np.put_along_axis(y, a % 9, a + 1, 1)",
        "np.put_along_axis(y, np.argsort(a, 0, stable=True)[:2], -1, 0)",
        "np.put_along_axis(y, i, v, None)",
        "np.fill_diagonal(y[0], v[:3])",
        "np.fill_diagonal(y[:, 0], 0)",
        "np.putmask(y, a > 50, -a)",
    ],
)
def test_writes_equal_numpy(statement, fixed):
    check(f"y = a.copy()\n{statement}", ARRAYS, fixed=fixed)


def test_a_write_out_of_range_is_dropped():
    op, _ = make("y = a.copy(); y[i, :] = 1", {"a": np.zeros((3, 2), np.int8), "i": np.zeros(5, np.int64)})
    places = np.array([3, -4, 2**32, -(2**63), -2])
    assert compile_graph(op)(np.zeros((3, 2), np.int8), places).tolist() == [[0, 0], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("statement", "is_unique"),
    [
        ("y[i[0]] = 1", True),
        ("y[np.arange(len(a)), a[:, 0, 0] % 3] = 1", True),
        ("np.put_along_axis(y, np.argsort(a), 1, -1)", True),
        ("y[np.argsort(a[:, 0, 0])] = 1", True),
        ("y[np.argsort(a[:, 0], 0)] = 1", False),
        ("y[i] = 1", False),
    ],
)
def test_places_that_cannot_repeat_are_marked(statement, is_unique):
    stages = graph_of(f"y = a.copy(); {statement}", ARRAYS).stages
    assert [stage.is_unique for stage in stages if isinstance(stage, Scatter)] == [is_unique]


@pytest.mark.parametrize("statement", ["np.add.at(y, i, v / 2)", "np.maximum.at(y, i, j)"])
def test_values_that_each_update_would_cast_are_refused(statement):
    with pytest.raises(rs.UnsupportedError, match="astype"):
        run(f"y = a[0, 0].copy(); {statement}", ARRAYS)


@pytest.mark.parametrize(
    "dtype",
    quick(["bool", "uint8", "int8", "int16", "int64", "float16", "float32", "float64"], "uint8", "float32"),
)
def test_histograms_equal_numpy(dtype):
    a = noise((30, 40), dtype, -3 * (dtype != "uint8"), 120)
    a = a if a.dtype.kind != "f" else np.where(a > 60, a, np.round(a, 1))  # many lie on an edge
    for arguments in (
        *("", "7", "256, (0, 256)", "100, (0, 10)", "13, range=(0.1, 99.9)", "3, (5, 5)"),
        *("[0, 0.1, 0.7, 50, 50, 119]", "np.linspace(0, 3, 31)", "np.sort(a[0, :5]) * 1"),
        *("9, density=True", "9, (a.min(), 50)", "5, weights=w"),
    ):
        if dtype == "bool" and "a" in arguments.replace("range", "").replace("space", ""):
            continue
        for part in (0, 1):
            text = f"np.histogram(a{' * np.uint8(1)' * (dtype == 'bool')}, {arguments})[{part}]"
            check(text, {"a": a, "w": noise(a.shape, "int16")})


def test_a_histogram_leaves_out_nan_and_takes_a_flat_picture():
    check("np.histogram(a, 10, (-1, 300))[0]", {"a": extremes(200, "float32")})
    check("np.histogram(a, [-1, 0, 300, np.inf])[0]", {"a": extremes(200, "float32")})
    check("np.histogram(a, 4)[0]", {"a": np.full(9, 3, np.uint8)})


@pytest.mark.parametrize("weights", ["None", "v"])
def test_bincount_of_a_bounded_dtype(weights):
    check(f"np.bincount(i.astype(np.uint8), {weights}, 256)", ARRAYS)
    check(f"np.bincount(j % 5, {weights}, 5).cumsum()[::-1]", ARRAYS)


LABELS = {"k": noise(50, "int32", 0, 6), "w": noise(50, "int16")}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("np.bincount(k, minlength=9)", "9"),
        ("c = np.bincount(k, minlength=9); y = c / c.sum()", "9"),
        ("np.bincount(k, w, 9) / np.maximum(np.bincount(k, minlength=9), 1)", "9"),
        ("np.bincount(k, minlength=9).reshape(3, 3).diagonal()", "..."),
        ("(np.bincount(k, minlength=9) * np.arange(9)).argmax()", "..."),
        ("np.bincount(k, minlength=len(w))", "S50"),
        ("np.bincount(k, minlength=4)[:4].argmax()", "..."),
        ("(np.bincount(k, minlength=4).cumsum() + 1)[1:4]", "..."),
    ],
)
def test_bincount_compiles_where_larger_labels_could_change_nothing(text, result):
    check(text, LABELS, result=result)


@pytest.mark.parametrize(
    "use",
    ["{}", "{}.argmax()", "{}[-1]", "{}[k]", "{}[::-1][:4]", "np.sort({})[:4]", "k * len({})", "{}[:5]"],
)
def test_bincount_is_refused_where_they_could(use):
    with pytest.raises(rs.UnsupportedError, match=r"spec.py:6: np.bincount.*\[:minlength\]"):
        run(use.format("np.bincount(k, minlength=4)"), LABELS)


START = np.arange(12, dtype=np.int32)


@pytest.mark.parametrize(
    "copy", [lambda: START.copy(), lambda: START.astype(np.int32), lambda: START.flatten()]
)
def test_a_copy_of_a_global_array_can_be_written_to(copy):
    @rs.op("Mine", {"i": "int32[N]"}, {"y": "int32[12]"})
    def count(i):
        y = copy()
        y[i[0]] = -1
        np.add.at(y, i, 2)
        return y

    np.testing.assert_array_equal(compile_graph(count)(ARRAYS["i"]), count(ARRAYS["i"]))
    np.testing.assert_array_equal(START, np.arange(12))

"""What ``check`` leaves out, what it still fails, and what it warns of."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.oracle import judge
from rknn_sobel.verify.check import Checker
from tests.conformance.random_specs.traced import compile_graph
from tests.conformance.test_check import float_op

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def normalise(x, *, count=0):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).sum(-1, keepdims=True) / (x.shape[-1] + count) + 1e-12)


def norm_op(**options):
    return rs.op("Norm", {"x": "float32[T,D]"}, {"y": "float32[T,D]"}, 1e-5, 1e-5, **options)(normalise)


def in_float64(x, **attrs):
    return normalise(x.astype(np.float64), **attrs).astype(np.float32)


def test_ill_conditioned_values_are_left_out_and_counted(fake):
    fake(in_float64)
    (note,) = rs.check(norm_op(), ["cpu"]).notes
    assert "ill-conditioned" in note and "ranges=" in note


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: in_float64(x, count=1) if x.shape[1] > 1000 else in_float64(x),
        lambda x: in_float64(x) * np.float32(1.0002),
        lambda x: in_float64(x).astype(np.float16).astype(np.float32),
        lambda x: np.nan_to_num(in_float64(x)),
    ],
)
def test_a_kernel_that_is_a_little_wrong_still_fails(fake, wrong):
    fake(wrong)
    with pytest.raises(AssertionError, match="FAILED"):
        rs.check(norm_op(), ["cpu"])


def test_every_case_keeps_to_the_ranges(fake):
    fake(lambda x: np.where((x >= 0.1) & (x <= 0.7), -x, 0))
    assert rs.check(float_op(lambda x: -x, ranges={"x": (0.1, 0.7)}), ["cpu"]).exit_code == 0
    with pytest.raises(AssertionError):
        rs.check(float_op(lambda x: -x, ranges={"x": (0.1, 0.71)}), ["cpu"])


def test_an_open_order_is_compared_with_the_stable_one(fake):
    op = rs.op("Mine", {"x": "int32[W]"}, {"y": "int64[W]"})(lambda x: np.argpartition(x, 0))
    fake(lambda x: np.argsort(x, kind="stable"))
    assert "leaves open" in rs.check(op, ["cpu"]).notes[0]
    fake(lambda x: np.argsort(x // 2, kind="stable"))
    with pytest.raises(AssertionError):
        rs.check(op, ["cpu"])


def test_indices_are_made_valid_and_negative_ones_are_tried(fake):
    op = rs.op("Mine", {"x": "float32[K]", "at": "int32[W]"}, {"y": "float32[W]"})(lambda x, at: x[at])
    fake(lambda x, at: x[at])
    report = rs.check(op, ["cpu"])
    assert report.cases == 5 * report.shapes and "index out of range" in report.notes[0]
    assert not report.warnings
    fake(lambda x, at: x[np.maximum(at, 0)])
    with pytest.raises(AssertionError):
        rs.check(op, ["cpu"])


def test_a_signal_gets_shapes_from_the_length_of_its_window_on(fake):
    seen = set()

    def peaks(x):
        return sliding_window_view(x, 1500)[::160].max(1)

    fake(lambda x: seen.add(len(x)) or peaks(x))
    rs.check(rs.op("Mine", {"x": "float32[T]"}, {"y": "float32[(T-1500)//160+1]"})(peaks), ["cpu"])
    assert min(seen) == 1500 and max(seen) > 2500


def test_nested_loops_get_smaller_shapes(fake):
    seen = []

    def running(x):
        y = x.copy()
        for i in range(x.shape[0]):
            for j in range(1, x.shape[1]):
                y[i, j] = y[i, j - 1] // 2 + x[i, j]
        return y

    fake(lambda x: seen.append(x.size) or running(x))
    rs.check(rs.op("Mine", {"x": "uint8[H,W]"}, {"y": "uint8[H,W]"})(running), ["cpu"])
    assert 1000 < max(seen) < 20_000


def test_the_hint_names_numpys_function(fake):
    fake(lambda x: np.nextafter(np.arctan(x), np.float32(9)))
    with pytest.raises(AssertionError, match=r"np\.arctan at"):
        rs.check(float_op(lambda x: np.arctan(x)), ["cpu"])


def test_an_fft_needs_a_tolerance_and_may_spread_infinities_its_own_way(fake):
    def spectrum(**options):
        op = rs.op("Mine", {"x": "float32[T,12]"}, {"y": "float32[T,7]"}, **options)
        return op(lambda x: np.fft.rfft(x).imag)

    fake(compile_graph(spectrum()))
    assert rs.check(spectrum(atol=1e-5), ["cpu"]).exit_code == 0
    with pytest.raises(AssertionError, match=r"Hint: np\.fft\.rfft at"):
        rs.check(spectrum(), ["cpu"])


def test_wide_integers_in_a_plugin_get_a_warning(fake):
    def warnings(function, x, y, backend="cpu", **options):
        fake(function)
        return rs.check(rs.op("Mine", {"x": x}, {"y": y}, **options)(function), [backend]).warnings

    def total(x):
        return x.cumsum(0, np.int32).cumsum(1, np.int32)

    (warning,) = warnings(total, "uint8[H,W]", "int32[H,W]")
    assert "output y" in warning and "2**24" in warning
    assert len(warnings(lambda x: ~x, "int32[W]", "int32[W]")) == 2
    assert not warnings(lambda x: ~x, "int32[W]", "int32[W]", ranges={"x": (0, 1000)})
    assert not warnings(lambda x: ~x, "int32[W]", "int32[W]", "ascend")
    assert not warnings(lambda x: x.argmax(1), "uint8[H,W]", "int64[H]")


def test_double_in_an_opencl_kernel_gets_a_warning(fake, capsys):
    Path("ops.py").write_text(
        "import numpy as np, rknn_sobel as rs\n"
        "@rs.op('Mine', {'x': 'float32[W]'}, {'y': 'float32[W]'})\n"
        "def mine(x):\n"
        "    return (x * np.float64(0.1) + 1).astype(np.float32)\n"
    )
    fake(rs.load_op("ops.py"))
    assert main(["check", "--op", "ops.py", "--json"]) == 0
    (warning,) = json.loads(capsys.readouterr().out)["warnings"]
    assert warning.startswith("ops.py:4") and "Mali" in warning
    assert f"Warning: {warning}" in str(rs.check("ops.py", ["opencl"]))
    assert not rs.check("ops.py", ["cpu"]).warnings


@pytest.mark.parametrize("product", [lambda r, h: np.dot(r, h), lambda r, h: r.dot(h)])
def test_a_nan_that_blas_skips_is_no_failure(product):
    def times_zero(r):
        return product(r[:, :1], np.zeros(1, np.float32))

    op = rs.op("Mine", {"r": "float32[H,W]"}, {"y": "float32[H]"}, atol=1e-6)(times_zero)
    assert rs.check(op, ["cpu"]).exit_code == 0


def test_the_search_for_shapes_does_not_trace_each_one_that_the_spec_rejects(monkeypatch):
    monkeypatch.setattr(judge, "trace_for", counted := mock.Mock(wraps=judge.trace_for))
    op = rs.op("Mine", {"x": "int32[B,V]"}, {"y": "int32[B]"})(lambda x: np.partition(x, -40)[:, -40])
    assert len(Checker(op, None, ["cpu"]).cases) > 50
    assert counted.call_count < 20

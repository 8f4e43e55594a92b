import gc

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.plugin import build_plugin
from tests.rknn.runtime.fake_lite import RKNNLite
from tests.rknn.specs import double, one_node, pixels, rank

X = pixels(1, 6, 7, 3)


@pytest.fixture
def lite_with(tmp_path):
    def start(model):
        (tmp_path / "model").write_bytes(model)
        lite = RKNNLite()
        lite.load_rknn(tmp_path / "model")
        lite.init_runtime()
        return lite

    return start


@pytest.mark.parametrize("backend", ["numpy", "cpu", "opencl"])
def test_a_spec_runs_though_the_caller_drops_the_registration(lite_with, backend):
    sobel = rs.load_op("SobelCustom")
    lite = lite_with(rs.one_node_model(sobel, [X.shape]))
    rs.register(lite, sobel, backend=backend)
    gc.collect()
    np.testing.assert_array_equal(lite.inference([X])[0], sobel(X))


def test_a_plugin_finds_its_attributes(lite_with):
    lite = lite_with(rs.one_node_model(rank, [X.shape], {"pick": "high", "shift": 9}))
    registration = rs.register(lite, build_plugin(rank, "numpy"))
    np.testing.assert_array_equal(lite.inference([X])[0], rank(X, pick="high", shift=9))
    registration.raise_if_failed()


@pytest.mark.parametrize(("as_plugin", "cause"), [(False, "asked to"), (True, "compute returned -1")])
def test_a_hidden_failure_is_raised_once(lite_with, as_plugin, cause):
    lite = lite_with(rs.one_node_model(rank, [X.shape], {"pick": "raise"}))
    registration = rs.register(lite, build_plugin(rank, "numpy") if as_plugin else rank, backend="numpy")
    lite.inference([X])
    with pytest.raises(rs.RunError, match=cause):
        registration.raise_if_failed()
    registration.raise_if_failed()


def test_callbacks_are_still_there_when_a_collected_lite_destroys_its_context(lite_with):
    destroyed = []
    lite = lite_with(one_node())
    lite.cycle = lite
    rs.register(lite, rs.CustomOp("cstTest", double, destroy=lambda node: destroyed.append(node.name)))
    del lite
    gc.collect()
    assert destroyed == ["cstTest:node0"]


def test_a_new_context_starts_with_no_ops(lite_with):
    lite = lite_with(one_node())
    rs.register(lite, rank, backend="numpy")
    lite.init_runtime()
    assert rs.register(lite, rs.CustomOp("cstTest", double)).backends == {"cstTest": "custom"}


def test_a_lite_with_no_context_is_refused(lite_with):
    with pytest.raises(rs.InputError, match="init_runtime before"):
        rs.register(RKNNLite(), rank)
    lite = lite_with(one_node())
    lite.rknn_runtime.release()
    with pytest.raises(rs.InputError, match="no live context"):
        rs.register(lite, rank)

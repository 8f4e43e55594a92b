"""deploy with Rockchip's runtime at hand, under emulation."""

import os

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.deploy.running import InRuntime
from rknn_sobel.rknn.board import machine
from rknn_sobel.rknn.runtime import locate
from tests.deploy.models import expected, named, noise
from tests.model.models import floats, model


@pytest.fixture
def runtime():
    return locate.named_runtime() or pytest.skip("needs Rockchip's librknnrt.so: set RKNN_SOBEL_RUNTIME")


def test_a_bundle_with_no_npu_layer_gives_true_values_at_each_size(deploy, runtime):
    proto = model("(float[H,W] x) => (float[H,W] y) { y = Atan(x) }")
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "输入"
    bundle = deploy(proto, input_shape=["3x5", "6x7"])
    assert (bundle.manifest.npu_layers, bundle.unchecked) == (0, [])
    with InRuntime(bundle, runtime) as loaded:
        for x in (noise(6, 7), noise(3, 5), noise(6, 7, seed=1)):
            np.testing.assert_allclose(loaded.run(x)[0], np.arctan(x), atol=2e-3)


def test_a_picture_of_several_sizes_runs(deploy, runtime):
    proto = model(
        "(float[1,3,H,W] x) => (float[1,4,H,W] y) { c = Conv(x, w) y = Atan(c) }", w=floats(4, 3, 1, 1)
    )
    with InRuntime(deploy(proto, input_shape=["1x3x4x6", "1x3x8x16"]), runtime) as loaded:
        assert [loaded.run(noise(1, 3, *size))[0].shape for size in [(8, 16), (4, 6)]] == [
            (1, 4, 8, 16),
            (1, 4, 4, 6),
        ]
        assert "--simulate" in loaded.warnings[0]


def test_a_bundle_for_another_cpu_is_tried_with_plugins_for_this_runtime(deploy, runtime):
    bundle = deploy(model("(float[3,5] x) => (float[3,5] y) { y = Atan(x) }"), arch="armhf")
    assert "y is off by" in bundle.runtime
    with InRuntime(bundle, runtime) as loaded:
        np.testing.assert_allclose(loaded.run(noise(3, 5))[0], np.arctan(noise(3, 5)), atol=2e-3)


@pytest.mark.usefixtures("unknown_faults")
def test_a_cpu_kernel_that_is_silently_wrong_behind_the_npu_is_found_and_replaced(deploy):
    proto = model(
        '(float[8,6] x, float[3,6] u) => (float[8,6] y) { t = Tanh(x) y = ScatterND<reduction="add">(t, '
        "rows, u) }",
        rows=[[1], [5], [1]],
    )
    bundle = deploy(named(proto))
    assert bundle.repairs == ["node y_node took another way: the runtime's kernel gives wrong values."]
    assert "1 of 1 CPU layers give the simulator's values" in bundle.runtime


@pytest.mark.usefixtures("unknown_faults")
def test_the_node_that_the_runtime_fails_on_is_found_and_replaced(deploy, runtime):
    proto = model(
        "(int64[2,8] x, int64[2,8] z) => (int64[2,8] y) { a = Add(x, z) p = Pow(a, z) y = Sub(p, x) }"
    )
    sample = [np.arange(16).reshape(2, 8), np.arange(16).reshape(2, 8) % 3]
    bundle = deploy(named(proto), sample=sample)
    assert bundle.repairs[0].startswith("node p_node took another way")
    with InRuntime(bundle, runtime) as loaded:
        assert np.array_equal(loaded.run(*sample)[0], expected(proto, *sample)[0])


def test_a_kernel_that_loads_only_beside_an_npu_layer_is_checked_too(deploy):
    bundle = deploy(model("(float[1,5,8,8] x) => (int64[1,1,8,8] y) { t = Tanh(x) y = ArgMax<axis=1>(t) }"))
    assert "1 of 1 CPU layers give the simulator's values" in bundle.runtime


def test_run_takes_a_backend_for_each_op(deploy, runtime, tmp_path, monkeypatch, capsys):
    if not os.environ.get(machine.SYSROOT_VARIABLE):
        pytest.skip(f"a numpy plugin needs an arm64 root: set {machine.SYSROOT_VARIABLE}")
    monkeypatch.chdir(tmp_path)
    deploy(model("(float[3,5] x) => (float[3,5] y) { a = Atan(x) y = Tan(a) }"), backend="Tan=numpy")
    np.savez("x.npz", x=noise(3, 5))
    for flags, told in [
        ("--model out --backend Tan=cpu", "cstTan ran as a new cpu plugin"),
        (
            "--model out/model.rknn --backend Atan=numpy",
            "the numpy plugin of Atan, and the cpu plugin of Tan",
        ),
    ]:
        assert main(["run", "x.npz", "-o", "y.npz", "--runtime", str(runtime), *flags.split()]) == 0
        assert told in "".join(capsys.readouterr())
        np.testing.assert_allclose(np.load("y.npz")["y"], noise(3, 5), atol=3e-3)


def test_an_altered_plugin_is_not_run(deploy, runtime):
    bundle = deploy(model("(float[3,5] x) => (float[3,5] y) { y = Atan(x) }"))
    bundle.plugins[0].write_bytes(b"")
    with pytest.raises(rs.InputError, match=r"librkcst_atan\.so: is not the file"):
        InRuntime(bundle, runtime)

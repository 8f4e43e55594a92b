"""The product inside Rockchip's runtime, on models from Rockchip's converter."""

import os
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.model import model_nodes, one_node_model
from rknn_sobel.rknn import board, converter
from rknn_sobel.rknn.plugin import LEFT_TO_CPU, build_plugin
from tests.contract import affine as affine_spec
from tests.contract.affine import affine
from tests.rknn.specs import GOLDEN, golden_input, pixels, sha256_as_uint8

pytestmark = pytest.mark.usefixtures("real_runtime")

GUEST = Path(__file__).with_name("guest")
SOBEL = rs.load_op("SobelCustom")
BACKENDS = ["cpu", "numpy", "opencl"]

# Every value on the way is a whole number of eighths under 256, which float16 holds.
FIRST, SECOND = {"gain": 0.25, "shift": -7, "mode": "negate"}, {"gain": 1.5, "shift": 90, "mode": "keep"}
IMAGE = pixels(1, 21, 34, 3) // 6
CHAINED = affine(affine(SOBEL(IMAGE).astype(np.float32), **FIRST), **SECOND)


@pytest.fixture
def guest_python(machine):
    if machine.qemu and not machine.python:
        pytest.skip("needs the aarch64 runtime and an arm64 root with Python: set RKNN_SOBEL_SYSROOT")


@pytest.fixture
def backend(request):
    if needs := {"numpy": "guest_python", "opencl": "gpu"}.get(request.param):
        request.getfixturevalue(needs)
    return request.param


@pytest.fixture(scope="module")
def golden_model(toolkit, tmp_path_factory):
    model = one_node_model(SOBEL, "rknn", [golden_input().shape])
    return converter.convert(
        model, tmp_path_factory.mktemp("golden") / "m.rknn", [SOBEL], toolkit=toolkit
    ).path


@pytest.fixture(scope="module")
def chain_model(toolkit, tmp_path_factory):
    """SobelCustom, then Affine twice. The ONNX model lies beside it."""
    nodes = [
        helper.make_node("SobelCustom", ["x"], ["edges"], "sobel"),
        helper.make_node("Affine", ["edges"], ["middle"], "first", **FIRST),
        helper.make_node("Affine", ["middle"], ["y"], "second", **SECOND),
    ]
    path = tmp_path_factory.mktemp("chain") / "m.onnx"
    onnx.save(onnx_model(nodes, IMAGE.shape[1:], CHAINED.shape), path)
    return converter.convert(path, path.with_suffix(".rknn"), [SOBEL, affine], toolkit=toolkit).path


def onnx_model(nodes, input_shape, output_shape, constants=()):
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, output_shape)
    graph = helper.make_graph(nodes, "graph", [x], [y], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=8)


def chain_plugins(model, backend, arch):
    nodes = model_nodes(model.with_suffix(".onnx"), affine, others=[SOBEL])
    return [build_plugin(SOBEL, backend, arch), build_plugin(affine, backend, arch, nodes=nodes)]


def true_output(model, runtime, plugins, x):
    result = board.run_model(model, runtime.path, plugins, [x])
    assert result.warnings == []  # no layer went to the mock NPU, and none from the GPU to the CPU
    return result.outputs[0]


@pytest.mark.parametrize("backend", BACKENDS, indirect=True)
def test_each_plugin_gives_the_golden_hash(runtime, golden_model, backend):
    plugin = build_plugin(SOBEL, backend, runtime.arch)
    assert sha256_as_uint8(true_output(golden_model, runtime, [plugin], golden_input())) == GOLDEN


@pytest.mark.parametrize("backend", BACKENDS, indirect=True)
def test_two_ops_share_a_model_and_each_node_gets_its_int_float_and_string(runtime, chain_model, backend):
    plugins = chain_plugins(chain_model, backend, runtime.arch)
    np.testing.assert_array_equal(true_output(chain_model, runtime, plugins, IMAGE), CHAINED)


def test_run_takes_a_picture_through_a_model(runtime, chain_model, tmp_path, capsys):
    cv2.imwrite(str(tmp_path / "x.png"), IMAGE[0, ..., ::-1])
    arguments = [tmp_path / "x.png", "--model", chain_model, "--op", affine_spec.__file__]
    assert main(["run", *map(os.fspath, arguments), "-o", str(tmp_path / "y.npy")]) == 0
    assert f"librknnrt {runtime.version}" in capsys.readouterr().out
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), CHAINED)


def test_run_warns_that_values_behind_npu_layers_are_not_true(toolkit, tmp_path, capsys):
    weights = onnx.numpy_helper.from_array(np.ones((3, 3, 1, 1), np.float32), "w")
    steps = [("Conv", ["x", "w"], ["a"]), ("Ceil", ["a"], ["b"]), ("Conv", ["b", "w"], ["y"])]
    model = onnx_model([helper.make_node(*step) for step in steps], (1, 3, 8, 8), (1, 3, 8, 8), [weights])
    converter.convert(model, tmp_path / "m.rknn", [rs.load_op("Ceil")], force=True, toolkit=toolkit)
    assert main(["run", "--model", str(tmp_path / "m.rknn"), "-o", str(tmp_path / "y.npy")]) == 0
    assert "values are not true" in capsys.readouterr().err


@pytest.mark.usefixtures("guest_python")
class TestPythonOnTheBoard:
    """That Python has cffi and NumPy 1, and nothing else that we depend on."""

    @pytest.fixture
    def app(self, runtime, machine, tmp_path):
        def run(name, model, x, *arguments):
            if name == "lite_app.py" and not any(machine.root.glob("usr/lib/python3/*/rknnlite")):
                pytest.skip("the arm64 root was made without --rknnlite")
            np.save(tmp_path / "x.npy", x)
            files = [model, tmp_path / "x.npy", tmp_path / "y.npy"]
            done = board.run_python([GUEST / name, *files, *arguments], runtime.path)
            print(done.stdout, done.stderr)  # pytest shows it if the test fails
            return done, np.load(tmp_path / "y.npy") if done.returncode == 0 else None

        return run

    def test_a_spec_on_rknnlite_falls_back_to_numpy_and_gives_the_golden_hash(self, app, golden_model):
        done, y = app("lite_app.py", golden_model, golden_input()[0], "SobelCustom")
        assert sha256_as_uint8(y) == GOLDEN
        assert "SobelCustom falls back to the numpy backend" in done.stderr

    @pytest.mark.parametrize("backend", BACKENDS, indirect=True)
    def test_plugins_on_rknnlite(self, app, runtime, chain_model, backend):
        plugins = chain_plugins(chain_model, backend, runtime.arch)
        done, y = app("lite_app.py", chain_model, IMAGE[0], *plugins)
        assert LEFT_TO_CPU not in done.stderr
        np.testing.assert_array_equal(y, CHAINED)

    def test_a_failure_that_rknnlite_hides_is_raised(self, app, runtime, chain_model, tmp_path):
        spec = tmp_path / "broken.py"
        spec.write_text(
            Path(affine_spec.__file__).read_text().replace("np.float32(shift)", "int(x.max()) // 0")
        )
        done, _ = app("lite_app.py", chain_model, IMAGE[0], "SobelCustom", spec)
        assert "inference returned" in done.stdout
        assert "RunError: cstAffine: compute failed" in done.stderr
        assert "ZeroDivisionError" in done.stderr

    @pytest.mark.parametrize("target", ["cpu", "gpu"])
    def test_a_session_with_a_hand_written_op(self, app, request, runtime, chain_model, target):
        if target == "gpu":
            request.getfixturevalue("gpu")
        done, y = app("session_app.py", chain_model, IMAGE, target)
        np.testing.assert_array_equal(y, CHAINED)
        assert f"Rockchip's runtime {runtime.version}" in done.stdout

"""The values on either side of a CPU node in Rockchip's runtime, which the mock NPU injects and captures.

spec/native.py is the reference here, and for the stand-in in tests/rknn/plugin/test_native.py.
"""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import rknn_sobel as rs
from rknn_sobel.deploy import native
from rknn_sobel.errors import RunError
from rknn_sobel.rknn.board import Board
from rknn_sobel.spec.native import NativeTensor, Quantization
from rknn_sobel.targets import PLATFORMS
from rknn_sobel.verify.bench.model import count_model
from tests import native_specs as specs

long = pytest.mark.long


def model_of(shape, *steps, outputs=("y",)):
    """A chain from x through t1, t2 and so on to y. A step is an op type, and any constant for it."""
    generator, names = np.random.default_rng(0), ["x", *(f"t{at}" for at in range(1, len(steps))), "y"]
    nodes, constants = [], []
    for at, step in enumerate(steps):
        op_type, *values = step if isinstance(step, tuple) else [step]
        if op_type == "Conv":
            values = [generator.normal(0, shape[1] ** -0.5, (shape[1], shape[1], 1, 1))]
        constants += [numpy_helper.from_array(np.float32(value), f"c{at}") for value in values]
        nodes.append(
            helper.make_node(op_type, [names[at], f"c{at}"][: 1 + len(values)], [names[at + 1]], f"n{at}")
        )
    ends = [
        [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, shape) for n in s] for s in (["x"], outputs)
    ]
    graph = helper.make_graph(nodes, "chain", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=8)


@pytest.fixture
def deploy(real_runtime, machine, toolkit, tmp_path, monkeypatch):
    if not machine.mock_npu:
        pytest.skip("needs the mock NPU")
    monkeypatch.delenv("RKNN_SOBEL_RUNTIME")

    def deploy(model, shape, dtype="float16", **options):
        sample = np.random.default_rng(1).normal(0.6, 1, shape).astype(np.float32)
        calibration = [[sample]] if dtype == "int8" else None
        arguments = {"arch": real_runtime.arch, "force": True, "toolkit": toolkit, "calibration": calibration}
        return rs.deploy(model, tmp_path / "bundle", **arguments, **options)

    return deploy


def load(bundle, runtime, is_native):
    environment = {"RKNN_SOBEL_NATIVE": str(int(is_native))}
    return Board(bundle.path / "model.rknn", runtime.path, bundle.plugins, environment)


def place_of(bundle, name):
    return 1 + [layer.name for layer in bundle.layers].index(name)


def quantization_of(bundle, tensor):
    text = (bundle.path / "simulator/model.quantization.cfg").read_text()
    found = re.search(
        rf"^ +{tensor}:.*?scale:\s+-\s+(\S+)\s+zero_point:\s+-\s+(\S+)", text, re.DOTALL | re.MULTILINE
    )
    return Quantization(float(found[1]), int(found[2]))


def noise(tensor):
    """Also in the spare lanes and the padding, where float16 has NaN."""
    generator = np.random.default_rng(2)
    if tensor.dtype == np.int8:
        return generator.integers(-128, 128, tensor.stored_shape, np.int8)
    return tensor.store(generator.normal(0, 1, tensor.shape), Quantization(), filler=0x7F)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize(
    ("op", "shape", "platform"),
    [
        (specs.cross, (2, 21, 15, 15), "rk3588"),
        (specs.affine, (2, 21, 15, 15), "rk3566"),
        (specs.affine, (2, 35, 1, 1), "rk3588"),
        pytest.param(specs.affine, (1, 32, 16, 16), "rk3588", marks=long),
        pytest.param(specs.cross, (3, 32, 8, 12), "rk3566", marks=long),
        pytest.param(specs.reverse, (2, 13, 1, 1), "rk3566", marks=long),
        pytest.param(specs.cross, (2, 3, 33, 35), "rk3588", marks=long),
        pytest.param(specs.running_max, (2, 40, 7, 9), "rk3576", marks=long),
        pytest.param(specs.reverse, (2, 24, 7, 19), "rk3562", marks=long),
        pytest.param(specs.cross, (2, 13, 21, 19), "rv1126b", marks=long),
    ],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_both_paths_hand_the_next_layer_the_same_bytes(deploy, real_runtime, op, shape, platform, dtype):
    if (real_runtime.version, dtype) == ("1.6.0", "int8"):
        pytest.skip("1.6.0 crashes on this converter's int8 models with a custom op")
    bundle = deploy(model_of(shape, "Conv", op.name, "Conv"), shape, dtype, op=[op], platform=platform)
    assert bundle.manifest.plugins[0].native
    chip = PLATFORMS[platform]
    tensor = NativeTensor(shape, np.dtype(dtype), chip.c2_int8 if dtype == "int8" else chip.c2_float16)
    pairs = [quantization_of(bundle, name) if dtype == "int8" else Quantization() for name in ("t1", "t2")]
    given = noise(tensor)
    expected = tensor.store(op(tensor.load(given, pairs[0])), pairs[1])
    for is_native in (False, True):
        with load(bundle, real_runtime, is_native) as board:
            board.npu_layers.inject(place_of(bundle, "n0"), given.tobytes())
            board.npu_layers.watch(place_of(bundle, "n2"), expected.nbytes)
            board.run(np.zeros(shape, np.float32))
            captured = np.frombuffer(board.npu_layers.captured(place_of(bundle, "n2")), tensor.dtype)
        np.testing.assert_array_equal(captured, expected.ravel())


@long
def test_a_numpy_plugin_is_native_too(deploy, real_runtime, machine):
    if machine.qemu and not machine.python:
        pytest.skip("needs an arm64 root with Python: set RKNN_SOBEL_SYSROOT")
    shape, op = (2, 21, 5, 5), specs.cross
    bundle = deploy(model_of(shape, "Conv", op.name, "Conv"), shape, op=[op], backend="numpy")
    assert bundle.manifest.plugins[0].native
    tensor, plain = NativeTensor(shape, np.dtype("float16"), 8), Quantization()
    expected = tensor.store(op(tensor.load(noise(tensor), plain)), plain).tobytes()
    with load(bundle, real_runtime, True) as board:
        board.npu_layers.inject(1, noise(tensor).tobytes())
        board.npu_layers.watch(3, len(expected))
        board.run(np.zeros(shape, np.float32))
        assert board.npu_layers.captured(3) == expected


@long
def test_a_descriptor_that_is_refused_in_the_runtime_gives_float32_plugins(deploy, real_runtime, monkeypatch):
    monkeypatch.setitem(native._DTYPES, "INT16", "float16")  # so that deploy does not foresee it
    shape, op = (1, 8, 5, 5), specs.cross
    options = {
        "config": {"quantized_dtype": "w16a16i_dfp"},
        "platform": "rk3576",
        "runtime": real_runtime.path,
    }
    bundle = deploy(model_of(shape, "Conv", op.name, "Conv"), shape, "int8", op=[op], **options)
    assert not bundle.manifest.plugins[0].native
    assert any("this plugin does not know" in note for note in bundle.repairs)


def test_tensors_that_are_outputs_too_come_out_alike(deploy, real_runtime):
    shape, op = (2, 21, 15, 15), specs.cross
    bundle = deploy(model_of(shape, "Conv", op.name, "Conv", outputs=("t1", "t2", "y")), shape, op=[op])
    tensor = NativeTensor(shape, np.dtype("float16"), 8)
    values = tensor.load(noise(tensor), Quantization())
    for is_native in (False, True):
        with load(bundle, real_runtime, is_native) as board:
            if is_native:
                board.convert_edges(bundle.manifest)
            board.npu_layers.inject(place_of(bundle, "n0"), noise(tensor).tobytes())
            first, second, _ = board.run(np.zeros(shape, np.float32))
        np.testing.assert_array_equal(first, values)
        np.testing.assert_array_equal(second, op(values).astype(np.float16))


CENTRE = np.reshape([100, 110, 120], (1, 3, 1, 1))


@pytest.mark.parametrize(
    ("shape", "steps", "options", "size"),
    [
        (
            (2, 3, 61, 61),
            ["Conv"],
            {"mean": "123.7,116.3,103.5", "std": "58.4,57.1,57.4"},
            2 * 61 * 64 * 3 * 2,
        ),
        ((1, 3, 32, 32), [("Sub", CENTRE), ("Div", CENTRE), "Conv"], {}, 32 * 32 * 3 * 2),
        ((2, 21, 33, 33), ["Conv"], {}, 2 * 24 * 33 * 33 * 2),
        ((2, 21, 33, 33), ["Conv"], {"dtype": "int8", "platform": "rk3566"}, 2 * 24 * 33 * 33),
    ],
)
def test_an_input_that_is_passed_through_reaches_the_npu_alike(
    deploy, real_runtime, shape, steps, options, size
):
    bundle, captured = deploy(model_of(shape, *steps), shape, **options), []
    x = np.random.default_rng(3).uniform(-4, 4, shape).astype(np.float32)
    for is_passed in (False, True):
        with load(bundle, real_runtime, True) as board:
            if is_passed:
                board.convert_edges(bundle.manifest)
            board.npu_layers.watch(1, size)
            board.run(x)
            captured.append(board.npu_layers.captured(1))
    assert captured[0] == captured[1]
    assert len(set(captured[0])) > 100
    assert (
        count_model(bundle.path, real_runtime.path).counts.inputs
        < {"aarch64": 12, "armhf": 18}[real_runtime.arch] * x.size
    )  # the runtime takes 40 to 60


def test_a_tensor_that_the_mock_cannot_serve_is_reported(deploy, real_runtime):
    shape = (1, 8, 4, 4)
    with load(deploy(model_of(shape, "Conv"), shape), real_runtime, True) as board:
        board.npu_layers.watch(1, 1 << 24)
        board.run(np.zeros(shape, np.float32))
        with pytest.raises(RunError, match="no tensor of that size"):
            board.npu_layers.captured(1)

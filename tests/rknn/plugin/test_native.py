"""Native plugins in the stand-in, which fences each buffer and wants the spare lanes cleared."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn import board
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.rknn.plugin.native_graph import NativeKernel, native_graph
from rknn_sobel.rknn.runtime.ffi import abi, ffi, open_library
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from rknn_sobel.spec.layout import DECLARED
from rknn_sobel.spec.native import SHAPES_ATTR, NativeTensor, Quantization, shapes_attribute
from tests import native_specs as specs

HALF, INT8, INT64, FLOAT32 = map(np.dtype, ("float16", "int8", "int64", "float32"))
FORMS = [(HALF, 8), (HALF, 4), (HALF, 0), (INT8, 16), (INT8, 8), (INT8, 0)]
SHAPES = [
    (1, 32, 8, 8),
    (2, 21, 3, 5),
    (2, 35, 1, 1),
    (1, 3, 7, 7),
    (3, 9, 1, 3),
    (1, 1, 1, 1),
    (1, 40, 2, 31),
]
PAIRS = Quantization(0.0213, 9), Quantization(0.0171, -5)


def model_of(op, x, y, attrs=None):
    ends = [
        Tensor(
            name,
            t.shape,
            exact=t.dtype == INT64,
            block=t.block,
            quantization=pair if t.dtype == INT8 else None,
        )
        for name, t, pair in zip("xy", (x, y), PAIRS, strict=True)
    ]
    attrs = {**op.coerce_attrs(), SHAPES_ATTR: shapes_attribute([x.shape, y.shape]), **(attrs or {})}
    node = Node(op.op_type, "node", ends[:1], ends[1:], {k: v for k, v in attrs.items() if v is not None})
    return build_model(ends[:1], ends[1:], [node], float16_io=True)


def run(model, plugin, x):
    with rs.Session(model) as session:
        rs.register(session, plugin)
        return session.run(x)[0]


def data(shape):
    x = np.random.default_rng(0).normal(0, 2, shape).astype(np.float32)
    x.ravel()[1::17], x.ravel()[2::29], x.ravel()[3::31] = 0, 1e9, 3e-7
    return x


@functools.cache
def converting(backend="cpu", arch="host"):
    return build_plugin(specs.affine, backend, arch, shapes=[(2, 2, 2, 2)], portable=False, native=[])


def through_float32(model, plugin, x, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("RKNN_SOBEL_NATIVE", "0")
        return run(model, plugin, x)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_converting_gives_the_values_of_the_float32_path(shape, monkeypatch):
    for given, wanted in [*zip(FORMS, FORMS, strict=True), *zip(FORMS, FORMS[::-1], strict=True)]:
        x, y = NativeTensor(shape, *given), NativeTensor(shape, *wanted)
        model, values = model_of(specs.affine, x, y), data(shape)
        result = run(model, converting(), values)
        np.testing.assert_array_equal(result, through_float32(model, converting(), values, monkeypatch))
        reference = specs.affine(x.load(x.store(values, PAIRS[0]), PAIRS[0]))
        np.testing.assert_array_equal(result, y.load(y.store(reference, PAIRS[1]), PAIRS[1]))


@pytest.mark.parametrize("arch", ["aarch64", pytest.param("armhf", marks=pytest.mark.long)])
def test_arm_converts_to_the_same_values(arch):
    shape = (2, 21, 3, 5)
    for given, wanted in zip(FORMS, FORMS[::-1], strict=True):
        model = model_of(specs.affine, NativeTensor(shape, *given), NativeTensor(shape, *wanted))
        (result,) = board.run_host(model, [converting(arch=arch)], [data(shape)], arch).outputs
        np.testing.assert_array_equal(result, run(model, converting(), data(shape)))


def test_int64_tensors_are_converted():
    x = NativeTensor((1, 1, 2, 9), INT64)
    values = np.arange(70000, 70018, dtype=np.float32).reshape(x.shape) * 4
    result = run(model_of(specs.affine, x, x), converting(), values)
    np.testing.assert_array_equal(result, values * 0.75)


def test_a_numpy_plugin_converts_too():
    model = model_of(
        specs.affine, NativeTensor((2, 21, 3, 5), HALF, 8), NativeTensor((2, 21, 3, 5), INT8, 16)
    )
    assert op_of(converting("numpy")).compute_native
    values = data((2, 21, 3, 5))
    np.testing.assert_array_equal(run(model, converting("numpy"), values), run(model, converting(), values))


KERNEL_TENSORS = [
    NativeTensor((2, 21, 3, 5), HALF, 8),
    NativeTensor((2, 7, 1, 3), HALF, 4),
    NativeTensor((2, 3, 3, 3), HALF, 8),
    NativeTensor((2, 32, 4, 5), INT8, 16),
    NativeTensor((2, 11, 1, 1), INT8, 8),
]


@functools.cache
def with_kernels(op, computing):
    """A plugin of ``op`` whose native kernels are those of ``computing``."""
    kernels = [NativeKernel(native_graph(computing, {}, [x, x]), [x, x], DECLARED) for x in KERNEL_TENSORS]
    return build_plugin(op, "cpu", portable=False, native=kernels)


@pytest.mark.parametrize("x", KERNEL_TENSORS, ids=str)
def test_a_native_kernel_gives_the_values_of_the_float32_path(x, monkeypatch):
    model, plugin = model_of(specs.cross, x, x), with_kernels(specs.cross, specs.cross)
    values = np.clip(data(x.shape), -9, 9)
    np.testing.assert_array_equal(
        run(model, plugin, values), through_float32(model, plugin, values, monkeypatch)
    )


def test_a_kernel_runs_for_exactly_the_tensors_that_it_was_made_for():
    plugin, x = with_kernels(specs.reverse, specs.cross), KERNEL_TENSORS[0]
    others = [
        replace(x, block=4),
        replace(x, block=0),
        replace(x, shape=(2, 22, 3, 5)),
        replace(x, shape=(2, 21, 5, 3)),
    ]
    for tensor in (x, *others):
        values = np.clip(data(tensor.shape), -9, 9).astype(HALF).astype(FLOAT32)
        expected = (specs.cross if tensor is x else specs.reverse)(values).astype(HALF)
        np.testing.assert_array_equal(run(model_of(specs.reverse, tensor, tensor), plugin, values), expected)


def test_a_kernel_serves_only_its_own_attributes():
    x = KERNEL_TENSORS[0]
    kernel = NativeKernel(native_graph(specs.affine, {"gain": 2.0}, [x, x]), [x, x], DECLARED)
    plugin = build_plugin(specs.affine, "cpu", shapes=[x.shape], portable=False, native=[kernel])
    for gain in (2.0, 4.0):
        result = run(model_of(specs.affine, x, x, {"gain": gain}), plugin, np.ones(x.shape))
        assert set(result.ravel()) == {gain + 0.125}


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        (None, "needs the node's attribute rs_shapes"),
        ([2, 25, 3, 5] * 2, "does not have the shape"),
        ([1], "needs"),
    ],
)
def test_blocks_are_refused_unless_the_node_gives_their_channels(shapes, words, capfd):
    x = KERNEL_TENSORS[0]
    with pytest.raises(RunError):
        run(model_of(specs.affine, x, x, {SHAPES_ATTR: shapes}), converting(), data(x.shape))
    said = capfd.readouterr().err
    assert words in said
    assert "RKNN_SOBEL_NATIVE=0" in said


def op_of(plugin):
    return open_library(plugin).get_rknn_custom_op()


@pytest.mark.parametrize(
    ("attr", "mem", "words"),
    [
        ({}, {}, "init has failed or has not run"),  # the descriptor itself passes
        ({"fmt": 1}, {}, "layout"),
        ({"fmt": 2}, {}, "layout"),
        ({"fmt": 7}, {}, "layout"),
        ({"fmt": 2, "n_dims": 5, "dims": [1, 1, 2, 1, 2]}, {}, "C2"),
        ({"fmt": 2, "n_dims": 5, "dims": [1, 1, 1, 1, 4], "type": 0}, {}, "C2"),
        ({"type": 4}, {}, "type"),
        ({"type": 11}, {}, "type"),
        ({"w_stride": 8}, {}, "strides"),
        ({"h_stride": 1}, {}, "strides"),
        ({"n_elems": 5}, {}, "n_elems"),
        ({"dims": [1, 0, 2, 2]}, {}, "empty"),
        ({"dims": [2**31] * 4}, {}, "too large"),
        ({"type": 2, "qnt_type": 1, "scale": 1}, {}, "quantised"),
        ({"type": 2, "qnt_type": 2, "scale": 0}, {}, "quantised"),
        ({"type": 2, "qnt_type": 2, "scale": 1, "zp": 128}, {}, "quantised"),
        ({"size": 7}, {}, "less room"),
        ({}, {"size": 7}, "too small"),
        ({}, {"virt_addr": ffi.NULL}, "no buffer"),
        ({}, {"offset": 1}, "aligned"),
    ],
)
def test_an_unknown_descriptor_is_refused_and_nothing_is_written(attr, mem, words, capfd):
    plugin = build_plugin(specs.reverse, "cpu", portable=False, native=[])
    x, y = np.ones(8, HALF), np.full(8, 7, HALF)
    sound = {"n_dims": 4, "dims": [1, 1, 2, 2], "n_elems": 4, "size": 8, "fmt": 0, "type": 1}
    tensors = [
        ffi.new(
            "rknn_custom_op_tensor *",
            {"attr": sound | a, "mem": {"virt_addr": ffi.from_buffer(b), "size": 8} | m},
        )
        for b, a, m in ((x, attr, mem), (y, {}, {}))
    ]
    context = ffi.new("rknn_custom_op_context *", {"target": abi.RKNN_TARGET_TYPE_CPU})
    assert op_of(plugin).compute_native(context, tensors[0], 1, tensors[1], 1) == -1
    assert words in capfd.readouterr().err
    assert (y == 7).all()


def test_plain_build_and_the_switch_give_float32(monkeypatch):
    assert op_of(converting()).compute_native
    assert not op_of(build_plugin(specs.reverse, "cpu", portable=False)).compute_native
    monkeypatch.setenv("RKNN_SOBEL_NATIVE", "0")
    assert not op_of(converting()).compute_native


def test_a_gpu_plugin_cannot_be_native():
    with pytest.raises(InputError, match="opencl plugin has no native"):
        build_plugin(specs.reverse, "opencl", native=[])

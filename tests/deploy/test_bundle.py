"""What deploy writes, with Rockchip's converter, and what its simulator makes of that."""

import json
import shutil

import numpy as np
import onnx
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, elf, manifest
from tests.deploy.models import convolution, expected, noise
from tests.model.models import floats, model, scale


def test_a_bundle_has_all_that_its_manifest_lists(deploy, simulate, tmp_path):
    proto = model(
        "(float[1,3,4,6] x) => (float[1,4,4,6] z, float[1,4,4,6] a) { a = Conv(x, "
        "w) b = my.Scale(a) z = Acos(b) }",
        w=floats(4, 3, 1, 1) / 8,
    )
    x = noise(1, 3, 4, 6)
    bundle = deploy(proto, op=scale, sample={"x": x}, platform="RK3588S", arch="ARM64", no_native=True)
    written = manifest.read(tmp_path / "out")
    manifest.check_files(bundle, written, written.files)
    assert (written.platform, written.arch, written.allow_native) == ("rk3588", "aarch64", False)
    assert [(d.op_type, d.action) for d in written.decisions] == [
        ("Conv", "keep"),
        ("Scale", "custom"),
        ("Acos", "custom"),
    ]
    assert set(board.inspect_model(bundle.path / "model.rknn").op_types) == {
        p.op_type for p in written.plugins
    }
    for plugin in written.plugins:
        assert elf.library_arch((bundle.path / plugin.file).read_bytes(), "", "") == "aarch64"
        assert rs.load_op(bundle.path / plugin.spec).op_type == plugin.op_type
    assert (bundle.path / written.sample.inputs[0]).read_bytes() == x.transpose(0, 2, 3, 1).tobytes()
    assert "--runtime" in bundle.unchecked[0]
    json.dumps(bundle.as_json(), allow_nan=False)

    moved = shutil.move(bundle.path, tmp_path / "moved")
    z, a = simulate(moved, x)
    np.testing.assert_allclose(a, np.einsum("nchw,oc->nohw", x, floats(4, 3, 1, 1)[..., 0, 0] / 8), atol=1e-3)
    np.testing.assert_allclose(z, np.arccos(2 * a), atol=4e-3)
    assert np.array_equal(np.fromfile(moved / written.sample.outputs[0].file, "<f4"), z.ravel())


def test_names_that_abort_the_runtime_are_replaced_inside_and_stay_text_in_the_report(deploy):
    proto = convolution()
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "图像"
    proto.graph.output[0].name = proto.graph.node[1].output[0] = "<script>结果"
    bundle = deploy(proto)
    assert [tensor.name for tensor in bundle.inputs + bundle.outputs] == ["图像", "<script>结果"]
    inner = onnx.load(bundle.path / "model.onnx").graph
    assert [t.rknn_name for t in bundle.inputs + bundle.outputs] == [
        inner.input[0].name,
        inner.output[0].name,
    ]
    assert (inner.input[0].name + inner.output[0].name).isascii()
    page = (bundle.path / "report.html").read_text()
    assert "&lt;script&gt;结果" in page and "<script" not in page and "http" not in page


def test_inputs_and_outputs_keep_their_dtypes_shapes_and_order(deploy, simulate):
    proto = model(
        """(float[1,4,5,3] picture, float[2] unused, int64[2,3] ids, float gain, bool[2,3] keep)
        => (float total, int64[2,3] kept, float[1,3,4,5] planar, bool[2,3] large, float[1,3,4,5] again) {
            p = Transpose<perm=[0,3,1,2]>(picture) planar = Mul(p, gain) total = ReduceSum<keepdims=0>(planar)
            kept = Where(keep, ids, zero) large = Greater(ids, limit) again = Identity(planar)
        }""",
        zero=0,
        limit=30000,
    )
    ids = np.arange(6).reshape(2, 3) * 10001
    sample = [noise(1, 4, 5, 3), noise(2), ids, np.array(2, np.float32), ids % 2 == 1]
    bundle = deploy(proto, sample=sample)
    assert [tensor.name for tensor in bundle.inputs] == ["picture", "ids", "gain", "keep"]
    for got, wanted in zip(simulate(bundle, sample[0], *sample[2:]), expected(proto, *sample), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=0.02)


def test_a_cut_and_a_pin(deploy, simulate):
    proto = model(
        "(float[4,6] x, float k) => (float[4,6] y) { a = Exp(x) b = Mul(a, k) c = Tanh(b) y = Neg(c) }"
    )
    bundle = deploy(proto, inputs=["a", "k"], outputs="c", pin="k=0.5")
    assert [tensor.name for tensor in bundle.inputs + bundle.outputs] == ["a", "c"]
    np.testing.assert_allclose(simulate(bundle, noise(4, 6))[0], np.tanh(noise(4, 6) / 2), atol=2e-3)


def test_mean_and_std_go_into_the_model(deploy, simulate):
    bundle = deploy(convolution(), mean="[[10, 20, 30]]", std="[255, 128, 64]")
    picture = np.rint(127 + 127 * noise(1, 3, 8, 10))
    seen = (picture - np.float32([10, 20, 30])[:, None, None]) / np.float32([255, 128, 64])[:, None, None]
    np.testing.assert_allclose(simulate(bundle, picture)[0], expected(convolution(), seen)[0], atol=0.01)
    assert (bundle.inputs[0].mean, bundle.inputs[0].std) == ((10, 20, 30), (255, 128, 64))


def tokens(tail="y = Softmax(t)"):
    """Its Reshape's shape differs at each size."""
    body = f"c = Conv(x, w) r = Reshape(c, flat) t = Transpose<perm=[0,2,1]>(r) {tail}"
    return model(
        f"(float[1,3,H,W] x) => (float[1,L,4] y) {{ {body} }}", w=floats(4, 3, 1, 1), flat=[1, 4, -1]
    )


SIZES = [(1, 3, 4, 6), (1, 3, 8, 10)]
RESHAPED_BACK = model(
    "(float[1,3,H,W] x) => (float[1,3,H,W] y) { s = Shape(x) r = Reshape(x, "
    "flat) p = Softmax(r) y = Reshape(p, s) }",
    flat=[1, 3, -1],
)


@pytest.mark.parametrize(
    ("proto", "flags"),
    [
        (RESHAPED_BACK, {}),
        (tokens("u = Atan(t) y = Atan(u)"), {}),
        (tokens(), {"calibration": [noise(*SIZES[1])]}),
    ],
    ids=["computed shapes", "two custom nodes", "int8"],
)
def test_several_sizes(deploy, simulate, proto, flags):
    bundle = deploy(proto, input_shape=SIZES, **flags)
    assert bundle.inputs[0].shapes == tuple(SIZES)
    for shape in SIZES:
        (got,), (wanted,) = simulate(bundle, noise(*shape)), expected(proto, noise(*shape))
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, atol=0.06 if flags else 2e-3)
    with pytest.raises(rs.InputError, match="takes 1x3x4x6 or 1x3x8x10, but the data is 1x3x5x5"):
        simulate(bundle, noise(1, 3, 5, 5))


def test_sizes_that_convert_differently_are_refused(deploy):
    proto = model(
        """(float[N,6] x) => (float[N,6] y) {
            n = Shape<end=1>(x) is_one = Equal(n, one)
            y = If(is_one) <then_branch = a () => (float[N,6] r) { r = Relu(x) },
                            else_branch = b () => (float[N,6] t) { t = Tanh(x) }>
        }""",
        one=[1],
    )
    with pytest.raises(rs.InputError, match=r"differently at each input size. Deploy each size"):
        deploy(proto, input_shape=["x=1x6", "x=2x6"])


def test_config_goes_to_the_converter(deploy):
    bundle = deploy(convolution(), config="custom_string=made for a test")
    assert b"made for a test" in (bundle.path / "model.rknn").read_bytes()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"config": "rknn_batch_size=3"}, "calls a custom op from several threads"),
        ({"config": "target_platform=rk3568"}, "Use --platform"),
        ({"config": "optimisation_level=1"}, "optimisation_level.*mean .optimization_level"),
        ({"config": "quantized_dtype=w9"}, "w9.*without --config"),
        ({"backend": "Tan=numpy"}, "--backend names Tan.*Its ops are: Atan"),
        ({"arch": "x86_64"}, "no board has the architecture"),
        ({"platform": "rv1106"}, "only int8. Give --calibration"),
        ({"platform": "rv1106", "calibration": [noise(4, 6)]}, "rv1106 has no custom ops"),
        ({"op": "Sign"}, "has no Sign or cstSign node"),
        ({"sample": {"z": noise(4, 6)}}, "the sample has no 'x'"),
        ({"sample": noise(6, 4)}, "has shape 6x4, but input x is float32 4x6"),
        ({"calibration": []}, "the calibration has no samples"),
    ],
)
def test_a_bad_request_writes_nothing(deploy, tmp_path, flags, cause):
    with pytest.raises(rs.Error, match=cause):
        deploy(model("(float[4,6] x) => (float[4,6] y) { y = Atan(x) }"), **flags)
    assert not list(tmp_path.iterdir())


def test_a_sample_that_the_model_itself_fails_on_is_refused(deploy):
    proto = model("(int64[2] ids) => (float[2,4] y) { y = Gather(table, ids) }", table=floats(5, 4))
    with pytest.raises(rs.InputError, match=r"fails on the sample.*Give --sample a valid input"):
        deploy(proto, sample=np.array([1, 5]))


def test_a_chip_with_no_custom_ops_still_gets_the_rewrites(deploy):
    proto = model(
        "(float[1,3,8,8] x) => (float[1,4,8,8] y) { c = Conv(x, w) y = Mish(c) }", w=floats(4, 3, 1, 1)
    )
    bundle = deploy(proto, platform="rv1106", calibration=[noise(1, 3, 8, 8)])
    assert (bundle.plugins, bundle.decisions[1].action) == ([], "rewrite")
    assert bundle.checks[0].comparison.cosine > 0.999

"""With Rockchip's real converter. Its simulator is held against results that are worked out here."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import rknn_sobel as rs
from rknn_sobel import targets
from rknn_sobel.model import Verdict, one_node_model
from rknn_sobel.rknn import board, converter
from rknn_sobel.spec import wire
from tests.model.models import (
    energy,
    floats,
    model,
    pictures,
    scale,
    scale_of_a_computed_shape,
    sobel_between_convs,
)
from tests.model.operators import OPERATORS
from tests.rknn.converter.wrong_specs import scale_by_version, wrong_sign

SOBEL = rs.load_op("SobelCustom")


def custom_layers(conversion):
    """By the converter's layer table, and by the file itself."""
    in_table = [layer.op_type for layer in conversion.layers if layer.is_custom]
    assert set(board.inspect_model(conversion.path).op_types) == set(in_table)
    return in_table


def simulated(conversion):
    return conversion.comparisons[0].simulated


class SobelCustom(OpRun):
    op_domain = "my"

    def _run(self, x):
        return (SOBEL(wire.from_float32(x.transpose(0, 2, 3, 1), np.dtype(np.uint8))).astype(np.float32),)


@pytest.mark.parametrize("int8", [False, True], ids=["float16", "int8"])
@pytest.mark.parametrize(("stack", "batch"), [("ascend", 1), ("ascend", 2), ("rknn", 1)])
def test_the_sobel_model_is_exact(convert, stack, batch, int8):
    picture = pictures(batch, 20, 24, 3).astype(np.uint8)
    proto = one_node_model(SOBEL, stack, [picture.shape])
    sample = [picture[0] if stack == "rknn" else picture]
    # The calibration spans less than the sample, which a plain int8 tensor would clip.
    conversion = convert(proto, sample=sample, calibration=[[sample[0] // 2]] if int8 else None)
    assert custom_layers(conversion) == ["cstSobelCustom"]
    assert np.array_equal(simulated(conversion), SOBEL(picture))


@pytest.mark.parametrize(("dtype", "tolerance"), [("FLOAT16", 0.002), ("INT8", 0.1)])
def test_sobel_between_two_convolutions(convert, dtype, tolerance):
    x, proto = pictures(1, 3, 24, 32), sobel_between_convs()
    conversion = convert(proto, sample=[x], calibration=[[x], [x[..., ::-1]]] if dtype == "INT8" else None)
    (expected,) = ReferenceEvaluator(proto, new_ops=[SobelCustom]).run(None, {"x": x})
    assert custom_layers(conversion) == ["cstSobelCustom"]
    assert [(one.target, one.dtype) for one in conversion.layers if one.op_type == "Conv"] == [
        ("NPU", dtype)
    ] * 2
    assert np.abs(simulated(conversion) - expected).max() < tolerance * np.abs(expected).max()
    np.testing.assert_allclose(conversion.comparisons[0].expected, expected, atol=1e-4)


@pytest.mark.parametrize("platform", targets.CUSTOM_OP_PLATFORMS)
def test_every_platform(convert, platform):
    conversion = convert(sobel_between_convs(), platform=platform)
    assert board.inspect_model(conversion.path) == board.ModelInfo(platform, ("cstSobelCustom",))


@pytest.mark.parametrize("name", [n for n in OPERATORS if OPERATORS[n][1] is not Verdict.DATA_DEPENDENT])
def test_only_a_node_that_would_not_run_is_replaced(convert, name):
    proto, verdict = OPERATORS[name]
    conversion = convert(proto)
    assert custom_layers(conversion) == ([f"cst{proto.graph.node[0].op_type}"] if verdict.is_trouble else [])
    assert conversion.comparisons[0].cosine > 0.999


def test_a_named_op_replaces_a_node_that_would_run_on_the_npu(convert):
    conversion = convert(OPERATORS["CumSum"][0], rs.load_op("CumSum"))
    assert custom_layers(conversion) == ["cstCumSum"]
    np.testing.assert_allclose(simulated(conversion), conversion.sample[0].cumsum(1), atol=2e-3)


def test_each_node_computes_with_its_own_attributes(convert):
    proto = model(
        '(float[4,5] x) => (float[4,5] y) { a = Scale<gain=0.5, mode="abs">(x) y = Scale<taps=[4,5,6]>(a) }'
    )
    conversion = convert(proto, sample=[x := np.arange(-10, 10, dtype=np.float32).reshape(4, 5)])
    assert custom_layers(conversion) == ["cstScale"] * 2
    assert np.array_equal(simulated(conversion), np.abs(x) + 12)


def test_our_node_may_stand_behind_a_computed_shape(convert):
    conversion = convert(scale_of_a_computed_shape("Scale"))
    assert np.array_equal(simulated(conversion), -2 * conversion.sample[0].reshape(1, 24))


def test_integers_above_2048_stay_exact(convert):
    conversion = convert(model("(float[9,11] x) => (float[9,11] y) { y = Energy(x) }"))
    assert np.array_equal(simulated(conversion), energy(conversion.sample[0].astype(np.uint8)))
    assert simulated(conversion).max() > 2048


EQUIVALENT_FORMS = {
    "a plain constant": "c = Constant<value_float=2.0>() y = Add(x, c)",
    "a default fill": "s = Shape(x) c = ConstantOfShape(s) y = Max(x, c)",
    "a default epsilon": "y = LayerNormalization(x, w, w)",
    "a scalar input": "y = Mul(x, gain)",
    "a scalar at our node": "a = Atan(gain) y = Mul(x, a)",
    "a newer operator": "y = Gelu(x)",
}


@pytest.mark.parametrize("body", EQUIVALENT_FORMS.values(), ids=EQUIVALENT_FORMS)
def test_valid_onnx_that_the_converter_cannot_read_is_fixed(convert, body):
    proto = model(f"(float[1,4,8] x, float gain) => (float[1,4,8] y) {{ {body} }}", 20, w=floats(8))
    conversion = convert(proto)
    (expected,) = ReferenceEvaluator(proto).run(
        None, dict(zip(("x", "gain"), conversion.sample, strict=True))
    )
    np.testing.assert_allclose(simulated(conversion), expected, atol=5e-3)


def test_mean_and_std_are_applied_to_a_channels_last_input(convert):
    proto = model("(float[1,4,5,3] x) => (float[1,3,4,5] y) { y = Transpose<perm=[0,3,1,2]>(x) }")
    conversion = convert(proto, mean=(10, 20, 30), std=(1, 2, 4))
    expected = (conversion.sample[0] - [10, 20, 30]) / [1, 2, 4]
    assert np.array_equal(simulated(conversion), expected.transpose(0, 3, 1, 2))


def warp(width):
    inputs = f"float[1,2,4,{width}] x, float[1,4,50,2] grid"
    return model(f"({inputs}) => (float[1,2,4,50] y) {{ y = GridSample(x, grid) }}")


def test_a_grid_is_not_quantised(convert):
    ramp = np.broadcast_to(np.arange(128, dtype=np.float32) % 2, (1, 2, 4, 128))
    grid = floats(1, 4, 50, 2)
    conversion = convert(warp(128), calibration=[[ramp, grid]])
    assert np.abs(simulated(conversion) - rs.load_op("GridSample")(ramp, grid)).max() < 0.03  # in pixels


def test_a_wide_picture_gets_a_note_on_its_grid(convert):
    assert "off by up to 0.23 pixels at size 1920" in convert(warp(1920)).notes[0]


def test_a_float_constant_at_our_node_gets_a_note_on_the_old_runtime(convert):
    proto = model("(float[4,5] x) => (float[4,5] y) { y = Affine(x, a) }", a=floats(4, 5))
    assert "runtime 1.6.0 never fills" in convert(proto).notes[0]


def test_a_comparison_of_zeros_is_not_passed_off_as_a_good_one(convert):
    flat = np.zeros((1, 3, 24, 32))
    assert "the comparison says little" in convert(sobel_between_convs(), sample=[flat]).notes[0]


def test_two_specs_from_one_file_that_holds_an_array(convert, tmp_path):
    specs = [
        f'@rs.op("{n}", {{"x": "float32[4]"}}, {{"y": "float32[4]"}})\ndef {n}(x): return x + K\n'
        for n in "AB"
    ]
    header = "import numpy as np\nimport rknn_sobel as rs\nK = np.float32([1, 2, 3, 4])\n"
    (tmp_path / "own.py").write_text("".join([header, *specs]))
    ops = [rs.load_op(f"{tmp_path}/own.py:{name}") for name in "AB"]
    proto = model("(float[4] x) => (float[4] y) { a = A(x) y = B(a) }")
    assert simulated(convert(proto, *ops, sample=[np.zeros(4)])).tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (
            model("(float[4,5] x) => (float[4,5] y) { y = Acos(x) }"),
            "Acos converts, then crashes the runtime",
        ),
        (model("(float[4,5] x) => (float[4,5] y) { e = Energy(x) y = Sqrt(e) }"), "exact only up to 2048"),
        (model("(float[4,5] x) => (float[4,5] y) { y = Scale<gain=1e6>(x) }"), "passes float16's 65504"),
        (warp(5000), "off by up to 0.61 pixels"),
    ],
    ids=["crash", "integers", "overflow", "grid"],
)
def test_a_model_that_would_go_wrong_is_written_only_by_force(convert, tmp_path, proto, cause):
    (tmp_path / "model.rknn").write_text("the last one")
    with pytest.raises(rs.BuildError, match=f"{cause}.*--force"):
        convert(proto)
    assert (tmp_path / "model.rknn").read_text() == "the last one"
    assert any(cause in note for note in convert(proto, force=True).notes)
    assert (tmp_path / "model.rknn").read_bytes().startswith(b"RKNN")


def test_a_spec_that_departs_from_onnx_is_caught(convert):
    with pytest.raises(rs.BuildError, match="the simulator disagrees with the model on y"):
        convert(OPERATORS["Sign"][0], wrong_sign)


@pytest.mark.skipif(np.__version__ < "2", reason="both interpreters have NumPy 1")
def test_a_spec_that_means_something_else_under_the_converters_numpy_is_caught(convert):
    with pytest.raises(rs.SpecError, match=r"computes other values under NumPy 1\."):
        convert(one_node_model(scale_by_version, "rknn"), scale_by_version)


def test_a_spec_must_load_in_the_converters_python(convert, tmp_path):
    header = 'import rknn_sobel as rs\n@rs.op("Own", {"x": "float32[W]"}, {"y": "float32[W]"})\n'
    (tmp_path / "own.py").write_text(f"import pytest\n{header}def own(x): return x\n")
    op = rs.load_op(tmp_path / "own.py")
    with pytest.raises(rs.SpecError, match=r"own\.py:1: .*'pytest'.* must load with NumPy alone"):
        convert(one_node_model(op, "rknn"), op)


SCALED = model("(float[4,5] x) => (float[4,5] y) { y = Scale(x) }")


@pytest.mark.parametrize(
    ("proto", "options", "cause"),
    [
        (SCALED, {"platform": "rk9999"}, "unknown platform 'rk9999'"),
        (SCALED, {"platform": "rv1106"}, "rv1106 has no custom ops"),
        (SCALED, {"calibration": []}, "the calibration has no samples"),
        (SCALED, {"calibration": [[floats(5, 4)]]}, "has shape 5x4, but must be float32 4x5"),
        (SCALED, {"sample": [floats(4, 5)] * 2}, "a sample has 2 array"),
        (SCALED, {"mean": (1, 2, 3)}, "need a 4-D input with 3 channels"),
        (SCALED, {"mean": (1, 2), "std": (1,)}, "differ in length"),
        (SCALED, {"std": (0,)}, "cannot be 0"),
        (OPERATORS["NonZero"][0], {}, "depends on the data.* End the model before this node"),
        (model("(float[4] x) => (float[4] y) { y = my.Odd(x) }"), {}, "Odd is not an ONNX operator.* --op"),
    ],
)
def test_bad_requests_are_refused(convert, tmp_path, proto, options, cause):
    with pytest.raises(rs.InputError, match=cause):
        convert(proto, **options)
    assert not list(tmp_path.iterdir())


def test_a_named_op_must_be_in_the_model(convert):
    with pytest.raises(
        rs.InputError, match=r"has no SobelCustom or cstSobelCustom node\. Its types are: Scale"
    ):
        convert(SCALED, SOBEL)


def test_the_users_model_and_its_folder_are_left_alone(convert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(sobel_between_convs(), path := tmp_path / "m.onnx")
    before = path.read_bytes()
    convert(path, calibration=[[pictures(1, 3, 24, 32)]])
    (tmp_path / "link.rknn").symlink_to(path)
    for output, cause in [("m.onnx", "not the name of an .rknn file"), ("link.rknn", "is the model itself")]:
        with pytest.raises(rs.InputError, match=cause):
            converter.convert(path, output, [scale])
    assert path.read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["link.rknn", "m.onnx", "model.rknn"]

"""What deploy does when the converter fails, or the simulator disagrees with the model."""

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.deploy import outputs
from rknn_sobel.deploy.sensitivity import Sensitivity
from tests.deploy.models import expected, named, noise, overflowing, with_an_outlier
from tests.model.models import floats, model
from tests.rknn.converter.wrong_specs import wrong_sign


def test_a_rule_of_the_converter_that_fails_is_switched_off(deploy, simulate):
    proto = model(
        "(float[1,5,2,3,4,2] x) => (float[1,5,2,3,4,2] y) { t = Tanh(x) y = Mul(t, k) }",
        k=np.full([1] * 6, 3, "f"),
    )
    bundle = deploy(proto)
    assert bundle.repairs == ["the converter failed in its own rule squeeze_nd_mul, which is now off."]
    x = noise(1, 5, 2, 3, 4, 2)
    np.testing.assert_allclose(simulate(bundle, x)[0], 3 * np.tanh(x), atol=5e-3)


@pytest.mark.usefixtures("unknown_faults")
def test_the_node_that_crashes_the_converter_is_found_and_takes_another_way(deploy):
    body = 'a = Conv(x, w) b = Tanh(a) c = Resize<mode="cubic">(b, , , size) d = Relu(c) y = Neg(d)'
    proto = model(
        f"(float[1,3,8,8] x) => (float[1,8,12,14] y) {{ {body} }}", w=floats(8, 3, 1, 1), size=[1, 8, 12, 14]
    )
    bundle = deploy(named(proto))
    assert "on node c_node (Resize), which took another way" in bundle.repairs[0]
    assert bundle.checks[0].error < 0.01


def test_a_node_that_the_converter_refuses_and_has_no_other_way_is_named(deploy):
    proto = model("(float[1,4,8] x) => (float[1,2] y) { a = Tanh(x) b = Gemm(a, a) y = Relu(b) }")
    with pytest.raises(rs.Error, match=r"node b_node.*--outputs a\b"):
        deploy(named(proto))


@pytest.mark.usefixtures("unknown_faults")
def test_a_layer_that_the_runtime_has_no_kernel_for_takes_another_way(deploy):
    bundle = deploy(named(model("(float[1,4,4,8] x) => (float[1,4,4,8] y) { y = Softsign(x) }")))
    assert bundle.repairs == ["node y_node took another way: its layer converts, then crashes the runtime."]
    assert "Softsign" not in [layer.op_type for layer in bundle.layers]


def test_an_island_that_overflows_float16_is_computed_in_float32(deploy, simulate):
    x = noise(1, 3, 6, 8)
    bundle = deploy(overflowing(), sample=x)
    assert bundle.repairs[0].startswith("node square_node overflows float16: its output square reaches")
    assert [d.action for d in bundle.decisions] == ["keep", "fused", "fused", "fused"]
    np.testing.assert_allclose(simulate(bundle, x)[0], expected(overflowing(), x)[0], rtol=0.01)


def test_an_overflow_that_has_no_fix_is_named_and_written_only_by_force(deploy, tmp_path):
    with pytest.raises(rs.BuildError, match="Node square_node overflows float16.*scale sum down.*--force"):
        deploy(overflowing(), outputs="sum")
    assert not list(tmp_path.iterdir())
    bundle = deploy(overflowing(), outputs="sum", force=True)
    assert "square_node overflows" in bundle.notes[0]
    assert "square_node overflows" in (bundle.path / "report.html").read_text()


def test_an_attention_mask_is_no_overflow(deploy):
    mask = np.triu(np.full((8, 8), np.finfo("f").min), 1)
    bundle = deploy(
        model("(float[2,8,8] x) => (float[2,8,8] y) { m = Add(x, mask) y = Softmax(m) }", mask=mask)
    )
    assert (bundle.repairs, bundle.notes, bundle.plugins) == ([], [], [])


def test_the_layers_that_int8_ruins_stay_float16(deploy, simulate):
    x = noise(1, 3, 8, 8, seed=9)
    bundle = deploy(
        with_an_outlier(), calibration=[noise(1, 3, 8, 8, seed=seed) for seed in range(4)], sample=x
    )
    assert "in int8 the error is" in bundle.repairs[0]
    assert {layer.dtype for layer in bundle.layers if layer.op_type.startswith("Conv")} == {"INT8", "FLOAT16"}
    (got,), (wanted,) = simulate(bundle, x), expected(with_an_outlier(), x)
    assert np.array_equal(got, bundle.checks[0].by_value.simulated)
    assert np.linalg.norm(got - wanted) < 0.1 * np.linalg.norm(wanted)


def test_int8_is_repaired_up_to_the_models_input(deploy):
    x = noise(1, 8, 4, 4) * np.float32([500, *[1] * 7])[:, None, None]
    w = floats(4, 8, 1, 1) * np.float32([0, *[1] * 7])[:, None, None]
    bundle = deploy(
        model("(float[1,8,4,4] x) => (float[1,4,4,4] y) { y = Conv(x, w) }", w=w), calibration=[x]
    )
    assert bundle.checks[0].error < 0.01 and not bundle.notes


def test_results_that_rounding_reorders_are_compared_sorted(deploy):
    body = "s = Add(x, offset) best, rows = TopK(s, k) picked = Gather(table, rows)"
    proto = model(
        f"(float[64] x) => (float[64] best, int64[64] rows, float[64,4] picked) {{ {body} }}",
        offset=np.float32(100),
        k=[64],
        table=floats(64, 4),
    )
    bundle = deploy(proto, sample=noise(64) / 50)
    assert bundle.checks[2].by_value.cosine < 0.5
    assert [each.compare for each in bundle.manifest.sample.outputs] == ["values", "none", "sorted"]
    assert not bundle.notes


def test_a_padded_output_is_compared_up_to_its_count(deploy, simulate):
    bundle = deploy(
        model("(float[2,5] x) => (int64[2,N] y) { p = Greater(x, zero) y = NonZero(p) }", zero=np.float32(0))
    )
    x = noise(2, 5)
    y, count, overflow = simulate(bundle, x)
    assert np.array_equal(y[:, : count[0]], np.nonzero(x > 0)) and overflow == [0]
    assert str(bundle.checks[0]) == "identical"
    assert bundle.outputs[1].name in bundle.outputs[0].how


def test_a_selection_is_refused_if_float16_ruins_its_scores(deploy):
    body = "far = Add(x, offset) scores = Sub(far, offsets) y = ArgMax<axis=1>(scores)"
    proto = model(
        f"(float[4,16] x, float[4,16] offsets) => (int64[4,1] y) {{ {body} }}", offset=np.float32(9000)
    )
    with pytest.raises(rs.BuildError, match="disagrees with the model on y.*Node scores_node loses most"):
        deploy(named(proto), sample=[noise(4, 16), np.full((4, 16), 9000)])


def test_a_spec_that_departs_from_onnx_is_caught_and_its_node_named(deploy):
    proto = named(model("(float[4,6] x) => (float[4,6] y) { s = Sign(x) y = Tanh(s) }"))
    with pytest.raises(rs.BuildError, match="other values than the ONNX model.*node s_node"):
        deploy(proto, op=wrong_sign)


@pytest.mark.parametrize(
    ("wanted", "got", "sensitivity", "refuses"),
    [
        ([1.0, 2.0], [2.0, 4.0], Sensitivity.ROUNDED, [True]),  # the cosine is 1
        ([1.0, 2.0], [1.3, 2.3], Sensitivity.ROUNDED, [False]),
        ([1.0, 2.0], [1.0, 2.0, 3.0], Sensitivity.ROUNDED, [True]),
        ([4097, 5000], [4096, 5000], Sensitivity.EXACT, [True]),
        ([1.0, 9.0], [9.0, 1.0], Sensitivity.ROUNDED, [True]),
        ([1.0, 9.0], [9.0, 1.0], Sensitivity.SELECTED, []),
    ],
)
def test_what_refuses_a_model(wanted, got, sensitivity, refuses):
    checks = outputs.compare({"y": np.array(wanted)}, [np.array(got)], [], {"y": sensitivity}, [])
    assert [concern.refuses for concern in outputs.concerns(checks, 0.0, "")] == refuses


def test_a_selection_by_wrong_scores_is_refused():
    checks = outputs.compare({"y": np.array([1, 2])}, [np.array([7, 5])], [], {"y": Sensitivity.SELECTED}, [])
    assert [concern.refuses for concern in outputs.concerns(checks, 0.8, "")] == [True]

"""Each rule beside ONNX Runtime, and where it must not apply."""

import numpy as np
import pytest

from rknn_sobel import api
from rknn_sobel.model import TensorType, open_model, plan, without_noise
from rknn_sobel.model.protos import attributes_of
from rknn_sobel.model.rewriting import When
from rknn_sobel.model.rules import all_rules
from tests.model.models import feeds_for, floats, model, op_types
from tests.model.running import assert_same_as_onnx_runtime, onnx_runtime, planned, run_plan

RULES = {rule.name: rule for rule in all_rules()}
IMAGE = "float[1,2,5,6] x"
INF = np.float32(np.inf)
WEIGHTS = {"zero": np.float32(0), "minus_inf": -INF, "one": np.int64([1]), "two": np.int64([2])}


def case(body, inputs=IMAGE, outputs="float[] y", opset=20, **weights):
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", opset, **WEIGHTS | weights)


def attention(before, inputs="", **weights):
    """As PyTorch exports it."""
    body = f"""{before} s = MatMul(x, w) t = Add(s, mask) p = Softmax(t) n = IsNaN(p) y = Where(n, zero, p)"""
    return case(body, f"float[2,8,3] x{inputs}", w=floats(3, 2), **weights)


def resize(attrs, inputs=",,,sizes", image=IMAGE, **weights):
    return case(f"y = Resize<{attrs}>(x{inputs})", image, **{"sizes": [1, 2, 8, 4]} | weights)


def recurrent(op_type, gates, attrs="", extra="", inputs="", outputs="y, h", directions=1):
    weights = {"w": floats(directions, gates * 5, 4), "r": floats(directions, gates * 5, 5)}
    weights |= {"b": floats(directions, gates * 10), "p": floats(directions, 15), "lengths": np.int32([3, 1])}
    declared = ", ".join(f"float[] {name}" for name in outputs.split(", ") if name != "unused")
    body = f"{outputs} = {op_type}<hidden_size=5{attrs}>(x, w, r, b{extra})"
    return case(body, f"float[3,2,4] x{inputs}", declared, **weights)


def loop(head, body, **weights):
    graph = (
        f"<body=g (int64 i, bool go, float[2,3] s) => (bool more, float[2,3] t, float[2,3] u) {{ {body} }}>"
    )
    return case(f"y, z = Loop({head}, x) {graph}", "float[2,3] x", "float[] y, float[] z", **weights)


BRANCHES = "<then_branch=a () => (float[] p) { p = Relu(x) }, else_branch=b () => (float[] q) { q = Neg(x) }>"
CROP = 'coordinate_transformation_mode="tf_crop_and_resize", mode="linear", extrapolation_value=7.0'
QUANTISED = {"s": np.float32(0.02), "z": np.uint8(128), "t": np.float32(0.5)}
GELU = {
    name: np.float32(v) for name, v in {"root": 2**0.5, "inverse": 0.5**0.5, "unit": 1, "half": 0.5}.items()
}
CASES = {
    "affine_grid": [case("y = AffineGrid(x, size)", "float[2,2,3] x", size=[2, 1, 4, 5])],
    "batch_norm_arithmetic": [
        case("y = BatchNormalization(x, s, s, s, v)", f"{IMAGE}, float[2] s", v=floats(2) + 2)
    ],
    "cast_like": [case("y = CastLike(x, zero)", "int64[4] x")],
    "ceil_floor": [case("y = Ceil(x)")],
    "concat_filled": [case("y = Concat<axis=2>(past, x)", past=floats(1, 2, 0, 6))],
    "dft_matmul": [
        case("y = DFT<axis=1, onesided=1>(x)", "float[2,12,1] x", opset=17),
        case("y = DFT<inverse=1>(x, n, axis)", "float[6,3,2] x", n=8, axis=0),
        case("y = DFT(x, n)", "float[2,3,9,2] x", n=4),
    ],
    "dropout_identity": [case("d, kept = Dropout(x) y = Where(kept, d, zero)")],
    "equal_infinity": [
        case(
            "m = Where(c, zero, minus_inf) p = ReduceMax(m, one) y = Equal(p, minus_inf)",
            "bool[9,2] c",
            "bool[] y",
        ),
        case("l = Relu(x) m = Log(l) y = Equal(minus_inf, m)", outputs="bool[] y"),
    ],
    "eye_like": [case("e = EyeLike<k=1>(x) y = Add(e, x)", "float[3,4] x")],
    "function_body": [
        *(case(f"y = {name}(x)") for name in ("Mish", "Softsign", "Celu<alpha=1.5>", "Shrink<bias=0.2>")),
        case("y = ReduceL1(x, two)"),
        case('y = Gelu<approximate="tanh">(x)'),
        case("y = RMSNormalization(x, w)", opset=23, w=floats(6)),
        case("y = Attention<is_causal=1>(x, x, x)", opset=23),
    ],
    "gather_elements_flat": [case("y = GatherElements<axis=1>(x, i)", "float[3,4] x, int64[3,9] i")],
    "gather_nd_flat": [
        case("y = GatherND<batch_dims=1>(x, i)", "float[2,3,4] x", i=[[[2], [-1]], [[0], [1]]])
    ],
    "gelu": [case("y = Gelu(x)")],
    "gelu_order": [
        case(f"{gate} e = Erf(d) a = Add(e, unit) {rest}", opset=18, **GELU)
        for gate, rest in [
            ("d = Div(x, root)", "h = Mul(half, a) y = Mul(x, h)"),
            ("d = Mul(inverse, x)", "h = Mul(x, half) y = Mul(h, a)"),
        ]
    ],
    "global_lp_pool": [case("y = GlobalLpPool<p=3>(x)")],
    "if_branch": [
        case(f"n = Shape<end=1>(x) c = Equal(n, {size}) y = If(c) {BRANCHES}") for size in ("one", "two")
    ],
    "loop_unroll": [
        loop("n, yes", "more = Identity(go) f = Cast<to=1>(i) t = Add(s, f) u = Mul(s, x)", n=3, yes=True),
        loop("n, yes", "more = Less(i, last) t = Tanh(s) u = Identity(t)", n=2**62, yes=True, last=1),
    ],
    "mod_division": [case(f"y = Mod<fmod={fmod}>(x, two)", "int64[20] x", "int64[] y") for fmod in (0, 1)],
    "nan_guard": [
        attention("", mask=floats(8, 2)),
        attention("", mask=np.where(floats(8, 2) > 0, 0, -INF)),
        attention("mask = Where(c, zero, minus_inf)", ", bool[2,8,2] c"),
        attention("m = Where(c, zero, minus_inf) mask = Unsqueeze(m, one)", ", bool[2,1] c"),
        attention("m = Where(c, zero, minus_inf) mask = Add(m, k)", ", bool[8,2] c", k=np.float32([0, -INF])),
    ],
    "optional_tensor": [case("o = Optional(x) e = OptionalGetElement(o) y = Neg(e)")],
    "pad_plain": [
        case("y = Pad(x, pads, zero, two)", pads=[1, 2]),
        case("y = Pad(x, pads)", pads=[0, 0, -1, 2, 0, 0, 1, -2]),
        case('y = Pad<mode="wrap">(x, pads)', pads=[0, 0, 1, 2, 0, 0, 3, 0]),
    ],
    "pow_exp": [case("y = Pow(base, x)", base=np.float32(3))],
    "qlinear_float": [
        case(
            """q = QuantizeLinear(x, s, z) r = QLinearMatMul(q, s, z, w, s, z, t, z)
            y = DequantizeLinear(r, t, z)""",
            w=np.uint8(128 + 100 * floats(6, 3)),
            **QUANTISED,
        )
    ],
    "recurrent_outputs": [
        recurrent("GRU", 3, outputs="unused, h"),
        recurrent("LSTM", 4, ', direction="bidirectional"', outputs="unused, h", directions=2),
        recurrent("LSTM", 4),
    ],
    "recurrent_unroll": [
        recurrent("RNN", 1, ', direction="bidirectional"', directions=2),
        recurrent("GRU", 3, ", clip=0.5"),
        recurrent("LSTM", 4, outputs="y, unused, c"),
        recurrent("GRU", 3, ', linear_before_reset=1, direction="reverse"', ", lengths"),
        recurrent("LSTM", 4, "", ",, h0, h0, p", ", float[1,2,5] h0", "y, h, c"),
    ],
    "resize_weights": [
        resize('mode="cubic"'),
        resize('mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1'),
        resize('mode="cubic", coordinate_transformation_mode="align_corners"'),
        resize('mode="linear", antialias=1'),
        resize('mode="linear"', ",,scales", scales=np.float32([1, 1, 1.7, 0.6])),
        resize('mode="linear"', image="float[1,2,5] x", sizes=[1, 2, 9]),
        resize('nearest_mode="ceil", axes=[3]', sizes=[11]),
        resize(CROP, ", roi,, sizes", roi=np.float32([0, 0, 0.2, 0.3, 1, 1, 1.3, 0.8])),
    ],
    "scan_unroll": [
        case(
            """y, z = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
            body=g (float[3] s, float[3] e) => (float[3] t, float[3] u) { t = Add(s, e) u = Neg(t) }>""",
            "float[3,4] x",
            "float[] y, float[] z",
            start=floats(3),
        )
    ],
    "selu": [case("y = Selu<alpha=1.2, gamma=3.0>(x)")],
    "sequence_items": [
        case(
            """e = SequenceEmpty() s = Loop(n, yes, e)
            <body=g (int64 i, bool c, seq(float[]) a) => (bool d, seq(float[]) b)
            { d = Identity(c) f = Cast<to=1>(i) t = Add(x, f) b = SequenceInsert(a, t) }>
            y = ConcatFromSequence<axis=1>(s)""",
            n=3,
            yes=True,
        ),
        case("s = SplitToSequence<axis=3>(x, n) y = SequenceAt(s, at)", n=4, at=-1),
        case("""s = SplitToSequence<axis=2, keepdims=0>(x) t = SequenceErase(s)
            y = ConcatFromSequence<axis=0, new_axis=1>(t)"""),
    ],
    "sign_where": [case("r = Relu(x) a = Add(r, r) s = Min(a, x) y = Sign(s)")],
    "split_sizes": [case("y, z = Split<axis=2, num_outputs=2>(x)", outputs="float[] y, float[] z")],
    "split_slices": [case("e, y = Split<axis=2>(x, sizes)", sizes=[0, 5])],
    "stft_conv": [
        case("y = STFT(x, step, window)", "float[2,50,1] x", step=step, window=floats(8))
        for step in (3, 4, 11)
    ],
    "tan_quotient": [case("y = Tan(x)")],
    "top_k_last": [case("y, i = TopK<axis=2>(x, two)", outputs="float[] y, int64[] i")],
    "trilu_mask": [case(f"y = Trilu<upper={upper}>(x, k)", k=1) for upper in (0, 1)],
    "zero_point": [case("q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", **QUANTISED)],
    "xor_equal": [case("y = Xor(a, b)", "bool[3,4] a, bool[4] b", "bool[] y")],
}
OLD = {
    "Softmax": case("y = Softmax<axis=2>(x)", opset=11),
    "Upsample": case('y = Upsample<mode="linear">(x, s)', opset=9, s=np.float32([1, 1, 2, 3])),
    "Resize": case("y = Resize(x, s)", opset=10, s=np.float32([1, 1, 0.6, 0.5])),
    "attributes": case(
        "a = Unsqueeze<axes=[0]>(x) b = ReduceSum<axes=[2]>(a) y = Clip<max=0.5>(b)", opset=10
    ),
    "Scatter": case("y = Scatter(x, i, x)", "float[2,2] x", opset=9, i=[[1, 0], [0, 1]]),
    "Split": case("y, z = Split<axis=3>(x)", outputs="float[] y, float[] z", opset=11),
    "Slice and Pad": case(
        "a = Slice<starts=[1], ends=[3], axes=[2]>(x) y = Pad<pads=[0,0,1,1,0,0,1,1]>(a)", opset=7
    ),
}


def rules_of(made):
    return {rule for decision in made.decisions for rule in decision.rules}


def test_every_rule_has_a_test():
    tested_below = {"fixed_noise", "global_pool_reduce", "newer_opset", "recurrent_time_first"}
    assert RULES.keys() - CASES.keys() == tested_below


@pytest.mark.parametrize(("name", "number"), [(name, at) for name in CASES for at in range(len(CASES[name]))])
def test_a_rule_keeps_the_models_values(name, number):
    proto = CASES[name][number]
    made = planned(proto, "rv1106" if RULES[name].when is When.NO_PLUGIN else "rk3588")
    assert name in rules_of(made)
    assert not made.ops or (name, number) == ("equal_infinity", 1)
    assert_same_as_onnx_runtime(proto, made)


@pytest.mark.parametrize("proto", OLD.values(), ids=OLD)
def test_an_old_model_means_the_same_at_opset_19(proto):
    made = planned(proto)
    assert [(entry.domain, entry.version) for entry in made.prepared.proto.opset_import] == [("", 19)]
    assert_same_as_onnx_runtime(proto, made)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool"])
def test_a_global_pool_that_was_seen_to_fail_becomes_a_reduction(op_type):
    proto = case(f"[pool] y = {op_type}(x)")
    made = planned(proto, avoid={"pool": "it failed"})
    assert rules_of(made) == {"global_pool_reduce"}
    assert_same_as_onnx_runtime(proto, made)


@pytest.mark.parametrize(("op_type", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_the_batch_may_come_first(op_type, gates):
    """ONNX Runtime takes only the time first."""
    first, second = (recurrent(op_type, gates, f", layout={layout}") for layout in (0, 1))
    states, last = onnx_runtime(first, feeds := feeds_for(first))
    second.graph.input[0].CopyFrom(TensorType(None, (2, 3, 4)).value_info("x"))
    ours = run_plan(made := planned(second), {"x": feeds["x"].swapaxes(0, 1)})
    assert "recurrent_time_first" in rules_of(made)
    np.testing.assert_allclose(ours[0], states.transpose(2, 0, 1, 3), atol=1e-5)
    np.testing.assert_allclose(ours[1], last.swapaxes(0, 1), atol=1e-5)
    assert all("layout" not in attributes_of(node) for node in planned(first).prepared.proto.graph.node)


def test_the_guard_stays_where_the_mask_is_an_input():
    proto = attention("", ", float[8,2] mask")
    made = planned(proto)
    assert not rules_of(made) and len(made.ops) == 1
    assert_same_as_onnx_runtime(proto, made, feeds_for(proto, mask=np.where(floats(8, 2) > 0, 0, -INF)))


def test_the_guard_goes_without_a_trace_where_no_row_is_fully_masked():
    made = planned(attention("", mask=np.float32([0, -INF])))
    assert op_types(made.prepared.proto) == ["MatMul", "Add", "Softmax", "Identity"]


@pytest.mark.parametrize("proto", [*CASES["gelu"], *CASES["gelu_order"]])
def test_gelu_has_the_order_that_the_converter_fuses(proto):
    assert op_types(planned(proto).prepared.proto) == ["Div", "Erf", "Add", "Mul", "Mul"]


@pytest.mark.parametrize(("gate", "rest"), [("Div(x, half)", "Mul(x, h)"), ("Div(x, root)", "Mul(d, h)")])
def test_what_only_looks_like_gelu_stays(gate, rest):
    proto = case(f"d = {gate} e = Erf(d) a = Add(e, unit) h = Mul(half, a) y = {rest}", **GELU)
    assert not rules_of(planned(proto))


@pytest.mark.parametrize(
    "proto",
    [case("y = DFT(x)", "float[1,4096,2] x"), case("y = STFT(x, n, w)", "float[1,40,1] x, float[8] w", n=4)],
    ids=["long", "window at run time"],
)
def test_a_transform_that_no_matrix_serves_is_compiled(proto):
    made = planned(proto)
    (ours,), (theirs,) = run_plan(made, feeds_for(proto)), onnx_runtime(proto, feeds_for(proto))
    assert len(made.ops) == 1 and not rules_of(made)
    np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def test_noise_is_drawn_once_and_the_model_to_compare_with_has_the_same():
    proto = case("n = RandomNormalLike<mean=5.0, scale=2.0>(x) y = Add(x, n)", "float[50,50] x")
    opened, feeds = open_model(proto, api.builtin_ops().values()), {"x": np.zeros((50, 50), np.float32)}
    (noise,) = run_plan(made := plan(opened), feeds)
    assert abs(noise.mean() - 5) < 0.2 and abs(noise.std() - 2) < 0.2
    assert "the same in every run" in made.notes[0]
    assert np.array_equal(onnx_runtime(without_noise(opened).proto, feeds)[0], noise)


def test_bernoulli_follows_its_probabilities():
    (draws,) = run_plan(
        planned(case("y = Bernoulli(x)", "float[3,900] x")), {"x": np.repeat([0, 0.3, 1], 900)}
    )
    np.testing.assert_allclose(draws.mean(1), [0, 0.3, 1], atol=0.05)

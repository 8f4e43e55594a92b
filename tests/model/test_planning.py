import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.model import Action, TensorType, open_model, plan, vendor
from tests.model.models import SPECS, feeds_for, floats, model, op_types, scale
from tests.model.running import assert_same_as_onnx_runtime, onnx_runtime, planned, run_plan

MIXED = model(
    """(float[3,4] x) => (float[3,4] y) {
        [relu] a = Relu(x) [mish] b = Mish(a) [atan] c = Atan(b) [asin] d = Asin(c) [fill] k = Neg(w)
        [add] y = Add(d, k)
    }""",
    w=floats(4),
)


def actions(made):
    return [decision.action.value for decision in made.decisions]


def test_each_node_gets_a_decision_with_a_reason():
    made = planned(MIXED)
    assert actions(made) == ["keep", "rewrite", "custom", "custom", "keep", "keep"]
    assert all(decision.reason for decision in made.decisions)
    assert [op.name.partition("_")[0] for op in made.ops] == ["Atan", "Asin"]
    assert made.origins["mish/Tanh_1"] == ("mish",)
    assert_same_as_onnx_runtime(MIXED, made, backend="cpu")


def test_a_generated_spec_is_a_file_for_op_and_equal_nodes_share_it(tmp_path):
    made = planned(model("(float[3,4] x) => (float[3,4] y) { a = Sinh(x) y = Sinh(a) }"))
    ((name, source),) = made.sources.items()
    (tmp_path / "spec.py").write_text(source)
    op = rs.load_op(tmp_path / "spec.py")
    assert op.name == name and np.array_equal(op(floats(3, 4)), np.sinh(floats(3, 4)))


def test_a_uniform_constant_is_no_input_of_a_generated_spec():
    graph = (
        '(int64[9,4] i, float[9,4] u) => (float[] y) { y = ScatterElements<reduction="max">(canvas, i, u) }'
    )
    proto = model(graph, canvas=np.zeros((50, 4), np.float32))
    made = planned(proto)
    assert made.prepared.nodes[0].inputs == ("i", "u")
    assert_same_as_onnx_runtime(proto, made)


def test_planning_leaves_the_model_as_it_was():
    opened = open_model(MIXED)
    first, second = (plan(opened).prepared.proto for _ in range(2))
    assert first == second and [node.op_type for node in opened.graph] == op_types(MIXED)


def test_text_from_the_model_stays_text():
    proto = model('(int64[3,3] x) => (int64[3] y) { y = Einsum<equation="ii->i">(x) }')
    proto.graph.node[0].name = nasty = '"""\nraise SystemExit é'
    proto.graph.node[0].attribute[0].s += nasty.encode()
    (source,) = planned(proto).sources.values()
    assert ascii(f"ii->i{nasty}") in source and nasty not in source


def test_a_named_op_replaces_a_node_that_would_run():
    proto = model("(float[4,5] x) => (float[4,5] y) { a = Scale(x) y = CumSum(a, k) }", k=np.int64(1))
    cum_sum = rs.load_op("CumSum")
    opened = open_model(proto, [*SPECS, cum_sum])
    assert plan(opened).ops == [scale] and plan(opened, ops=[cum_sum]).ops == [scale, cum_sum]


@pytest.mark.parametrize(("name", "count"), [("relu", 3), ("mish", 3), ("mish/Tanh_1", 3), ("atan", 2)])
def test_a_node_that_was_seen_to_fail_takes_its_next_way(name, count):
    made = planned(MIXED, avoid={name: "it failed"})
    assert len(made.ops) == count and made.prepared.proto != planned(MIXED).prepared.proto
    assert_same_as_onnx_runtime(MIXED, made)


def test_an_island_takes_in_the_nodes_between_and_becomes_one_spec():
    made = planned(MIXED, on_cpu=[{"relu", "atan"}, {"atan", "add"}])
    assert actions(made) == ["fused"] * 4 + ["keep", "fused"]
    assert list(made.origins.values()) == [("relu", "mish", "atan", "asin", "add")]
    assert_same_as_onnx_runtime(MIXED, made)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<pads=[1,0,1,2], strides=[2,1], group=2>(x, w)",
        "y = ConvTranspose<strides=[2,2], pads=[1,0,0,1]>(x, w)",
        'y = AveragePool<kernel_shape=[3,2], auto_pad="SAME_LOWER">(x)',
        "y = LayerNormalization(x, v)",
        "y = InstanceNormalization(x, c, c)",
        "y = Softmax<axis=1>(x)",
        "a, y = Split<axis=3, num_outputs=2>(x)",
        'y = Resize<mode="linear">(x,,,sizes)',
        "y = Gelu(x)",
        "y = LRN<size=3>(x)",
    ],
)
def test_what_runs_on_the_npu_can_be_computed_in_float32(body):
    weights = {"w": floats(4, 2, 3, 3), "v": floats(6), "c": floats(4), "sizes": [1, 4, 7, 9]}
    proto = model(f"(float[1,4,5,6] x) => (float[] y) {{ [node] {body} }}", 20, **weights)
    made = planned(proto, on_cpu=[{"node"}])
    assert len(made.prepared.proto.graph.node) == len(made.ops) == 1
    assert_same_as_onnx_runtime(proto, made)


@pytest.mark.parametrize(
    ("dtype", "body", "plugins"),
    [
        ("int32", "a = Mul(x, x) e = Equal(a, x) y = Where(e, a, x)", 0),
        ("uint8", "y = Max(x, x)", 0),
        ("int16", "y = Transpose(x)", 0),
        ("bool", "y = Not(x)", 0),
        ("double", "a = Exp(x) y = Add(a, x)", 0),
        ("int64", "y = Abs(x)", 1),
        ("uint8", "a = Add(x, x) y = Sub(x, a)", 2),
        ("int8", "a = Cast<to=1>(x) b = Sin(a) c = Mul(b, a) y = Cast<to=3>(c)", 1),
    ],
)
def test_the_converter_gets_only_plain_dtypes_and_the_values_stay(dtype, body, plugins):
    proto = model(f"({dtype}[4,5] x) => ({dtype}[] y) {{ {body} }}")
    made = planned(proto)
    (given,) = made.prepared.inputs
    assert given.converted.dtype in (np.float32, np.int64) and len(made.ops) == plugins
    assert given.original == TensorType.of(proto.graph.input[0].type)
    assert_same_as_onnx_runtime(proto, made)


@pytest.mark.parametrize(("first", "plugins"), [("Sin", 1), ("Relu", 0)])
def test_a_4d_arg_max_needs_a_plugin_only_in_a_model_with_no_npu_layer(first, plugins):
    proto = model(f"(float[1,5,2,3] x) => (int64[] y) {{ a = {first}(x) y = ArgMax<axis=1>(a) }}")
    assert len(planned(proto).ops) == plugins


def test_int32_indices_of_scatter_nd_are_cast():
    proto = model("(float[4,2] x, int32[1,1] i, float[1,2] u) => (float[4,2] y) { y = ScatterND(x, i, u) }")
    feeds = feeds_for(proto, i=[[2]])
    assert np.array_equal(run_plan(planned(proto), feeds)[0][2], feeds["u"][0])
    assert np.array_equal(onnx_runtime(open_model(proto).proto, feeds)[0][2], feeds["u"][0])


def test_a_quantised_model_keeps_its_quantisers():
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        v = DequantizeLinear(w, s) y = MatMul(d, v)"""
    weights = {"s": np.float32(0.1), "z": np.int8(3), "w": np.int8(9 * floats(4, 2))}
    proto = model(f"(float[3,4] x) => (float[3,2] y) {{ {body} }}", **weights)
    assert op_types(planned(proto).prepared.proto) == op_types(proto)
    assert_same_as_onnx_runtime(proto, planned(proto))


def test_names_that_abort_the_runtime_are_replaced():
    proto = model("(float[4] x, float[4] input0) => (float[4] y) { y = Add(x, input0) }")
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "图像"
    proto.graph.output[0].name = proto.graph.node[0].output[0] = "y" * 300
    made = planned(proto)
    assert made.names == {"input0_2": "图像", "output0": "y" * 300}
    assert_same_as_onnx_runtime(proto, made)


def test_outputs_that_the_converter_would_drop_are_computed():
    proto = model("(float[2,3] x) => (int64[2] s, float[2,3] x, float[2,3] y) { s = Shape(x) y = Neg(x) }")
    made = planned(proto)
    graph = made.prepared.proto.graph
    assert [made.names.get(output.name, output.name) for output in graph.output] == ["s", "x", "y"]
    assert {output.name for output in graph.output} == {node.output[0] for node in graph.node}
    assert_same_as_onnx_runtime(proto, made)


def test_an_input_of_which_only_the_shape_is_read_is_dropped():
    made = planned(
        model("(float[6] x, float[2,3] like) => (float[] y) { s = Shape(like) y = Reshape(x, s) }")
    )
    assert [each.name for each in made.prepared.inputs] == ["x"] and "values of like" in made.notes[0]


BRANCHES = (
    "<then_branch=a () => (float[6] p) { p = Relu(r) }, else_branch=b () => (float[6] q) { q = Neg(r) }>"
)
LOOP = "<body=g (int64 i, bool c, float[6] s) => (bool d, float[6] t) { d = Identity(c) t = Sin(s) }>"


@pytest.mark.parametrize(
    ("given", "body", "value"),
    [
        ("bool k", f"y = If(k) {BRANCHES}", "false"),
        ("int64 k", f"y = Loop(k, , r) {LOOP}", "3"),
        ("int64[2] k", "a = Reshape(r, k) y = Atan(a)", "2,3"),
        ("int64[1] k", "y, i = TopK(r, k)", "2"),
    ],
)
def test_what_an_input_decides_is_refused_with_the_pin_that_works(given, body, value):
    proto = model(f"(float[6] x, {given}) => (float[] y) {{ r = Exp(x) [open] {body} }}")
    made = planned(proto)
    assert [refusal.node for refusal in made.refusals] == ["open"]
    with pytest.raises(rs.InputError, match=r"node open: .* --pin k=VALUE, or .* --outputs r,"):
        _ = made.prepared
    pinned = open_model(proto, pins={"k": value})
    assert_same_as_onnx_runtime(pinned.proto, plan(pinned), {"x": floats(6)})


@pytest.mark.parametrize(
    ("body", "platform", "cause"),
    [
        ("y = Unique(r)", "rk3588", "depends on the data. End the model before it with --outputs r,"),
        ("y = my.Odd(r)", "rk3588", "no spec has its name.* rknn-sobel new Odd --from"),
        ("y = Scale<speed=1>(r)", "rk3588", r"no attribute 'speed'.* Change the spec at models\.py"),
        ("s = Cast<to=8>(r) y = Cast<to=1>(s)", "rk3588", "no string tensors"),
        ("y = Asin(r)", "rv1106", "rv1106 has no custom ops. End the model before it with --outputs r,"),
        ("y = Scale(r)", "rv1106", "rv1106 has no custom ops"),
    ],
)
def test_a_node_with_no_way_is_refused(body, platform, cause):
    proto = model(f"(float[6] x) => (float[] y) {{ r = Exp(x) {body} }}")
    made = plan(open_model(proto, SPECS), platform)
    assert made.decisions[0].action is Action.KEEP
    with pytest.raises(rs.InputError, match=cause):
        _ = made.prepared


def test_a_loop_that_is_too_long_to_unroll_is_refused(monkeypatch):
    monkeypatch.setattr(vendor, "MOST_UNROLLED_NODES", 50)
    proto = model(f"(float[6] r) => (float[6] y) {{ y = Loop(n, , r) {LOOP} }}", n=np.int64(10**9))
    assert "more than 50 nodes" in planned(proto).refusals[0].reason

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.model import fusion, open_model, plan
from tests.model.models import SPECS, feeds_for, floats, model, op_types, scale
from tests.model.running import assert_same_as_onnx_runtime, planned, run_plan

X = "float[1,8,16,16] x"


def fused(body, inputs=X, outputs="float[] y", backend="graph", feeds=None, **weights):
    """The plan, whose values are ONNX Runtime's."""
    proto = model(f"({inputs}) => ({outputs}) {{ {body} }}", **weights)
    made = planned(proto, fuse=True)
    assert_same_as_onnx_runtime(proto, made, feeds_for(proto, **feeds or {}), backend)
    return made


def layers(made):
    return [op_type.partition("_")[0] for op_type in op_types(made.prepared.proto)]


def test_our_nodes_and_the_runtimes_become_one_plugin_with_the_npu_node_that_splits_them():
    made = fused("r = Relu(x) a = Atan(r) b = Neg(a) c = Exp(b) y = Tanh(c)", backend="cpu")
    assert layers(made) == ["Relu", "cstFused", "Tanh"] and made.fused == [made.ops[0].name]
    assert [each.action.value for each in made.decisions] == ["keep", "fused", "fused", "fused", "keep"]
    assert all("fewer CPU instructions" in each.reason for each in made.decisions[1:4])
    assert "no working kernel" in made.decisions[1].reason


def test_nothing_is_fused_unless_asked_or_on_a_chip_without_plugins():
    proto = model(f"({X}) => (float[] y) {{ a = Sin(x) y = Exp(a) }}")
    assert layers(planned(proto, fuse=True)) == ["cstFused"]
    assert layers(planned(proto)) == layers(planned(proto, "rv1106", fuse=True)) == ["Sin", "Exp"]


@pytest.mark.parametrize("op_type", ["Atan", "Exp"])
def test_a_lone_node_is_as_it_was(op_type):
    proto = model(f"({X}) => (float[] y) {{ a = Neg(x) b = {op_type}(a) y = Neg(b) }}")
    assert planned(proto, fuse=True).prepared.proto == planned(proto).prepared.proto


def test_no_path_leaves_an_island_and_comes_back():
    made = fused("a = Sin(x) b = Conv(a, w) y = Max(a, b)", w=floats(8, 8, 1, 1))
    assert layers(made) == ["Sin", "Conv", "Max"]


def test_two_islands_do_not_come_to_need_each_other():
    body = """n = Neg(z) a = Sin(x) b = Cos(n) p = Conv(a, w) q = Conv(b, w) y = Max(a, q) v = Max(b, p)"""
    made = fused(body, f"{X}, float[1,8,16,16] z", "float[] y, float[] v", w=floats(8, 8, 1, 1))
    assert len(made.fused) == 1


def test_what_is_also_read_outside_stays_an_output():
    made = fused("a = Sin(x) b = Exp(a) c = Atan(b) y = Relu(a)", outputs="float[] y, float[] b, float[] c")
    assert [node.outputs for node in made.prepared.nodes] == [("a", "b", "c")]


def test_readers_of_one_tensor_share_a_plugin():
    assert layers(fused("a = Sin(x) b = Cos(x) y = Mul(a, b)")) == ["cstFused", "Mul"]


def test_a_selection_is_fused_with_its_gathers():
    body = """s = ReduceMax<keepdims=0>(x, last) v, i = TopK(s, k) u = Unsqueeze(i, last) e = Expand(u, shape)
        y = GatherElements<axis=1>(x, e)"""
    made = fused(body, "float[1,90,8] x", last=[2], k=[5], shape=[1, 5, 8])
    assert layers(made) == ["cstFused"]


@pytest.mark.parametrize(
    ("body", "inputs", "weights"),
    [
        ("a = Sin(x) y = Cos(a)", "float[4,5] x", {}),  # too little to gain
        ("a = Sin(x) y = Max(a, w)", X, {"w": floats(4, 8, 16, 16)}),
        (
            "a = Sin(x) b = Expand(a, s) c = Neg(b) y = Gather(c, i)",
            "float[1,64] x",
            {"s": [999, 64], "i": [0]},
        ),
        ("s = Sin(x) d = Div(s, k) e = Erf(d) a = Add(e, k) y = Mul(s, a)", X, {"k": np.float32(2**0.5)}),
    ],
)
def test_small_gains_weights_much_npu_work_and_gelu_are_left(body, inputs, weights):
    assert not fused(body, inputs, **weights).ops


def test_integers_that_float32_would_round_stay_out_of_plugins():
    large = np.full((64, 64), 2**24 + 1)
    body = "a = Add(x, x) b = Sub(a, x) y = Sub(b, k)"
    made = fused(body, "int64[64,64] x", "int64[] y", feeds={"x": large}, k=np.int64(2**24))
    assert not made.ops

    body = "a = Exp(x) b = Floor(a) c = Cast<to=7>(b) d = Mul(c, k) y = Add(d, c)"
    made = fused(body, outputs="int64[] y", k=np.int64(2**24))
    assert layers(made) == ["cstFused", "Mul", "Add"]
    assert run_plan(made, {"x": np.zeros((1, 8, 16, 16), np.float32)})[0].min() == 2**24 + 1


def test_a_users_spec_is_left_alone():
    body = "a = Sin(x) b = Cos(a) c = Scale<gain=3.0>(b) y = CumSum(c, k)"
    opened = open_model(model(f"({X}) => (float[] y) {{ {body} }}", k=np.int64(1)), SPECS)
    made = plan(opened, ops=[rs.load_op("CumSum")], fuse=True)
    assert layers(made) == ["cstFused", "cstScale", "cstCumSum"] and made.ops[1] is scale
    x = floats(1, 8, 16, 16)
    expected = np.cumsum(3 * np.cos(np.sin(x)), 1)
    np.testing.assert_allclose(run_plan(made, {"x": x}, "numpy")[0], expected, rtol=1e-5)


def test_an_island_that_does_not_trace_is_left(monkeypatch):
    def refuse(*_, **__):
        raise rs.UnsupportedError("no")

    monkeypatch.setattr(fusion, "trace_for", refuse)
    assert layers(fused("a = Sin(x) y = Atan(a)")) == ["Sin", "cstAtan"]

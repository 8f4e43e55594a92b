import shlex

import numpy as np
import pytest

from rknn_sobel.model import padding
from tests.model.models import feeds_for, floats, model
from tests.model.running import assert_same_as_onnx_runtime, planned, run_plan

WEIGHTS = {
    "most": [4],
    "overlap": np.float32([0.3]),
    "level": np.float32([0.1]),
    "half": np.float32(0.5),
    **{"zero": [0], "one": [1], "two": [2], "three": [3], "last": 2, "rows": [-1, 1], "six": [6, -1]},
}
NMS = "b = Abs(boxes) s = Relu(scores) [nms] kept = NonMaxSuppression(b, s, most, overlap, level)"
BOXES = "float[2,30,4] boxes, float[2,3,30] scores"
CHOSEN = "c = Greater(x, half) [pick] n = NonZero(c) i = Transpose(n) v = GatherND(x, i)"


def case(body, inputs="float[5,6] x", outputs="float[] y", opset=19):
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", opset, **WEIGHTS)


ROW_BY_ROW = {
    "boxes": case(
        f"{NMS} y = GatherND(s, kept) k = Gather<axis=1>(kept, last)", BOXES, "float[] y, int64[] k"
    ),
    "centres": case(NMS.replace("sion(", "sion<center_point_box=1>("), BOXES, "int64[] kept"),
    "the first rows": case(f"{NMS} y = Slice(kept, zero, three, zero)", BOXES, "int64[] y"),
    "torchvision": case(
        f"{NMS} k = Gather<axis=1>(kept, two) i = Squeeze<axes=[1]>(k) y = Gather<axis=1>(b, i)",
        BOXES,
        opset=11,
    ),
    "arithmetic": case(f"{CHOSEN} e = Exp(v) r = Reshape(e, rows) y = Concat<axis=1>(r, r)"),
    "a reduction of each row": case(f"{CHOSEN} f = Cast<to=1>(n) y = ReduceSum<keepdims=0>(f, zero)"),
    "Compress": case("y = Compress<axis=1>(x, c)", "float[5,6] x, bool[6] c"),
    "flat Compress": case("y = Compress(x, c)", "float[5,6] x, bool[20] c"),
}
ACROSS_ROWS = {
    "sum": "e = Exp(v) [mixes] y = ReduceSum(e)",
    "softmax": "[mixes] y = Softmax(v)",
    "count": "[mixes] s = Shape(v) y = Cast<to=1>(s)",
    "last rows": "[mixes] y = Slice(v, one, three)",
    "one row": "[mixes] y = Gather(v, zero)",
    "appended rows": "[mixes] y = Concat<axis=0>(v, level)",
    "regrouped": "[mixes] y = Reshape(v, six)",
    "scatter": "[mixes] y = ScatterND(x, i, v)",
    "outer product": "r = Reshape(v, rows) [mixes] y = Mul(r, v)",
    "a second selection": "[mixes] z = NonZero(v) y = Cast<to=1>(z)",
}


@pytest.mark.parametrize("proto", ROW_BY_ROW.values(), ids=ROW_BY_ROW)
def test_the_real_rows_are_those_of_onnx_and_the_rest_are_zeros(proto):
    made = planned(proto)
    (record,) = made.paddings
    names = [output.name for output in made.prepared.proto.graph.output]
    assert names == [*record.outputs, record.count, record.overflow] and len(made.ops) == 1
    assert_same_as_onnx_runtime(proto, made)


def test_nothing_may_be_selected():
    proto = ROW_BY_ROW["boxes"]
    results = run_plan(planned(proto), feeds_for(proto, scores=np.zeros((2, 3, 30))), "numpy")
    assert not any(result.any() for result in results)


@pytest.mark.parametrize(
    ("name", "limits", "count"),
    [
        ("arithmetic", {"_MOST_ELEMENTS": 7}, 7),
        ("boxes", {"_MOST_BOXES": 10}, 10),
        ("boxes", {"_MOST_ROUNDS": 2}, 12),
    ],
)
def test_the_flag_tells_of_results_beyond_the_bound(monkeypatch, name, limits, count):
    for limit, value in limits.items():
        monkeypatch.setattr(padding, limit, value)
    proto = ROW_BY_ROW[name]
    *_, counted, overflow = run_plan(planned(proto), feeds_for(proto, x=floats(5, 6) + 2), "numpy")
    assert (counted.item(), overflow.item()) == (count, 1)


@pytest.mark.parametrize("tail", ACROSS_ROWS.values(), ids=ACROSS_ROWS)
def test_a_node_that_padding_would_change_is_refused_with_a_cut_that_works(tail):
    proto = case(f"{CHOSEN} {tail}")
    (refusal,) = planned(proto).refusals
    assert refusal.node == "mixes" and "follows NonZero pick" in refusal.reason
    cut = shlex.split(refusal.reason.partition("--outputs ")[2].partition(", and do")[0])
    assert planned(proto, opening={"outputs": cut}).paddings

import numpy as np
import pytest
from onnx import numpy_helper

import rknn_sobel as rs
from rknn_sobel.model import TensorType, open_model, preparation, protos
from tests.model.models import SPECS, floats, model, op_types, scale_of_a_computed_shape


def prepared(graph, opset=19, **weights):
    opened = open_model(model(graph, opset, **weights), [*SPECS, rs.load_op("CumSum")])
    return preparation.prepare(opened, [node.name for node in opened.graph if opened.op_for(node)])


def declared(values):
    return [str(TensorType.of(value.type)) for value in values]


def test_a_node_gets_the_prefix_every_default_and_its_layout():
    proto = prepared("(float[4] x) => (float[4] y) { y = my.Scale<offset=7>(x) }").proto
    (node,) = proto.graph.node
    assert (node.op_type, node.domain, len(proto.opset_import)) == ("cstScale", "", 1)
    wanted = {"gain": 2.0, "offset": 7, "mode": "plain", "taps": (1, 2), "rs_layout": "NHWC"}
    assert protos.attributes_of(node).items() >= wanted.items()


def test_a_folded_input_leaves_the_model():
    graph = prepared("(float[4,5] x) => (float[4,5] y) { y = CumSum(x, a) }", a=np.int64(1)).proto.graph
    assert (graph.node[0].input, protos.attributes_of(graph.node[0])["axis"]) == (["x"], 1)
    assert not graph.initializer


@pytest.mark.parametrize(
    ("given", "converted", "nodes"),
    [
        ("uint8[1,4,5,3]", "float32 4x5x3", ["cstInvert"]),
        ("float[1,4,5,3]", "float32 4x5x3", ["cstInvert"]),
        ("int8[4,5,3]", "float32 4x5x3", ["cstInvert"]),
        ("bool[4,5,3]", "float32 4x5x3", ["cstInvert"]),
        ("uint8[2,4,5,3]", "float32 2x3x4x5", ["Transpose", "cstInvert"]),
        ("uint8[1,3,4,5]", "float32 1x3x4x5", ["cstInvert"]),
    ],
)
def test_no_input_stays_bytes_or_4d_channels_last(given, converted, nodes):
    proto = prepared(f"({given} x) => ({given} y) {{ y = Invert(x) }}").proto
    assert (declared(proto.graph.input), op_types(proto)) == ([converted], nodes)


def test_a_computed_shape_becomes_a_constant():
    opened = open_model(scale_of_a_computed_shape("Scale"), SPECS)
    proto = preparation.prepare(opened, ()).proto
    assert op_types(proto) == ["Reshape", "Scale", "Neg"]
    assert [numpy_helper.to_array(tensor).tolist() for tensor in proto.graph.initializer] == [[1, -1]]


def test_the_channels_last_input_of_a_tensorflow_model_becomes_planar():
    result = prepared(
        "(uint8[1,4,5,3] x) => (float[1,3,4,5] y) { f = Cast<to=1>(x) y = Transpose<perm=[0,3,1,2]>(f) }"
    )
    picture = floats(1, 4, 5, 3)
    assert declared(result.proto.graph.input) == ["float32 1x3x4x5"]
    assert (result.inputs[0].convert(picture) == picture.transpose(0, 3, 1, 2)).all()


def test_a_cast_to_uint8_still_drops_the_fraction():
    proto = prepared("(float[4,5,3] x) => (uint8[4,5,3] y) { b = Cast<to=2>(x) y = Invert(b) }").proto
    assert (op_types(proto), declared(proto.graph.output)) == (["Floor", "cstInvert"], ["float32 4x5x3"])


def test_wide_integers_leave_a_float_output_for_an_int64_one():
    proto = prepared("(float[4,5] x) => (float[4,5] y) { y = Energy(x) }").proto
    assert declared(proto.graph.output) == ["int64 4x5"]


@pytest.mark.parametrize("outputs", ["y", "y, unread"])
def test_an_output_that_nothing_reads_is_kept_as_an_extra_one(outputs):
    result = prepared(f"(float[4,5] x) => (float[4,5] y) {{ {outputs} = Halves(x) }}")
    assert [value.name for value in result.proto.graph.output] == list(result.proto.graph.node[0].output)
    assert len(result.proto.graph.output) == 2 and "extra output" in result.notes[0]


@pytest.mark.parametrize(
    ("graph", "opset", "cause"),
    [
        ("(float[1,H] x) => (float[1,H] y) { y = Scale(x) }", 19, r"x is \[1,H\].* --input-shape x=SHAPE"),
        ("(uint8[4] x) => (uint8[4] y) { y = Add(x, x) }", 19, "Add computes on x, which is uint8.* Cast it"),
        (
            "(float[4] x) => (float[4] y) { a = my.Odd(x) y = Scale(a) }",
            19,
            "its input a cannot be worked out",
        ),
        (
            "(float[4] x) => (float[4] y) { y = Scale(x) }",
            8,
            "opset 8, in which the converter takes no custom",
        ),
    ],
)
def test_what_cannot_be_fixed_is_refused_with_the_cause(graph, opset, cause):
    with pytest.raises(rs.InputError, match=cause):
        prepared(graph, opset)

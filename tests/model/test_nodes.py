import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.model import model_nodes
from tests.model.models import SPECS, affine, invert, model, scale


def test_each_node_has_every_attribute_in_the_specs_types():
    proto = model(
        '(float[4] x) => (float[4] y) { a = my.Scale<gain=3, mode="abs">(x) y = cstScale<taps=[5]>(a) }'
    )
    assert [node.attrs for node in model_nodes(proto, scale)] == [
        {"gain": 3.0, "offset": 0, "mode": "abs", "taps": (1, 2)},
        {"gain": 2.0, "offset": 0, "mode": "plain", "taps": (5,)},
    ]


def test_a_constant_input_becomes_the_attribute_of_its_name_in_onnx():
    proto = model(
        """(float[4,9] x) => (float[4,3] y) {
            last = Constant<value_ints=[-1]>() size = Shape(x) width = Gather(size, last)
            k = Div(width, three)
            y, places = TopK<largest=0>(x, k)
        }""",
        three=np.int64([3]),
    )
    (node,) = model_nodes(proto, rs.load_op("TopK"))
    assert (node.inputs, node.attrs["k"], node.attrs["largest"]) == (("x",), 3, 0)


@pytest.mark.parametrize(("opset", "mode"), [(16, ""), (16, '<mode="bilinear">'), (20, '<mode="linear">')])
def test_both_opsets_words_for_a_default_become_the_specs_own(opset, mode):
    op = rs.load_op("GridSample")
    proto = model(
        f"(float[1,2,4,4] x, float[1,3,3,2] g) => (float[1,2,3,3] y) {{ y = GridSample{mode}(x, g) }}", opset
    )
    assert model_nodes(proto, op)[0].attrs == op.coerce_attrs()


def test_shapes_pass_through_custom_nodes_and_computed_reshapes():
    proto = model(
        """(uint8[1,4,5,3] x) => (float[?,?,?] y) {
            a = Invert(x) b = Cast<to=1>(a) head = Shape<end=2>(b) shape = Concat<axis=0>(head, rest)
            c = Reshape(b, shape) y = Scale(c)
        }""",
        rest=np.int64([-1]),
    )
    assert model_nodes(proto, scale, SPECS)[0].input_shapes == [(1, 4, 15)]
    assert model_nodes(proto, scale)[0].input_shapes is None


@pytest.mark.parametrize(
    ("shape", "attribute", "layout", "in_spec"),
    [
        ("1,4,5,3", "", "NHWC", (1, 4, 5, 3)),
        ("4,5,3", "", "NHWC", (1, 4, 5, 3)),
        ("1,3,4,5", "", "NCHW", (1, 4, 5, 3)),
        ("1,3,5,3", "", "NHWC", (1, 3, 5, 3)),
        ("1,3,5,3", '<rs_layout="NCHW">', "NCHW", (1, 5, 3, 3)),
    ],
)
def test_the_layout_is_the_specs_unless_only_planar_fits_or_the_node_asks(shape, attribute, layout, in_spec):
    proto = model(f"(float[{shape}] x) => (float[{shape}] y) {{ y = Invert{attribute}(x) }}")
    (node,) = model_nodes(proto, invert)
    assert (node.layout, node.input_shapes) == (layout, [in_spec])


def test_skipped_inputs_at_the_end_are_dropped():
    proto = model("(float[2,3] x) => (float[2,3] y) { y = Affine(x, x) }")
    proto.graph.node[0].input.append("")
    assert model_nodes(proto, affine)[0].inputs == ("x", "x")


@pytest.mark.parametrize(
    ("op", "body", "cause"),
    [
        (scale, "y = Scale<speed=1>(x)", "no attribute 'speed'"),
        (scale, "y = Scale<offset=0.5>(x)", "'offset' takes one int"),
        (scale, "y = Scale(x, x)", r"takes 1 input\(s\)"),
        (scale, "y, z = Scale(x)", "it has 2 outputs"),
        (invert, "y = Invert(x)", "has shape 2x3, but must be uint8"),
        (affine, "y = Affine(x, , x)", "leaves out the input a"),
        ("CumSum", "y = CumSum(x, k)", "'axis' of CumSum, but is computed at run time"),
    ],
)
def test_a_node_that_its_spec_cannot_serve_is_named(op, body, cause):
    proto = model(f"(float[2,3] x, int64[1] k) => (float[2,3] y) {{ [mine] {body} }}")
    with pytest.raises(rs.InputError, match=f"node mine: .*{cause}"):
        model_nodes(proto, rs.load_op(op))


def test_shapes_pass_through_an_operator_that_only_a_function_body_defines():
    proto = model(
        "(float[2,3] x) => (float[] y) { a = GreaterOrEqual(x, x) b = Cast<to=1>(a) y = Scale(b) }", 15
    )
    assert model_nodes(proto, scale)[0].input_shapes == [(2, 3)]

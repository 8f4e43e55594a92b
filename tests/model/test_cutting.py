import numpy as np
import pytest

from rknn_sobel import InputError
from rknn_sobel.model import open_model
from tests.model.models import floats, model, op_types
from tests.model.running import onnx_runtime

CHAIN = model(
    """(float[N,3] x, float[1] gain, int64[2] shape, bool flag) => (float[?,?] y, bool z) {
        [first] a = Relu(x) b = Mul(a, gain) c = Neg(b) y = Reshape(c, shape) z = Not(flag)
    }"""
)


def described(side):
    return {name: str(tensor) for name, tensor in side.items()}


def test_outputs_cut_the_model_in_their_order_and_unused_inputs_go():
    opened = open_model(CHAIN, outputs=["b", "a"])
    assert list(opened.inputs) == ["x", "gain"] and op_types(opened.proto) == ["Relu", "Mul"]
    assert list(described(opened.outputs).items()) == [("b", "float32 1x3"), ("a", "float32 1x3")]


@pytest.mark.parametrize("shapes", [[(4, 3)], {"b": (4, 3)}, {"x": (4, 3)}])
def test_inputs_cut_the_model_and_take_shapes(shapes):
    opened = open_model(CHAIN, input_shapes=shapes, inputs=["b"], outputs=["c"])
    assert described(opened.inputs) == {"b": "float32 4x3"} and described(opened.outputs) == {
        "c": "float32 4x3"
    }
    assert np.array_equal(onnx_runtime(opened.proto, {"b": floats(4, 3)})[0], -floats(4, 3))
    assert not opened.notes


@pytest.mark.parametrize("shape", ["3,1", "[3, 1]", np.int32([3, 1]), [3.0, 1.0]])
def test_a_pinned_input_is_a_constant_that_decides_shapes(shape):
    opened = open_model(CHAIN, pins={"shape": shape, "gain": "2.5", "flag": "True"})
    y, z = onnx_runtime(opened.proto, {"x": np.float32([[1, -1, 2]])})
    assert list(opened.inputs) == ["x"] and opened.outputs["y"].shape == (3, 1)
    assert (y.ravel().tolist(), z.item()) == ([-2.5, 0, -5], False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outputs": ["first"]}, "--outputs: the model has no tensor 'first'. Did you mean a"),
        ({"inputs": ["gains"]}, "--inputs: .* Did you mean gain"),
        ({"inputs": ["c"], "outputs": ["a"]}, "no output depends on 'c'"),
        ({"pins": {"size": "1"}}, "no input 'size'"),
        ({"pins": {"gain": "lots"}}, "--pin gain: .* Give numbers"),
        ({"pins": {"gain": '"1"'}}, "--pin gain"),
        ({"pins": {"gain": ""}}, "--pin gain"),
        ({"pins": {"shape": "1.5,2"}}, "cannot hold 1.5,2"),
        ({"pins": {"flag": "2"}}, "cannot hold 2"),
        ({"pins": {"shape": "1,2,3"}}, r"int64 \[2\], but the value is 3"),
    ],
)
def test_a_wrong_name_or_value_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        open_model(CHAIN, **options)

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

from rknn_sobel import InputError
from rknn_sobel.model import TensorType, lowering, open_model, protos
from tests.model.models import floats, model, op_types


def lowered(proto):
    opened = open_model(proto)
    lowering.lower(opened)
    return opened.proto


def affine_grid(size, align):
    rank = len(size) - 2
    graph = f"(float[2,{rank},{rank + 1}] x) => (float[] y) {{ y = AffineGrid<align_corners={align}>(x, s) }}"
    return model(graph, 20, s=np.int64(size))


NEWER = {
    "new dtypes only": model("(float[2,8] x) => (float[] y) { a = Cast<to=1>(x) y = Transpose(a) }", 23),
    "two definitions": model(
        '(float[8] x) => (float[] y) { a = Gelu(x) y = Gelu<approximate="tanh">(a) }', 20
    ),
    "changed meaning": model(
        "(float[1,4,3,3] x) => (float[] y) { y = GroupNormalization<num_groups=2>(x, w, w) }", 21, w=floats(4)
    ),
    "renamed value": model(
        '(float[1,2,4,5] x) => (float[] y) { y = GridSample<mode="linear">(x, g) }', 20, g=floats(1, 3, 3, 2)
    ),
    "grid": affine_grid((2, 1, 4, 5), 0),
    "aligned grid": affine_grid((2, 1, 4, 5), 1),
    "volume grid": affine_grid((2, 1, 3, 4, 5), 0),
}


@pytest.mark.parametrize("proto", NEWER.values(), ids=NEWER)
def test_a_newer_model_computes_the_same_at_opset_19(proto):
    older = lowered(proto)
    feeds = {"x": floats(*TensorType.of(proto.graph.input[0].type).shape)}
    (result,) = onnxruntime.InferenceSession(older.SerializeToString()).run(None, feeds)
    assert [(entry.domain, entry.version) for entry in older.opset_import] == [("", 19)]
    np.testing.assert_allclose(result, ReferenceEvaluator(proto).run(None, feeds)[0], atol=1e-5)


def test_an_older_model_keeps_its_opset_and_nodes():
    older = lowered(model("(float[2] x) => (float[2] y) { y = Relu(x) }", 11))
    assert (protos.opset_of(older), op_types(older)) == (11, ["Relu"])


@pytest.mark.parametrize("body", ["y = DFT(x)", "y = AffineGrid(x, size)"])
def test_a_node_with_no_older_form_is_refused(body):
    with pytest.raises(InputError, match=r"node late: .* has no form in opset 19.* Export the model at"):
        lowered(model(f"(float[1,2,3] x, int64[4] size) => (float[] y) {{ [late] {body} }}", 20))


def test_the_canonical_form_keeps_a_constants_dtype_and_rank():
    proto = model(
        "() => (float a, int64[2] b) { a = Constant<value_float=0.5>() b = Constant<value_ints=[1,2]>() }"
    )
    a, b = (onnx.numpy_helper.to_array(node.attribute[0].t) for node in lowered(proto).graph.node)
    assert (a.dtype, a.tolist(), b.dtype, b.tolist()) == (np.float32, 0.5, np.int64, [1, 2])

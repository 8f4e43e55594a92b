import pytest

import rknn_sobel as rs
from rknn_sobel import api
from rknn_sobel.model import STACKS, TensorType, model_nodes, one_node_model, protos
from tests.model.models import SPECS, energy, scale

SOBEL = rs.load_op("SobelCustom")


@pytest.mark.parametrize(
    ("op", "stack", "shape", "op_type", "opset", "types"),
    [
        (SOBEL, "ascend", (1, 8, 9, 3), "SobelCustom", 11, ["uint8 1x8x9x3", "uint8 1x1x6x7"]),
        (SOBEL, "rknn", (1, 8, 9, 3), "cstSobelCustom", 19, ["float32 8x9x3", "float32 1x1x6x7"]),
        (SOBEL, "rknn", (2, 8, 9, 3), "cstSobelCustom", 19, ["float32 2x3x8x9", "float32 2x1x6x7"]),
        (energy, "rknn", (8, 9), "cstEnergy", 19, ["float32 8x9", "int64 8x9"]),
    ],
)
def test_each_stack_gets_its_own_form(op, stack, shape, op_type, opset, types):
    proto = one_node_model(op, stack, [shape])
    assert (proto.graph.node[0].op_type, protos.opset_of(proto)) == (op_type, opset)
    assert [str(TensorType.of(v.type)) for v in (*proto.graph.input, *proto.graph.output)] == types


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("op", [*SPECS, *api.builtin_ops().values()], ids=lambda op: op.name)
def test_the_node_reads_back_as_its_spec(op, stack):
    (node,) = model_nodes(one_node_model(op, stack), op)
    assert (node.attrs, node.input_shapes) == (op.coerce_attrs(), op.example_shapes())


def test_attributes_survive_an_empty_tuple_included():
    attrs = {"gain": 0.5, "offset": -3, "mode": 'é "x"', "taps": ()}
    assert model_nodes(one_node_model(scale, "rknn", attrs=attrs), scale)[0].attrs == attrs


def test_an_unknown_stack_is_refused():
    with pytest.raises(rs.InputError, match="Choose one of rknn, ascend"):
        one_node_model(SOBEL, "cuda")

from pathlib import Path

import onnx
import onnx.parser
import pytest

from rknn_sobel import InputError
from rknn_sobel.model import load_model, open_model
from tests.model.models import SPECS, floats, model, op_types, sobel_between_convs

WHOLE = sobel_between_convs().SerializeToString()


def damaged(change):
    proto = sobel_between_convs()
    change(proto.graph)
    return proto.SerializeToString()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "is not an ONNX model"),
        (WHOLE[:-40], "is cut short"),
        (onnx.ModelProto(ir_version=9).SerializeToString(), "is not an ONNX model with nodes"),
        (WHOLE.replace(b"edges", b"\xffdges"), "is damaged"),
        (damaged(lambda graph: graph.initializer[0].dims.append(7)), "is damaged"),
        (damaged(lambda graph: setattr(graph.input[0].type.tensor_type, "elem_type", 99)), "is damaged"),
    ],
    ids=["empty", "picture", "cut", "no graph", "name", "weight", "dtype"],
)
def test_a_file_that_is_no_model_is_named_with_the_cause_and_a_log(tmp_path, data, cause):
    (path := tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(InputError, match=f"m.onnx: .*{cause}") as refusal:
        load_model(path)
    assert cause in Path(str(refusal.value).partition("The full log is ")[2][:-1]).read_text()


def test_a_missing_file_a_folder_and_a_converted_model_are_told_apart(tmp_path):
    (tmp_path / "m.rknn").write_bytes(b"RKNN" + bytes(60))
    for name, cause in [("no.onnx", "No such file"), ("", "Is a directory"), ("m.rknn", "converted RKNN")]:
        with pytest.raises(InputError, match=cause):
            load_model(tmp_path / name)


def test_external_data_is_read_in_or_named(tmp_path):
    path, data = tmp_path / "m.onnx", tmp_path / "m.data"
    onnx.save(sobel_between_convs(), path, save_as_external_data=True, location=data.name, size_threshold=0)
    loaded = load_model(path)
    data.write_bytes(data.read_bytes()[:-8])
    with pytest.raises(InputError, match=r"m\.data, cannot be read.*The full log is"):
        load_model(path)
    data.unlink()
    with pytest.raises(InputError, match=r"m\.data, is missing.*The full log is"):
        load_model(path)
    assert (onnx.numpy_helper.to_array(loaded.graph.initializer[1]) == floats(4, 1, 3, 3) / 9).all()


def test_nodes_get_names_of_their_own_and_dead_ones_go():
    proto = model("(float[2] x) => (float[2] y) { [n] a = Relu(x) [n] b = Neg(a) dead = Abs(b) y = Exp(b) }")
    before = proto.SerializeToString()
    assert [node.name for node in load_model(proto).graph.node] == ["n", "n_1", "Exp_3"]
    assert proto.SerializeToString() == before


def test_a_weight_that_is_listed_as_an_input_is_not_one():
    proto = model("(float[2] x, float[2] w) => (float[2] y) { y = Add(x, w) }", w=floats(2))
    assert [value.name for value in load_model(proto).graph.input] == ["x"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [("y = Neg(a) a = Relu(x)", "reads 'a', which no earlier node"), ("a = Relu(x)", "no node writes")],
)
def test_a_broken_graph_is_refused(body, cause):
    with pytest.raises(InputError, match=cause):
        load_model(model(f"(float[2] x) => (float[2] y) {{ {body} }}"))


def test_functions_are_inlined_unless_a_spec_stands_for_them():
    proto = model(
        """(float[2] x) => (float[2] y) { y = my.Scale(x) }
        <domain: "my", opset_import: ["": 19]> Scale (a) => (b) { b = Add(a, a) }"""
    )
    assert op_types(open_model(proto).proto) == ["Add"]
    assert op_types(open_model(proto, SPECS).proto) == ["Scale"]


DYNAMIC = model("(float[N,3,H,W] x, float[N,1,1,1] k) => (float[N,3,H,W] y) { y = Mul(x, k) }")


@pytest.mark.parametrize("shapes", [[(1, 3, 4, 5)], {"x": (1, 3, 4, 5)}])
def test_input_shapes_go_by_order_or_by_name_and_a_batch_is_1(shapes):
    opened = open_model(DYNAMIC, input_shapes=shapes)
    assert opened.tensors["y"].shape == (1, 3, 4, 5)
    assert opened.notes == ["input k is [N,1,1,1]: its batch is taken as 1 (see --input-shape)."]


def test_another_size_than_the_models_own_replaces_its_declared_shapes():
    proto = model("(float[2,3] x) => (float[2,3] y) { y = Scale(x) }")
    assert open_model(proto, SPECS, [(4, 5)]).tensors["y"].shape == (4, 5)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [([(1,)] * 3, "3 shapes are given"), ({"z": (1,)}, "no input 'z'"), ([(3, 4)], "cannot be 3x4")],
)
def test_wrong_input_shapes_are_refused(shapes, cause):
    with pytest.raises(InputError, match=cause):
        open_model(DYNAMIC, input_shapes=shapes)


def test_an_output_that_is_listed_twice_is_one():
    proto = model("(float[2] x) => (float[2] y, float[2] z, float[2] y) { y = Neg(x) z = Abs(x) }")
    assert [value.name for value in load_model(proto).graph.output] == ["y", "z"]

"""``rknn-sobel new``: what it writes must load, fit the model's nodes, and test itself."""

import runpy

import numpy as np
import onnx
import onnx.parser
import pytest

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.model import model_nodes


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_model(graph, edit=lambda node: None):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19, "acme": 1]> model {graph}')
    edit(model.graph.node[0])
    onnx.save(model, "m.onnx")


def spec_for(graph, stem, *flags):
    """The spec that is written, which must stand for each of its nodes."""
    make_model(graph)
    assert main(["new", "--from", "m.onnx", *flags]) == 0
    op = rs.load_op(f"{stem}.py")
    if "..." not in repr(op):
        assert model_nodes("m.onnx", op)
    return op


def signatures(op):
    return {tensor.name: str(tensor) for tensor in (*op.inputs, *op.outputs)}


def give_body(path, body):
    path.write_text(path.read_text().partition("    raise NotImplementedError")[0] + f"    return {body}\n")


def test_the_starter_passes_its_own_test(tmp_path, capsys):
    assert main(["new", "BrightSpots", "-o", "my ops"]) == 0
    assert "pytest 'my ops/test_bright_spots.py'" in capsys.readouterr().out
    written = runpy.run_path("my ops/test_bright_spots.py")
    written["test_known_values"]()
    rs.check(written["op"], ["numpy"])
    assert written["op"].name == "BrightSpots"
    assert written["op"].compile("cpu")(np.full((1, 2, 2, 3), 200, np.uint8)).min() == 255


@pytest.mark.parametrize("name", ["Random", "If", "Numpy", "TestPattern"])
def test_a_file_never_hides_a_module_or_passes_for_a_test(name, tmp_path):
    assert main(["new", name]) == 0
    (spec,) = tmp_path.glob("op_*.py")
    assert rs.load_op(spec).name == name


@pytest.mark.parametrize("arguments", [[], ["my-op"], ["../Up"], ["Größe"], ["--from", "missing.onnx"]])
def test_bad_usage_gets_one_line(arguments, tmp_path, capsys):
    assert main(["new", *arguments]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_nothing_is_written_if_a_file_is_there(tmp_path, capsys):
    (tmp_path / "test_mine.py").write_text("my edits")
    assert main(["new", "Mine"]) == 2
    assert "test_mine.py: exists" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my edits"]


def test_a_custom_node_gives_its_shapes_dtypes_and_attributes():
    graph = """(float[1,3,8,9] a, int64[4] b) => (float16[1,8,9] c, uint8[2] d) {
        c, d = acme.cstMix <gain=0.1, count=3, mode="fast", taps=[1.5, 2.0], names=["x"]> (a, b) }"""
    op = spec_for(graph, "mix")
    assert signatures(op) == {
        "x1": "float32[1,3,8,9]",
        "x2": "int64[4]",
        "y1": "float16[1,8,9]",
        "y2": "uint8[2]",
    }
    wanted = {"gain": float(np.float32(0.1)), "count": 3, "mode": "fast", "taps": (1.5, 2.0), "names": ("x",)}
    assert op.coerce_attrs() == wanted
    assert "gain: float = 0.1," in op.source_file.read_text()
    with pytest.raises(rs.SpecError, match="write the body of Mix"):
        rs.check(op, ["numpy"])


def test_one_spec_serves_all_nodes_of_a_type():
    graph = """(float[1,3,8,9] a, float[1,5,8,4] b) => (float[1,3,8,9] c, float[1,5,8,4] d) {
        c = acme.Mix <gain=2.0> (a)
        d = acme.Mix <shift=1> (b, b) }"""
    op = spec_for(graph, "mix")
    assert str(op.inputs[0]) == str(op.outputs[0]) == "float32[1,C,8,W]"
    assert [tensor.optional for tensor in op.inputs] == [False, True]
    assert op.coerce_attrs() == {"gain": 2.0, "shift": 1}


def test_what_the_model_leaves_open_stays_open():
    graph = "(float[1,3,h,w] a) => (float[1,3,p,q] c) { b = acme.First (a)\n c = acme.Second (b) }"
    assert signatures(spec_for(graph, "first")) == {"x": "float32[1,3,H,W]", "y": "float32[...]"}
    assert str(rs.load_op("second.py").inputs[0]) == "float32[...]"


def test_the_test_of_a_standard_operator_holds_the_spec_to_onnx(tmp_path):
    graph = "(float[2,3,4] a) => (float[2,1,4] b) <int64[1] along = {1}> { b = ReduceProd (a, along) }"
    assert spec_for(graph, "reduce_prod").coerce_attrs()["axes"] == (1,)
    draft = (tmp_path / "reduce_prod.py").read_text()

    def run_tests(body):
        (tmp_path / "reduce_prod.py").write_text(draft)
        give_body(tmp_path / "reduce_prod.py", body)
        written = runpy.run_path("test_reduce_prod.py")
        (node,) = written["NODES"]
        written["test_output_shapes_are_the_models"](node)
        written["test_values_are_those_of_onnx"](node)

    run_tests("x.prod(axes, keepdims=True)")
    with pytest.raises(AssertionError, match="Not equal"):
        run_tests("x.sum(axes, keepdims=True)")


def test_nodes_that_run_or_are_covered_get_no_spec_unless_named(tmp_path, capsys):
    make_model("(float[1,3,8,8] a) => (float[1,3,8,8] c) { b = Atan (a)\n c = Relu (b) }")
    assert main(["new", "--from", "m.onnx"]) == 0
    assert "nothing was written" in capsys.readouterr().out
    assert main(["new", "Relu", "--from", "m.onnx"]) == 0
    assert sorted(path.name for path in tmp_path.glob("*.py")) == ["relu.py", "test_relu.py"]


def test_a_spec_that_the_user_has_is_not_written_again(tmp_path):
    graph = "(float[4] a) => (float[4] c) { b = acme.First (a)\n c = acme.Second (b) }"
    spec_for(graph, "first", "First")
    give_body(tmp_path / "first.py", "x")
    assert str(spec_for(graph, "second", "--op", "first.py").inputs[0]) == "float32[4]"


def test_text_from_the_model_stays_text():
    nasty = '"""\'\\\n{{ 1 }} é \U0001f600 \x7f'

    def edit(node):
        node.name = nasty
        node.attribute.extend(map(onnx.helper.make_attribute, ("label", "limit"), (nasty, float("inf"))))

    make_model("(float[4] a) => (float[4] b) { b = acme.Mix (a) }", edit)
    assert main(["new", "--from", "m.onnx"]) == 0
    written = runpy.run_path("test_mix.py")
    assert written["op"].coerce_attrs() == {"label": nasty, "limit": np.inf}
    assert list(written["NODES"]) == [nasty]


@pytest.mark.parametrize(
    "edit",
    [
        lambda node: setattr(node, "op_type", "../Up"),
        lambda node: node.attribute.append(onnx.helper.make_attribute("lambda", 1.0)),
        lambda node: node.attribute.append(onnx.helper.make_attribute("a=print(1)", 1.0)),
        lambda node: node.ClearField("input"),
    ],
)
def test_a_node_that_no_spec_can_stand_for_is_named_and_the_others_are_done(edit, tmp_path, capsys):
    make_model("(float[4] a) => (float[4] b, float[4] c) { b = acme.Odd (a)\n c = acme.Plain (a) }", edit)
    assert main(["new", "--from", "m.onnx"]) == 2
    assert "no spec can stand for node" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.glob("*.py")) == ["plain.py", "test_plain.py"]


def test_the_next_step_is_deploy_and_never_scan(capsys):
    make_model("(float[4] a) => (float[4] c) { c = Mish (a) }")
    assert main(["new", "--from", "m.onnx"]) == 0
    printed = capsys.readouterr().out
    assert "rknn-sobel deploy m.onnx --op mish.py -o m_bundle" in printed and "scan" not in printed
    assert "Only convert needs a spec for Mish" in printed

import os

import pytest

from rknn_sobel import load_op
from rknn_sobel.model import load_model, model_nodes


def test_the_default_op_for_each_stack(command):
    assert "cstSobelCustom(x: float32 8x9x3)" in command("onnx --stack rknn --shape 1x8x9x3 -o r.onnx")
    assert " SobelCustom(x: uint8 1x8x9x3)" in command("onnx --stack ascend --shape 1x8x9x3 -o a.onnx")
    assert [load_model(f"{n}.onnx").graph.node[0].op_type[:3] for n in "ra"] == ["cst", "Sob"]


def test_an_op_with_two_inputs_and_an_attribute(command):
    command("onnx --op GridSample --attr mode=nearest --stack rknn --shape 1x2x4x5 --shape 1x6x7x2 -o m.onnx")
    (node,) = model_nodes("m.onnx", load_op("GridSample"))
    assert (node.attrs["mode"], node.input_shapes) == ("nearest", [(1, 2, 4, 5), (1, 6, 7, 2)])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shape 1x2x9x3", "too small"),
        ("--shape 1x8x9x4", "must be uint8[N,H,W,3]"),
        ("--shape 1x8x9x3 --shape 1x8x9x3", "takes 1 input"),
        ("--shape big", "is not a shape"),
        ("--attr k=1", "no attribute 'k'"),
    ],
)
def test_bad_usage_leaves_no_file(command, flags, cause):
    assert cause in command(f"onnx --stack rknn {flags} -o m.onnx", 2)
    assert not os.listdir()


def test_only_a_model_is_written_over(command, tmp_path):
    for name in ("ops.py", "m.onnx"):
        (tmp_path / name).write_text("mine")
    assert "is not an .onnx file" in command("onnx --stack rknn -o ops.py", 2)
    assert (tmp_path / "ops.py").read_text() == "mine"
    command("onnx --stack rknn -o m.onnx")
    assert load_model("m.onnx").graph.node

import json
import sys

import onnx
import pytest

from rknn_sobel.rknn import standin
from tests.model.models import model
from tests.model.operators import OPERATORS

pytestmark = pytest.mark.usefixtures("no_toolkit")

MIXED = model(
    "(float[N,4] x) => (float[N,4] y) { a = Relu(x) [arc] b = Atan(a) c = Erf(b) [mine] y = my.Scale(c) }"
)
SCALE = "--op tests.model.models:Scale"


def test_with_no_toolkit_the_table_answers_and_says_so(command):
    onnx.save(MIXED, "my model.onnx")
    report = command("scan 'my model.onnx' --input-shape 2x4")
    assert "4 node(s): 1 on the NPU, 1 on the CPU, 2 that will not run." in report
    assert "not asked: our table" in report and "rknn-sobel convert --setup" in report
    assert "Atan (arc)\n  converts, then crashes the runtime [table]\n  covered by the spec Atan" in report
    assert "Scale (mine)\n  is not an ONNX operator [table]\n  not covered" in report
    assert report.endswith("Next: rknn-sobel new --from 'my model.onnx' --input-shape 2x4\n")


def test_json_lists_every_node_and_the_next_command(command):
    onnx.save(MIXED, "m.onnx")
    answer = json.loads(command(f"scan m.onnx {SCALE} --platform RK3566 --table --json"))
    assert [(n["verdict"], n["needs_custom_op"], n["covered_by"]) for n in answer["nodes"]] == [
        ("npu", False, None),
        ("crashes", True, "Atan"),
        ("cpu", False, None),
        ("custom", True, "Scale"),
    ]
    assert (answer["converter"], answer["runtime"]) == (None, None)
    assert "its batch is taken as 1" in answer["notes"][0]
    assert answer["next"] == f"rknn-sobel convert m.onnx {SCALE} --platform rk3566 -o m.rknn"


def test_the_plan_is_printed_and_leads_to_deploy(command):
    onnx.save(model("(float[2,4] x) => (float[2,4] y) { [m] a = Mish(x) [s] y = Asin(a) }"), "m.onnx")
    report, answer = command("scan m.onnx"), json.loads(command("scan m.onnx --json"))
    assert "plan       1 rewrite, 1 custom" in report
    assert "deploy rewrites it" in report and "deploy generates a spec for it" in report
    assert [(node["action"], node["rules"]) for node in answer["nodes"]] == [
        ("rewrite", ["function_body"]),
        ("custom", []),
    ]
    assert answer["next"] == "rknn-sobel deploy m.onnx --platform rk3588 -o m_bundle"
    assert report.endswith(f"Next: {answer['next']}\n")


def test_on_a_chip_with_no_custom_ops_no_spec_covers_a_node_and_the_named_cut_works(command):
    onnx.save(model("(float[2,4] x) => (float[2,4] y) { a = Mish(x) y = Atan(a) }"), "m.onnx")
    report = command("scan m.onnx --platform rv1106")
    assert "deploy rewrites it" in report and "covered by" not in report and "Next:" not in report
    assert "rv1106 has no custom ops. End the model before it with --outputs a," in report
    report = command("scan m.onnx --platform rv1106 --outputs a")
    assert report.endswith("Next: rknn-sobel deploy m.onnx --outputs a --platform rv1106 -o m_bundle\n")


def test_a_spec_that_does_not_fit_is_not_sent_back_to_new(command):
    onnx.save(model("(float[4] x) => (float[4] y) { y = Scale<speed=1>(x) }"), "m.onnx")
    report = command(f"scan m.onnx {SCALE}")
    assert "Change the spec at models.py" in report and "rknn-sobel new" not in report


def test_a_shape_that_depends_on_the_data_has_no_next_command(command):
    onnx.save(OPERATORS["Unique"][0], "m.onnx")
    report = command("scan m.onnx")
    assert "Compute it in the application" in report and "Next:" not in report


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("notes.txt", 2, "notes.txt: is not an ONNX model"),
        ("m.onnx --platform rk1", 2, "unknown platform"),
        ("m.onnx --input-shape x=2x4 --input-shape 2x4", 2, "Name all, or none"),
        ("m.onnx --runtime notes.txt", 2, "notes.txt"),
        ("m.onnx --toolkit-python nowhere", 1, "is not a program"),
        (f"m.onnx --toolkit-python {sys.executable}", 1, "cannot run rknn-toolkit2"),
    ],
)
def test_failures_get_one_line(command, tmp_path, flags, status, cause):
    onnx.save(MIXED, "m.onnx")
    (tmp_path / "notes.txt").write_text("not a model")
    assert cause in command(f"scan {flags}", status)


def test_the_stand_in_is_no_runtime_to_ask(command):
    onnx.save(MIXED, "m.onnx")
    assert "is the stand-in" in command(f"scan m.onnx --runtime {standin.library()}", 2)

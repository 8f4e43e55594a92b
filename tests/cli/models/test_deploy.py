import json
import os
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from rknn_sobel.deploy import deployment, driver
from rknn_sobel.rknn.converter import toolkit as toolkit_module
from tests.deploy.models import convolution, expected
from tests.deploy.test_destination import contents
from tests.model.models import model, pictures


@pytest.fixture(autouse=True)
def warm_toolkit(toolkit, monkeypatch):
    """Each command would start its own, which takes seconds."""

    class Shared(toolkit_module.Toolkit):
        def __new__(cls, python=None):
            return toolkit

    monkeypatch.setattr(type(toolkit), "__exit__", lambda *_: None)
    monkeypatch.setattr(deployment, "Toolkit", Shared)
    monkeypatch.setattr(toolkit_module, "Toolkit", Shared)


def test_deploy_as_rockchips_guides_write_things_and_simulate(command):
    proto = convolution("H,W")
    proto.graph.output[0].name = proto.graph.node[1].output[0] = "/head/y:0"
    onnx.save(proto, "m.onnx")
    os.mkdir("data")
    picture = (4 * (pictures(8, 10, 3) - 170)).astype(np.uint8)
    Image.fromarray(picture).save("data/a 1.png")
    Path("data/dataset.txt").write_bytes(b'\xef\xbb\xbf"./a 1.png"\r\n\r\n')
    report = command(
        "deploy m.onnx -o out --platform RK3588S --arch ARM64 --input-shape '[1, 3, 8, 10]' "
        "--calibration data/dataset.txt --mean '[[0, 0, 0]]' --std '[255, 255, 255]'"
    )
    assert "Wrote out for rk3588 (aarch64)" in report and "NPU int8" in report
    assert "passed as 1x8x10x3 with fmt NHWC" in report and "Not checked: that the model loads" in report

    np.savez("x.npz", x=picture.transpose(2, 0, 1)[None])
    (wanted,) = expected(proto, picture.transpose(2, 0, 1)[None] / np.float32(255))
    for source in ("x.npz", "'data/a 1.png'"):
        assert "the simulator of rknn-toolkit2" in command(f"run --model out --simulate {source} -o y.npz")
        np.testing.assert_allclose(np.load("y.npz")["/head/y:0"], wanted, atol=0.03)
    assert "--simulate needs none" in command("run --model out x.npz -o y.npz", 1)


def test_a_failed_or_interrupted_deploy_leaves_the_bundle_as_it_was(command, monkeypatch):
    onnx.save(convolution(), "m.onnx")
    found = json.loads(command("deploy m.onnx -o out --json"))
    assert (found["format"], found["checks"][0]["output"]) == (1, "y") and found["checks"][0][
        "cosine"
    ] > 0.999
    onnx.save(model("(float[4] x) => (float[4] y) { y = Mul(x, k) }", k=np.float32(1e9)), "large.onnx")
    before = contents(Path())
    assert "overflows float16" in command("deploy large.onnx -o out", 1)
    monkeypatch.setattr(driver.Driver, "_build_and_try", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert "interrupted" in command("deploy m.onnx -o out --platform rk3568", 130)
    assert contents(Path()) == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("deploy m.onnx -o .", "is the current folder"),
        ("deploy m.onnx -o out --config level", "Write it as NAME=VALUE"),
        ("deploy m.onnx -o out --backend gpu", "there is no 'gpu' plugin"),
        ("deploy m.onnx -o out --platform rk3399", "unknown platform"),
        ("deploy m.onnx -o out --runtime m.onnx", "m.onnx: is not"),
        ("deploy m.onnx -o out --sample gone.npz", "gone.npz: no such file"),
        ("deploy m.onnx -o out --calibration gone.txt", "gone.txt: cannot be listed"),
        (
            "convert m.onnx -o m.rknn --input-shape x=1x3x8x8 --input-shape x=1x3x4x4",
            "Only deploy takes several",
        ),
        ("run --model . -o y.npz", "is not a bundle"),
        ("run --model m.onnx --simulate -o y.npz", "--simulate runs a bundle"),
        ("run --backend Atan=cpu -o y.npz", "is for the ops of a --model"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, line, cause):
    onnx.save(convolution(), "m.onnx")
    assert cause in command(line, 2)
    assert os.listdir() == ["m.onnx"]

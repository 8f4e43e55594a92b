import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import rknn_sobel as rs
from rknn_sobel.model import protos, vendor
from rknn_sobel.rknn import board, converter, elf
from tests.model.models import model, pictures, sobel_between_convs


def next_command(report):
    return report.splitlines()[-1].removeprefix("Next:").strip()


def test_a_pytorch_model_goes_through_scan_convert_and_build(command, toolkit):
    subprocess.run([toolkit.python, Path(__file__).with_name("export_torch.py")], check=True)
    assert protos.opset_of(onnx.load("warp.onnx")) > vendor.HIGHEST_OPSET

    scanned = command("scan warp.onnx")
    assert "1 that will not run" in scanned
    assert "crashes the runtime [converter]\n  covered by the spec GridSample" in scanned
    assert next_command(scanned).startswith("rknn-sobel deploy warp.onnx")
    converted = command(json.loads(command("scan warp.onnx --json"))["next"])
    assert "float32 1x3x24x32, passed as 1x24x32x3 with fmt NHWC" in converted
    assert board.inspect_model("warp.rknn").op_types == ("cstGridSample",)
    command(next_command(converted))
    assert elf.library_arch(Path("plugins/librkcst_gridsample.so").read_bytes(), "", "") == "aarch64"

    ops, sample = [rs.load_op("GridSample")], [np.load("x.npy")]
    (comparison,) = converter.convert(
        "warp.onnx", "again.rknn", ops, sample=sample, toolkit=toolkit
    ).comparisons
    # Neighbours differ by up to 1, and a float16 grid is off by hundredths of a pixel.
    np.testing.assert_allclose(comparison.simulated, np.load("y.npy"), atol=0.04)


@pytest.mark.usefixtures("toolkit")
def test_int8_from_a_folder_of_pictures_of_any_size(command):
    onnx.save(sobel_between_convs(), "m.onnx")
    os.mkdir("bilder ü")
    for size in (20, 50):
        Image.fromarray(pictures(size, 40, 3).astype(np.uint8)).save(f"bilder ü/{size} px.png")
    report = command("convert m.onnx --calibration 'bilder ü' --platform rk3568 -o out/m.rknn")
    assert "NPU int8" in report and "on the first calibration sample" in report
    assert board.inspect_model("out/m.rknn") == board.ModelInfo("rk3568", ("cstSobelCustom",))


@pytest.mark.usefixtures("toolkit")
def test_a_users_spec_that_does_not_compile_gets_the_numpy_plugin(command):
    Path("ops.py").write_text(
        "import numpy as np\nimport rknn_sobel as rs\n"
        '@rs.op("Sorted", {"x": "float32[H,W]"}, {"y": "float32[H,W]"})\n'
        "def ordered(x): return np.sort_complex(x).real.astype(x.dtype)\n"
    )
    onnx.save(model("(float[H,W] x) => (float[H,W] y) { y = my.Sorted(x) }"), "m.onnx")
    np.save("x.npy", np.float32([[3, 1, 2]]))
    report = command("convert m.onnx --op ops.py --input-shape x=1x3 --sample x.npy -o m.rknn")
    assert "on the sample:\n  y: identical" in report
    flags = "--op ops.py --backend numpy --arch aarch64 --model m.onnx --input-shape x=1x3"
    assert next_command(report) == f"rknn-sobel build {flags} -o plugins"


@pytest.mark.usefixtures("no_toolkit")
@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("m.onnx -o m.rknn", 1, "Run: rknn-sobel convert --setup"),
        ("m.onnx", 2, "needs a model and a file to write"),
        ("m.onnx --setup", 2, "Run it alone"),
        ("m.onnx -o m.onnx", 2, "not the name of an .rknn file"),
        ("gone.onnx -o m.rknn", 2, "gone.onnx: cannot be read"),
        ("m.onnx -o m.rknn --mean a,b", 2, "not a list of numbers"),
        ("m.onnx -o m.rknn --calibration .", 2, "holds no images or .npy files"),
        ("m.onnx -o m.rknn --op Sobel8", 2, "has no Sobel8 or cstSobel8 node"),
    ],
)
def test_failures_get_one_line_and_write_nothing(command, flags, status, cause):
    onnx.save(sobel_between_convs(), "m.onnx")
    assert cause in command(f"convert {flags}", status)
    assert os.listdir() == ["m.onnx"]

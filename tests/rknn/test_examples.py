import os
import runpy
import subprocess
import sys
import types
from pathlib import Path

import cv2
import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.rknn import bundle_tools, manifest, standin
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import write_bytes
from tests.rknn.plugin.common import SOBEL, build_host
from tests.rknn.runtime import fake_lite
from tests.rknn.specs import pixels

EXAMPLES = Path(__file__).parents[2] / "examples"
X = pixels(1, 20, 30, 3) // 8


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").write_bytes(rs.one_node_model(SOBEL, [X.shape]))
    return tmp_path / "model"


def test_the_c_host_runs_each_plugin(tmp_path, model):
    build_host(EXAMPLES / "host.c", tmp_path)
    X.tofile(tmp_path / "x.bin")
    for backend in ("cpu", "opencl", "numpy"):
        subprocess.run(
            ["./host", model, build_plugin(SOBEL, backend), "x.bin", backend], cwd=tmp_path, check=True
        )
        np.testing.assert_array_equal(np.fromfile(tmp_path / backend, np.float32), SOBEL(X).ravel())


def test_the_python_host(run_example):
    printed = run_example("register_plugin.py", build_plugin(SOBEL, "cpu"))
    assert printed == "(1, 1, 478, 638) from the stand-in runtime; equal to the spec: True\n"


def test_hand_written_callbacks(run_example):
    assert run_example("callbacks.py") == "4.0\n6.0\n7.0\ncstRunningAverage:average0 is done\n"


def test_a_hand_written_kernel(run_example):
    assert run_example("opencl_kernel.py").startswith("[[20.0, 10.0, 0.0], [50.0, 40.0, 30.0]] on ")


def test_rknnlite(run_example, monkeypatch, tmp_path, model):
    monkeypatch.setitem(sys.modules, "rknnlite", types.ModuleType("rknnlite"))
    monkeypatch.setitem(sys.modules, "rknnlite.api", fake_lite)
    np.save(tmp_path / "x.npy", X)
    run_example("with_rknnlite.py", model, build_plugin(SOBEL, "cpu"), tmp_path / "x.npy", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), SOBEL(X))


DETECT = EXAMPLES / "detect"


@rs.op("Spots", inputs={"x": "float32[1,3,640,640]"}, outputs={"head": "float32[1,7,100]"})
def spots(x):
    """Stands for a detector: a wide box at each point of a grid, with the colour there as its scores."""
    colours = x[0, :, 32::64, 32::64].reshape(3, 100) / np.float32(256) - np.float32(0.5)
    down, across = np.mgrid[32:640:64, 32:640:64].reshape(2, 100).astype(np.float32)
    boxes = np.stack([across, down, np.full(100, 400, np.float32), np.full(100, 100, np.float32)])
    return np.concatenate([boxes, colours])[None]


def test_the_detectors_in_c_and_python_print_what_the_specs_give(tmp_path):
    specs = [EXAMPLES / "ops/nv12_to_rgb.py", DETECT / "letterbox.py", DETECT / "decode.py"]
    to_rgb, letterbox, decode = map(rs.load_op, specs)
    for spec in specs:
        assert main(["build", "--standalone", "--op", str(spec), "-o", str(tmp_path)]) == 0
    x, head = standin.Tensor("x", (1, 3, 640, 640)), standin.Tensor("head", (1, 7, 100))
    model = standin.build_model([x], [head], [standin.Node("cstSpots", "n", [x], [head])], nhwc_inputs=True)
    bundle = tmp_path / "bundle"
    write_bytes(bundle / "model.rknn", model)
    write_bytes(bundle / "plugins/librkcst_spots.so", build_plugin(spots, "cpu").read_bytes())
    bundle_tools.add_to(bundle, "host")
    inputs = (manifest.Tensor("x", "float32", (x.shape,), "x", (x.shape,), "float32", "NHWC", True),)
    outputs = (manifest.Tensor("head", "float32", (head.shape,), "head", (head.shape,)),)
    plugins = (manifest.Plugin("plugins/librkcst_spots.so", "cstSpots", "cpu"),)
    manifest.write(bundle, manifest.Manifest("rk3588", toolchain.resolve_arch(), inputs, outputs, plugins))

    frames, wanted = pixels(7, 1, 90, 80), ""
    for number, frame in enumerate(frames):
        square = letterbox(to_rgb(frame[:, :60], frame[:, 60:].reshape(1, 30, 40, 2))[0])
        found = spots(square.transpose(2, 0, 1)[None].astype(np.float32))
        objects = decode(found)
        assert 0 < np.count_nonzero(objects[:, 4]) < np.count_nonzero(found[0, 4:].max(axis=0) > 0.25)
        for *box, score, label in objects[objects[:, 4] > 0]:
            corners = " ".join(f"{at:.0f}" for at in (np.array(box) - [0, 80, 0, 80]) / 8)
            wanted += f"frame {number}: class {label:.0f}, score {score:.2f}, at {corners}\n"

    link = ["-I", tmp_path, "-L", tmp_path, "-L", bundle / "lib", "-Wl,--no-as-needed", "-lrs_bundle"]
    program = build_host(
        DETECT / "detect.c", tmp_path, *link, "-lnv12torgb", "-lletterbox", "-ldecode", "-lm"
    )
    environment = os.environ | {"LD_LIBRARY_PATH": f"{tmp_path}:{bundle}/lib"}
    for command in ([program, bundle], [sys.executable, DETECT / "detect.py", bundle, tmp_path]):
        assert (
            subprocess.check_output([*command, "80", "60"], input=frames.tobytes(), env=environment).decode()
            == wanted
        )


def test_the_letterbox_is_within_two_levels_of_opencvs():
    x = pixels(96, 170, 3)
    y = rs.load_op(DETECT / "letterbox.py")(x, size=100)
    wanted = cv2.copyMakeBorder(cv2.resize(x, (100, 56)), 22, 22, 0, 0, cv2.BORDER_CONSTANT, value=[114] * 3)
    assert np.abs(y.astype(int) - wanted).max() <= 2

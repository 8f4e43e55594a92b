import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, standin
from rknn_sobel.support.scene import scene
from tests.cli.run.common import PICTURE, SOBEL, assert_fine, assert_refused, edges, pixels


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ((), "cpu plugin, in the stand-in runtime"),
        (("--backend", "numpy"), "numpy plugin, in the stand-in runtime"),
        (
            ("--backend", "opencl", "--device", "0"),
            "opencl plugin, in the stand-in runtime, on the OpenCL device",
        ),
        (("--backend", "ascend", "--soc", "ascend910b"), "emulator (ascend910b)"),
    ],
)
def test_each_backend_gives_the_picture_and_says_where_it_ran(run, flags, told):
    ran = run("in.png", "-o", "out.png", *flags)
    assert_fine(ran)
    assert told in ran.out and np.array_equal(pixels("out.png"), edges(PICTURE))


def test_with_no_input_it_runs_on_the_test_scene(run):
    assert_fine(run("-o", "out.png"))
    assert pixels("out.png").shape == (478, 638)
    assert_fine(run("--shape", "1x40x50x3", "-o", "out.png"))
    assert np.array_equal(pixels("out.png"), edges(scene(40, 50)))


def test_what_cannot_be_traced_is_refused_by_line_and_runs_on_numpy(run):
    np.save("x.npy", np.float32([3, 1, 2]))
    assert_refused(run("x.npy", "--op", "ops.py:Sorted", "-o", "y.npy"), "ops.py:", "--backend numpy")
    assert_fine(run("x.npy", "--op", "ops.py:Sorted", "--backend", "numpy", "-o", "y.npy"))
    assert np.load("y.npy").tolist() == [1, 2, 3]


def test_a_spec_that_raises_inside_its_plugin_gives_one_line(run):
    np.save("x.npy", np.float32([13, 1]))
    ran = run("x.npy", "--op", "ops.py:Sorted", "--backend", "numpy", "-o", "y.npy")
    assert_refused(ran, "x.npy", "ops.py:", "unlucky")
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (("--soc", "kirinx90"), "--backend ascend"),
        (("--backend", "ascend", "--soc", "z80"), "z80"),
        (("--device", "0"), "--backend opencl"),
        (("--backend", "opencl", "--device", "no such"), "no OpenCL device matches"),
        (("--model", "in.png"), "not a .rknn model"),
        (("--attr", "level=1"), "no attribute"),
        (("--range", "7"), "not a range"),
    ],
)
def test_bad_flags_are_refused(run, flags, word):
    assert_refused(run("in.png", "-o", "out.png", *flags), word)


@pytest.mark.parametrize("shape", [(30, 44, 3), (1, 3, 30, 44)])
def test_a_model_gets_the_picture_in_its_own_layout(run, monkeypatch, shape):
    # The stand-in and a model for it take the place of Rockchip's, which tests/contract covers.
    Path("m.rknn").write_bytes(rs.one_node_model(SOBEL, [shape]))
    monkeypatch.setattr(board, "inspect_model", lambda _: board.ModelInfo(None, (SOBEL.op_type,)))
    monkeypatch.setenv("RKNN_SOBEL_RUNTIME", str(standin.library()))
    ran = run("in.png", "--model", "m.rknn", "-o", "y.npy")
    assert_fine(ran)
    assert "m.rknn ran with the cpu plugin of SobelCustom, in the stand-in" in ran.out
    np.testing.assert_array_equal(np.load("y.npy"), SOBEL(PICTURE[None]), strict=True)
    np.save("small.npy", PICTURE[:9])
    assert_refused(run("small.npy", "--model", "m.rknn", "-o", "z.npy"), "small.npy", "--input-shape")


def test_a_cached_run_imports_no_compiler_and_a_terminal_gets_a_progress_bar(run):
    assert_fine(run("in.png", "-o", "out.png"))
    heavy = "{'rknn_sobel.cpu.source', 'cv2', 'onnx', 'pyopencl'}"
    script = f"import sys; from rknn_sobel.cli.main import main; main(); print(sys.modules.keys() & {heavy})"
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    done = subprocess.run(
        [sys.executable, "-c", script, "run", ".", "-o", "out"],
        stdout=subprocess.PIPE,
        stderr=theirs,
        check=True,
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"0/2" in terminal.read(4096)
    assert done.stdout.endswith(b"set()\n")

import runpy
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.plugin import build_plugin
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

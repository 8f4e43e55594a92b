"""Finding, setting up and driving the toolkit's interpreter."""

import sys
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import converter
from rknn_sobel.rknn.converter import install
from tests.model.models import model


def log_of(error):
    return Path(str(error).partition("The full log is ")[2].removesuffix(".")).read_text()


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A machine on which nothing is set up. Gives the folder that the set-up fills."""
    monkeypatch.delenv(install.VARIABLE, raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data" / "rknn-sobel" / "toolkit"


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """The set-up's Python only notes its arguments, and its pip fails while a file called offline exists."""
    python = script(
        tmp_path / "python",
        f"""echo "$*" >> '{tmp_path}/calls'
        if [ "$2" = venv ]; then mkdir -p "$4/bin" && cp "$0" "$4/bin/python"; fi
        if [ "$2" = pip ] && [ -e '{tmp_path}/offline' ]; then echo "ERROR: no network"; exit 1; fi""",
    )
    monkeypatch.setattr(install, "_base_python", lambda: str(python))
    return lambda: (tmp_path / "calls").read_text().splitlines()


def test_a_missing_toolkit_names_the_command_that_sets_it_up(home):
    with pytest.raises(rs.ToolMissingError, match="Run: rknn-sobel convert --setup"):
        converter.Toolkit()


def test_the_set_up_runs_once_and_is_then_found(home, calls):
    assert converter.set_up() == converter.set_up() == converter.find_toolkit() == home / "bin" / "python"
    make, toolkit, needs, start = calls()
    assert make == f"-m venv --clear {home}" and toolkit.endswith(f"--no-deps {install.TOOLKIT}")
    assert "numpy<=1.26.4" in needs and "rknn.api" in start


def test_a_set_up_that_failed_does_not_count_and_can_be_repeated(home, calls, tmp_path):
    (tmp_path / "offline").touch()
    with pytest.raises(
        rs.BuildError, match=r"while installing rknn-toolkit2.*: ERROR: no network"
    ) as failure:
        converter.set_up()
    assert "no network" in log_of(failure.value)
    with pytest.raises(rs.ToolMissingError):
        converter.find_toolkit()
    (tmp_path / "offline").unlink()
    assert converter.set_up() == converter.find_toolkit()


def test_the_argument_goes_before_the_variable_and_either_may_be_a_folder(tmp_path, monkeypatch):
    first, second = (script(tmp_path / name / "bin" / "python", "") for name in "ab")
    monkeypatch.setenv(install.VARIABLE, str(tmp_path / "b"))
    assert (converter.find_toolkit(first), converter.find_toolkit()) == (first, second)
    with pytest.raises(rs.ToolMissingError, match=r"--toolkit-python names .*gone, which is not a program"):
        converter.find_toolkit(tmp_path / "gone")


def test_a_python_without_the_toolkit_is_refused_with_its_log():
    with pytest.raises(
        rs.ToolMissingError, match=r"cannot run rknn-toolkit2 .*No module named 'rknn'"
    ) as failure:
        converter.Toolkit(sys.executable)
    assert "Traceback" in log_of(failure.value)


def test_a_crash_on_starting_is_reported(tmp_path):
    with pytest.raises(rs.ToolMissingError, match=r"cannot run rknn-toolkit2 \(Segmentation fault\)"):
        converter.Toolkit(script(tmp_path / "python", "kill -SEGV $$"))


def test_a_crash_of_the_converter_gets_its_cause_and_log_and_the_next_job_runs(convert):
    aborts = model(
        '(float[1,4,8,8] x, float[1,4] box) => (float[1,4,1,1] y) { y = RoiAlign<mode="max">(x, box, i) }',
        i=np.int64([0]),
    )
    with pytest.raises(rs.BuildError, match=r"crashed \(Aborted\): Meet unsupported mode") as crash:
        convert(aborts)
    assert "rknn-toolkit2 version" in log_of(crash.value)
    assert convert(model("(float[4] x) => (float[4] y) { y = Relu(x) }")).path.exists()


def test_a_failure_of_the_converter_gets_one_line_of_its_traceback(convert):
    with pytest.raises(rs.BuildError, match=r"converter failed: .*does not have rank 2") as failure:
        convert(model("(float[1,4,8] x) => (float[1,2] y) { y = Gemm(x, x) }"))
    assert "Traceback" not in str(failure.value) and "Traceback" in log_of(failure.value)

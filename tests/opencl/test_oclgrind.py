"""The kernels on odd sizes in oclgrind, which checks every access."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rknn_sobel.opencl.devices import DEVICE_VARIABLE


def grind(tmp_path, *arguments, group=1024):
    """What the run printed, and oclgrind's log."""
    log = tmp_path / "oclgrind.log"
    options = ["--data-races", "--uniform-writes", "--max-errors", "20", "--num-threads", "1", "--log", log]
    options += ["--max-wgsize", str(group)]
    done = subprocess.run(
        ["oclgrind", *options, sys.executable, "-m", "tests.opencl.under_oclgrind", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {DEVICE_VARIABLE: "Oclgrind", "PYOPENCL_NO_CACHE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, log.read_text()


@pytest.mark.parametrize(
    ("group", "device_type"),
    [
        ("stencils", "gpu"),
        ("stencils", "cpu"),
        ("structures", "gpu"),
        ("operations", "gpu"),
        ("teams", "gpu"),
        pytest.param("teams", "cpu", marks=pytest.mark.long),
        pytest.param("structures", "cpu", marks=pytest.mark.long),
        pytest.param("operations", "cpu", marks=pytest.mark.long),
    ],
)
def test_no_bad_access_no_race_and_no_wrong_result(tmp_path, group, device_type):
    printed, log = grind(tmp_path, group, device_type)
    assert log == ""
    assert re.fullmatch(r"[1-9]\d* ops ran\n", printed)


@pytest.mark.long
def test_a_device_that_allows_only_small_groups(tmp_path):
    assert grind(tmp_path, "teams", "gpu", group=6) == ("5 ops ran\n", "")


def test_it_catches_stores_that_run_past_a_row(tmp_path):
    _, log = grind(tmp_path, "stencils", "gpu", "count >= N", "count > 0")
    assert "Invalid write" in log and "data race" in log

import os
import subprocess
import sys

import pytest

from rknn_sobel.cli.main import main
from rknn_sobel.support import toolchain


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["--version"], ["build", "--standalone", "--op", "Sobel8", "-o", "."]])
def test_stdout_on_a_full_disk_gets_one_line(tmp_path, arguments, unbuffered):
    command, environment = (
        [sys.executable, "-m", "rknn_sobel", *arguments],
        os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("rknn-sobel: standard output")
    assert "No space left on device" in done.stderr


def test_a_compiler_that_runs_out_of_room_gets_one_line(tmp_path, monkeypatch, capsys):
    (zig := tmp_path / "zig").write_text("#!/bin/sh\necho 'error: unable to write: NoSpaceLeft' >&2; exit 1")
    zig.chmod(0o755)
    monkeypatch.setattr(toolchain, "zig_path", lambda: zig)
    monkeypatch.setenv("RKNN_SOBEL_CACHE", str(tmp_path / "cache"))
    assert main(["build", "--op", "Sobel8", "-o", str(tmp_path)]) == 1
    assert (
        capsys.readouterr()
        .err.splitlines()[-1]
        .startswith(f"rknn-sobel: the build cache {tmp_path}/cache cannot")
    )

"""Follows docs/tutorial.md: saves each file, types each command, and compares what is printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "tutorial.md"
BLOCK = re.compile(r"(?:Save this as `(?P<file>\S+)`[^`]*)?```(?P<kind>\w+)\n(?P<text>.*?)```", re.DOTALL)
# The programs of this interpreter, whether or not its scripts are on PATH.
PROGRAMS = {"python": [], "pytest": ["-m", "pytest"], "rknn-sobel": ["-m", "rknn_sobel"]}


def type_in(command, shown, folder, environment):
    """In what the page shows, "..." stands for any text."""
    program, *arguments = command.split()
    words = [sys.executable, *PROGRAMS[program], *arguments]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), f"{command}\n{done.stdout}"


def test_the_tutorial(toolkit, tmp_path):
    environment = {**os.environ, "RKNN_TOOLKIT_PYTHON": str(toolkit.python)}
    environment.pop("RKNN_SOBEL_RUNTIME", None)
    for block in BLOCK.finditer(PAGE.read_text()):
        if block["kind"] == "python":
            (tmp_path / block["file"]).write_text(block["text"])
            continue
        assert block["kind"] == "console"
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block["text"], re.MULTILINE):
            type_in(command, shown, tmp_path, environment)
    assert b"cstShrink" in (tmp_path / "bundle" / "model.rknn").read_bytes()
    assert (tmp_path / "bundle" / "plugins" / "librkcst_shrink.so").is_file()
    assert (tmp_path / "shrink_ascend" / "op_kernel" / "shrink_custom.cpp").is_file()

"""The download needs a Debian mirror, so only the refusals are tested here. tests/contract uses the root."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "make-arm64-root.sh"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "name the folder"),
        (["--fast", "root"], 2, "unknown option --fast"),
        (["root", "--suite"], 2, "--suite needs a value"),
        (["mine"], 2, "mine exists"),
        (["--mirror", "file:/nowhere", "--suite", "stable", "root"], 1, "The full log is"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = tmp_path / "a folder"
    (folder / "mine").mkdir(parents=True)
    done = subprocess.run([SCRIPT, *arguments], cwd=folder, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert cause in done.stderr
    assert [entry.name for entry in folder.iterdir()] == ["mine"]

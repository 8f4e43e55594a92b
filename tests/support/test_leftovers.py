import subprocess
import sys

from rknn_sobel.support import leftovers
from rknn_sobel.support.files import write_bytes

WRITER = """
import sys
from pathlib import Path
from rknn_sobel.support import files, leftovers
folder = Path(sys.argv[1])
with files.atomic_path(folder / "out.npy") as file, leftovers.unfinished(folder, is_folder=True) as frames:
    file.write_text("new"), (frames / "0.png").write_text("frame")
    print(flush=True)
    input()
"""


def writer(folder):
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    process.stdout.readline()
    return process


def test_the_next_write_removes_what_a_killed_run_left_and_nothing_else(tmp_path):
    theirs = {"film.mkv.part", ".notes.part", ".0123456789ab.partial"}
    for name in theirs:
        (tmp_path / name).write_text("a user's")
    killed, living = writer(tmp_path), writer(tmp_path)
    killed.kill(), killed.communicate()
    assert len(list(tmp_path.iterdir())) == len(theirs) + 4
    write_bytes(tmp_path / "other.png", b"")
    assert len(list(tmp_path.iterdir())) == len(theirs) + 3
    living.communicate(b"\n")
    assert {path.name for path in tmp_path.iterdir()} == {*theirs, "other.png", "out.npy"}
    assert (tmp_path / "out.npy").read_text() == "new"


def test_with_no_locks_nothing_is_taken_for_abandoned(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(37, "No locks available")

    monkeypatch.setattr(leftovers.fcntl, "flock", unsupported)
    (tmp_path / ".0123456789ab.part.npy").touch()
    write_bytes(tmp_path / "out", b"x")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".0123456789ab.part.npy", "out"]

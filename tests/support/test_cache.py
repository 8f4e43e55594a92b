import os
import signal
import subprocess
import sys

import pytest

import rknn_sobel as rs
from rknn_sobel.support.cache import MOST_LOGS, cached, log_path

BUILDER = """
import os, sys, time
from rknn_sobel.support.cache import cached

def build(folder):
    (folder / "file").write_text("half")
    print("building")
    if sys.argv[1] == "killed":
        os.kill(os.getpid(), 9)
    time.sleep(0.3)
    (folder / "file").write_text("whole")

print((cached("kind", ["key"], build) / "file").read_text())
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RKNN_SOBEL_CACHE", str(tmp_path))
    return tmp_path


def builder(fate):
    return subprocess.Popen([sys.executable, "-c", BUILDER, fate], stdout=subprocess.PIPE, text=True)


def test_concurrent_processes_build_once():
    said = [process.communicate()[0].split() for process in [builder("lives") for _ in range(4)]]
    assert sorted(said) == [["building", "whole"], ["whole"], ["whole"], ["whole"]]


def test_a_killed_build_is_done_again_and_swept_up(cache):
    killed = builder("killed")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    assert builder("lives").communicate()[0].split() == ["building", "whole"]
    assert not list(cache.glob("kind/*.part*"))


def test_a_truncated_entry_is_built_again():
    def entry():
        return cached("kind", ["key"], lambda folder: (folder / "file").write_text("whole")) / "file"

    entry().write_text("wh")
    assert entry().read_text() == "whole"


def test_a_cache_that_cannot_be_written_is_named(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("RKNN_SOBEL_CACHE", str(cache / "file"))
    with pytest.raises(rs.BuildError, match="Set RKNN_SOBEL_CACHE"):
        cached("kind", ["key"], print)


def test_old_logs_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setenv("RKNN_SOBEL_CACHE", str(tmp_path))
    logs = []
    for age in range(MOST_LOGS + 5):
        logs.append(log_path("tool"))
        os.utime(logs[-1], (age, age))
    assert set((tmp_path / "logs").iterdir()) == set(logs[5:])

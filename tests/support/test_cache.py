import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rknn_sobel as rs
from rknn_sobel.support import toolchain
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


@pytest.mark.parametrize("name", ["file", "inner/file", ".checksums.json"])
def test_an_entry_full_of_zeros_is_built_again(name):
    def build(folder):
        (folder / "inner").mkdir()
        (folder / "file").write_text("whole"), (folder / "inner/file").write_text("whole")

    path = cached("kind", ["key"], build) / name
    good = path.read_bytes()
    path.write_bytes(bytes(len(good)))
    assert (cached("kind", ["key"], build) / name).read_bytes() == good


def test_objects_that_the_compiler_kept_are_built_again_too(cache, tmp_path_factory, monkeypatch):
    monkeypatch.delenv("ZIG_GLOBAL_CACHE_DIR", raising=False)
    folder = tmp_path_factory.mktemp("c")
    (folder / "a.c").write_text("int answer(void) { return 42; }")
    command = ["-shared", "-O2", "-s", "-nostdlib", folder / "a.c", "-o"]
    toolchain.cc([*command, folder / "first.so"])
    objects = list(cache.rglob("*.o"))
    assert objects
    for path in objects:
        path.write_bytes(bytes(path.stat().st_size))
    toolchain.cc([*command, folder / "second.so"])
    assert ctypes.CDLL(str(folder / "second.so")).answer() == 42


def test_a_build_of_another_key_sweeps_up_too(cache):
    builder("killed").communicate()
    assert list(cache.glob("kind/*.part*"))
    cached("kind", ["other"], print)
    assert not list(cache.glob("kind/*.part*"))


def test_a_full_disk_is_named_and_leaves_nothing(cache):
    with pytest.raises(
        rs.BuildError, match=r"cannot be written \(No space left on device\). Set RKNN_SOBEL_CACHE"
    ):
        cached("kind", ["key"], lambda _: Path("/dev/full").write_text("whole"))
    assert [path.suffix for path in cache.glob("kind/*")] in ([], [".lock"])


def test_old_logs_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setenv("RKNN_SOBEL_CACHE", str(tmp_path))
    logs = []
    for age in range(MOST_LOGS + 5):
        logs.append(log_path("tool"))
        os.utime(logs[-1], (age, age))
    assert set((tmp_path / "logs").iterdir()) == set(logs[5:])

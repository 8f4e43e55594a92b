import os
import signal
import subprocess
import sys

import pytest

from rknn_sobel.deploy import destination
from rknn_sobel.errors import InputError
from rknn_sobel.rknn import manifest

TENSOR = manifest.Tensor("x", "float32", ((1,),), "x", ((1,),))


def write(out, **files):
    with destination.replacing(out) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)
        manifest.write(folder, manifest.Manifest("rk3588", "aarch64", (TENSOR,), (TENSOR,)))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def out(tmp_path):
    write(tmp_path / "out", old="1", both="1")
    return tmp_path / "out"


@pytest.mark.parametrize("can_exchange", [True, False])
def test_an_earlier_bundle_is_replaced_whole_and_the_users_own_files_stay(out, monkeypatch, can_exchange):
    monkeypatch.setattr(destination, "_RENAME_EXCHANGE", 2 if can_exchange else 1 << 20)
    (out / "results").mkdir()
    (out / "results/y.npz").write_text("mine")
    write(out, both="2")
    assert contents(out).keys() == {"both", "manifest.json", "results/y.npz"}
    assert ((out / "both").read_text(), os.listdir(out.parent)) == ("2", ["out"])


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failure_while_writing_leaves_all_as_it_was(out, error):
    before = contents(out.parent)
    with pytest.raises((KeyboardInterrupt, InputError)), destination.replacing(out) as folder:
        (folder / "both").write_text("half")
        raise error
    assert contents(out.parent) == before


def test_a_kill_leaves_the_bundle_and_the_next_deploy_sweeps_up(out):
    before = contents(out)
    script = (
        "import os, sys\nfrom rknn_sobel.deploy import destination\n"
        "with destination.replacing(sys.argv[1]) as folder: (folder / 'both').touch(); "
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, out], check=False).returncode == -signal.SIGKILL
    assert contents(out) == before and len(os.listdir(out.parent)) == 2
    write(out, both="2")
    assert os.listdir(out.parent) == ["out"]


def test_an_edited_file_is_never_overwritten(out):
    (out / "old").write_text("edited")
    with pytest.raises(InputError, match="old: was changed after deploy wrote it"):
        write(out, both="2")
    assert (out / "old").read_text() == "edited"


def test_a_link_to_a_bundle_stays_a_link(out):
    (link := out.with_name("link")).symlink_to(out)
    write(link, both="2")
    assert link.is_symlink() and (out / "both").read_text() == "2"


def test_what_is_no_bundle_is_not_replaced(out, monkeypatch):
    for path, cause in [
        (out.parent, "is no bundle"),
        (out / "old", "is a file"),
        (out / "old/in", "is a file"),
    ]:
        with pytest.raises(InputError, match=cause):
            destination.check(path)
    monkeypatch.chdir(out)
    with pytest.raises(InputError, match="is the current folder"):
        destination.check(".")

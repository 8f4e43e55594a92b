"""Plugins and Ascend C projects that the release made still load, and pass ``check``."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rknn_sobel as rs
from rknn_sobel.ascend.folder import RECORD
from rknn_sobel.ascend.project import Project, write_project
from rknn_sobel.rknn.plugin import BACKENDS
from rknn_sobel.verify import runners

RELEASE = "83f733e"
SOBEL = rs.load_op("SobelCustom")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Runs the release's command line, taken from this repository's history."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=Path(__file__).parents[2], capture_output=True, check=False
    )
    if archive.returncode:
        reason = f"this copy's git history lacks {RELEASE}. Run: git fetch --unshallow"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)

    def run(*arguments):  # -m looks in the working directory first
        subprocess.run([sys.executable, "-m", "rknn_sobel", *arguments], cwd=folder, check=True)

    return run


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_released_plugin_passes_check(released, backend, tmp_path, monkeypatch):
    plugin = tmp_path / "released.so"
    released("build", "--backend", backend, "-o", plugin)
    monkeypatch.setattr(runners.PluginRunner, "build", lambda *_: plugin)
    report = rs.check(SOBEL, [backend])
    assert report.results[-1].cases == report.cases > 0


@pytest.fixture
def project(released, tmp_path):
    released("ascend", "--shape", "1x8x8x3", "--app", "-o", tmp_path / "project")
    return tmp_path / "project"


def test_a_released_project_passes_check(project):
    report = rs.check(SOBEL, project=project)
    assert report.results[-1].cases == report.cases > 0


def test_a_released_project_can_be_generated_over_and_keeps_its_owners_files(project):
    (project / "notes.txt").write_text("mine")
    write_project(SOBEL, project, shapes=[(1, 9, 9, 3)])
    found = {
        str(path.relative_to(project)): path.read_bytes() for path in project.rglob("*") if path.is_file()
    }
    assert found.pop("notes.txt") == b"mine" and found.pop(RECORD)
    assert found == Project(SOBEL, shapes=[(1, 9, 9, 3)]).files()


def test_an_edit_to_a_released_project_is_not_overwritten(project):
    (project / "README.md").write_text("mine")
    with pytest.raises(rs.InputError, match=r"your edits to README\.md"):
        write_project(SOBEL, project)

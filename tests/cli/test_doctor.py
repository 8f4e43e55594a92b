import json
import os
import subprocess
import sys

import pytest

from rknn_sobel.cli import doctor
from rknn_sobel.cli.main import main
from rknn_sobel.rknn import standin


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    """No runtime, no root and no toolkit, which would take seconds to start."""
    for name in ("RKNN_SOBEL_RUNTIME", "RKNN_SOBEL_SYSROOT", "RKNN_TOOLKIT_PYTHON"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


@pytest.fixture
def examine(capsys):
    def run(*arguments, status=0):
        assert main(["doctor", "--json", *map(str, arguments)]) == status
        return {finding["name"]: finding for finding in json.loads(capsys.readouterr().out)}

    return run


def test_it_finds_what_the_other_tests_use(examine):
    findings = examine()
    missing = {name for name, finding in findings.items() if not finding["ok"]}
    assert missing == {"RKNN toolkit", "RKNN runtime", "arm64 root", "Board"}
    assert findings["OpenCL devices"]["detail"].startswith("0: ")


def test_each_lack_comes_with_its_command_and_is_no_failure(tmp_path):
    standin.library()
    environment = {**os.environ, "PATH": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path)}
    command = [sys.executable, "-m", "rknn_sobel", "doctor"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    missing = [line for line in done.stdout.splitlines() if line.startswith("missing")]
    for name, fix in [
        ("OpenCL devices", "pocl-opencl-icd"),
        ("RKNN toolkit", "rknn-sobel convert --setup"),
        ("RKNN runtime", "RKNN_SOBEL_RUNTIME"),
        ("qemu, armhf", "apt install qemu-user"),
        ("arm64 root", "make-arm64-root.sh"),
    ]:
        assert any(name in line and fix in line for line in missing), name


def test_a_runtime_is_described_with_the_way_that_it_runs(examine):
    finding = examine("--runtime", standin.library("aarch64"))["RKNN runtime"]
    assert finding["ok"]
    assert "It runs under qemu-aarch64" in finding["detail"]


def test_settings_that_name_the_wrong_thing_are_findings(examine, monkeypatch, tmp_path):
    for name in ("RKNN_SOBEL_RUNTIME", "RKNN_SOBEL_SYSROOT", "RKNN_TOOLKIT_PYTHON"):
        monkeypatch.setenv(name, __file__)
    findings = examine()
    for name in ("RKNN runtime", "arm64 root", "RKNN toolkit"):
        assert not findings[name]["ok"]
        assert __file__ in findings[name]["detail"]


def test_a_cache_that_cannot_be_written_is_a_failure(examine, monkeypatch):
    monkeypatch.setenv("RKNN_SOBEL_CACHE", f"{__file__}/cache")
    assert "Set RKNN_SOBEL_CACHE" in examine(status=1)["C compiler"]["detail"]


def test_a_missing_package_is_a_failure(examine, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert examine(status=1)["Python packages"]["detail"].endswith("pip install opencv-python-headless")


def test_a_board_is_named_by_its_chip(examine, monkeypatch, tmp_path):
    (tmp_path / "compatible").write_bytes(b"radxa,rock-5a\0rockchip,rk3588s\0")
    monkeypatch.setattr(doctor.machine, "_DEVICE_TREE", tmp_path / "compatible")
    monkeypatch.setattr(doctor.machine, "has_npu", lambda: True)
    assert examine()["Board"]["detail"] == "the NPU of rk3588"

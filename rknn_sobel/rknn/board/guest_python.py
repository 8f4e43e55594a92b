"""Runs a board's Python program, RKNNLite and all, under qemu."""

from __future__ import annotations

import dataclasses
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.rknn.board.binaries import inspect_runtime
from rknn_sobel.rknn.board.machine import NEEDS_A_SYSROOT, choose_machine
from rknn_sobel.support.files import PACKAGE, StrPath


def run_python(
    arguments: Sequence[StrPath], runtime: StrPath, settings: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run the root's ``python3 ARGUMENTS`` with ``runtime`` as /usr/lib/librknnrt.so, and a mock NPU.

    The program can import ``rknn_sobel``. Its output is captured, and its exit status is not checked.
    ``settings`` are more variables for it.
    """
    info = inspect_runtime(runtime)
    machine = choose_machine(info)
    if machine.root is None:
        raise InputError(f"{info.path}: runs on this machine as it is. Start the program with python3.")
    if machine.python is None:
        raise ToolMissingError(f"there is no {info.arch} Python. {NEEDS_A_SYSROOT}")
    with tempfile.TemporaryDirectory(prefix="rknn-sobel-") as name:
        folder = Path(name)
        _make_board_root(folder / "root", machine.root, info.path)
        (folder / "packages").mkdir()
        (folder / "packages" / PACKAGE.name).symlink_to(PACKAGE)  # not its parent, which holds our own NumPy
        variables = machine.inherited_environment()
        variables |= {"PYTHONPATH": str(folder / "packages"), **(settings or {})}
        on_board = dataclasses.replace(machine, overlay=folder / "root")
        command, environment = on_board.launch([machine.python, *arguments], folder, variables)
        return subprocess.run(command, env=environment, capture_output=True, errors="replace", check=False)


def _make_board_root(target: Path, root: Path, runtime: Path) -> None:
    """Links to all that ``root`` has, and the three files by which RKNNLite knows a board."""
    for level in ("usr/lib", "usr", "."):
        (target / level).mkdir(parents=True, exist_ok=True)
        for entry in (root / level).iterdir():
            if (
                entry.name not in ("dev", "proc", "librknnrt.so")
                and not (target / level / entry.name).exists()
            ):
                (target / level / entry.name).symlink_to(entry)
    (target / "usr/lib/librknnrt.so").symlink_to(runtime)
    # RKNNLite only checks that these exist, or reads them through the mock.
    for mark in ("dev/dri/renderD129", "proc/device-tree/compatible"):
        (target / mark).parent.mkdir(parents=True)
        (target / mark).touch()

"""What a runtime or a plugin is, read from its bytes: it may be for another CPU, so it is not loaded."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.errors import InputError
from rknn_sobel.rknn import elf
from rknn_sobel.support.files import StrPath, read_bytes
from rknn_sobel.targets import BOARD_ARCHES

GET_A_RUNTIME = (
    f"Name the Linux librknnrt.so ({' or '.join(BOARD_ARCHES)}, 1.6.0 or later) from a board's /usr/lib "
    "or from Rockchip's rknn-toolkit2 repository."
)


@dataclass(frozen=True)
class RuntimeInfo:
    path: Path
    arch: str
    version: str | None
    """Such as ``2.3.2``; None for the stand-in."""

    @property
    def is_standin(self) -> bool:
        return self.version is None

    def __str__(self) -> str:
        return "the stand-in runtime" if self.is_standin else f"librknnrt {self.version}"


def read_file(path: StrPath, fix: str) -> bytes:
    """A regular file's bytes, or one line that says why not."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"{os.fspath(path)}: is not a file. {fix}")
    return read_bytes(path, fix)


def inspect_runtime(path: StrPath) -> RuntimeInfo:
    """Raise InputError unless the file is a runtime that can run custom ops."""
    data = read_file(path, GET_A_RUNTIME)
    name = os.fspath(path)
    arch = elf.library_arch(data, name, GET_A_RUNTIME)
    if b"rknn_standin_capture_error\0" in data:
        return RuntimeInfo(Path(path).absolute(), arch, None)
    if b"rknn_init\0" not in data:
        problem = "is a library, but not an RKNN runtime"
    elif arch not in BOARD_ARCHES and not arch.startswith("android"):
        problem = f"is built for {arch}, and Rockchip's boards are Arm"
    elif b"libc.so.6\0" not in data:
        problem = "is built for Android or uClibc, not for Linux with glibc"
    elif b"rknn_register_custom_ops\0" not in data:
        problem = "is a runtime with no custom ops"
    else:
        version = re.search(rb"librknnrt version: ([!-~]+)", data)
        return RuntimeInfo(Path(path).absolute(), arch, version[1].decode() if version else "(no version)")
    raise InputError(f"{name}: {problem}. {GET_A_RUNTIME}")


def runtime_arch(path: StrPath) -> str:
    """The ``--arch`` that plugins for this runtime need."""
    return inspect_runtime(path).arch


def check_plugin(path: StrPath, runtime: RuntimeInfo) -> Path:
    """The plugin's absolute path, if the runtime can load it."""
    fix = f"Build it with: rknn-sobel build --arch {runtime.arch if runtime.arch in BOARD_ARCHES else 'host'}"
    arch = elf.library_arch(read_file(path, fix), os.fspath(path), fix)
    if arch != runtime.arch:
        raise InputError(
            f"{os.fspath(path)}: is built for {arch}, but {runtime} is for {runtime.arch}. {fix}"
        )
    return Path(path).absolute()

"""The C and C++ compiler: Zig's, from PyPI, so that no system toolchain is needed."""

from __future__ import annotations

import importlib.util
import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rknn_sobel.errors import BuildError, InputError, ToolMissingError
from rknn_sobel.support.cache import cache_dir, log_path

ARCHES = ("host", "aarch64", "armhf")

# glibc 2.17 is older than that of any board's image.
_TARGETS = {
    "x86_64": ("-target", "x86_64-linux-gnu.2.17"),
    "aarch64": ("-target", "aarch64-linux-gnu.2.17"),
    "armhf": ("-target", "arm-linux-gnueabihf.2.17", "-mcpu=cortex_a7"),
}
_MACHINES = {"armv7l": "armhf", "armv8l": "armhf", "arm64": "aarch64"}


def resolve_arch(arch: str = "host") -> str:
    """``x86_64``, ``aarch64`` or ``armhf``."""
    if arch == "host":
        arch = _MACHINES.get(platform.machine(), platform.machine())
        if platform.system() != "Linux" or arch not in _TARGETS:
            raise ToolMissingError(
                f"{platform.system()} on {arch} cannot run what we build. Use Linux on x86-64 or Arm."
            )
    if arch not in _TARGETS:
        raise InputError(f"unknown architecture {arch!r}. Choose one of {', '.join(ARCHES)}.")
    return arch


def zig_path() -> Path:
    """The compiler's executable."""
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise ToolMissingError("the C compiler is not installed. Run: pip install ziglang")
    return Path(package.origin).with_name("zig")


def cc(
    args: Sequence[str | os.PathLike[str]], arch: str = "host", cxx: bool = False, cwd: Path | None = None
) -> None:
    """Compile or link for ``arch``. A failure names the compiler's first error and the full log."""
    command = [str(zig_path()), "c++" if cxx else "cc", *_TARGETS[resolve_arch(arch)], *map(str, args)]
    zig_cache = os.environ.get("ZIG_GLOBAL_CACHE_DIR") or str(cache_dir() / "zig")
    environment = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": zig_cache, "ZIG_LOCAL_CACHE_DIR": zig_cache}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode == 0:
        return
    output = (done.stdout + done.stderr).decode(errors="replace")
    log = log_path("cc")
    log.write_text(f"{command}\n{output}", errors="replace")
    cause = next((line for line in output.splitlines() if "error" in line), f"exit status {done.returncode}")
    raise BuildError(f"the compiler failed: {cause.strip()}. The full log is {log}.")

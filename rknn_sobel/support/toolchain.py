"""The C and C++ compiler: Zig's, from PyPI, so that no system toolchain is needed."""

from __future__ import annotations

import importlib.util
import os
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rknn_sobel import targets
from rknn_sobel.errors import BuildError, InputError, ToolMissingError
from rknn_sobel.support.cache import cache_dir, cached, log_path
from rknn_sobel.support.files import digest_of, resource

ARCHES = ("host", *targets.BOARD_ARCHES)
SHARED = ("-shared", "-fPIC", "-fvisibility=hidden")

MOST_SECONDS, MOST_GIGABYTES = 60, 4.0


def resolve_arch(arch: str = "host") -> str:
    """The name of a row in ``targets.ARCHES``."""
    if arch == "host":
        cpu = platform.machine()
        arch = next((row.name for row in targets.ARCHES.values() if cpu in row.kernel_names), cpu)
        if platform.system() != "Linux" or arch not in targets.ARCHES:
            raise ToolMissingError(
                f"{platform.system()} on {arch} cannot run what we build. Use Linux on x86-64 or Arm."
            )
    if arch not in targets.ARCHES:
        raise InputError(f"unknown architecture {arch!r}. Choose one of {', '.join(ARCHES)}.")
    return arch


def zig_path() -> Path:
    """The compiler's executable."""
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise ToolMissingError("the C compiler is not installed. Run: pip install ziglang")
    return Path(package.origin).with_name("zig")


class LimitError(BuildError):
    """The compiler was stopped. The message lacks the fix, which the caller knows."""


def cc(
    args: Sequence[str | os.PathLike[str]],
    arch: str = "host",
    cxx: bool = False,
    cwd: Path | None = None,
    limited: bool = False,
) -> None:
    """Compile or link for ``arch``. A failure names the compiler's first error and the full log.

    If ``limited``, it gets ``MOST_SECONDS`` on a core, however busy the machine is, and ``MOST_GIGABYTES``.
    """
    target = targets.ARCHES[resolve_arch(arch)].zig
    command = [str(zig_path()), "c++" if cxx else "cc", "-target", *target, *map(str, args)]
    if limited:
        limits = f"ulimit -c 0; ulimit -S -t {MOST_SECONDS}; ulimit -S -d {int(MOST_GIGABYTES * 2**20)}"
        command = ["/bin/sh", "-c", f'{limits}; exec "$@"', "sh", *command, "-fno-crash-diagnostics"]
    zig_cache = os.environ.get("ZIG_GLOBAL_CACHE_DIR") or str(cache_dir() / "zig")
    environment = {**os.environ, "ZIG_GLOBAL_CACHE_DIR": zig_cache, "ZIG_LOCAL_CACHE_DIR": zig_cache}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode == 0:
        return
    output = (done.stdout + done.stderr).decode(errors="replace")
    # Zig aborts without a word when its time is up.
    if limited and (not output or any(sign in output for sign in ("out of memory", "bad_alloc", "CPU time"))):
        raise LimitError(f"compiling takes more than {MOST_SECONDS} s or {MOST_GIGABYTES} GB")
    log = log_path("cc")
    log.write_text(f"{command}\n{output}", errors="replace")
    cause = next((line for line in output.splitlines() if "error" in line), f"exit status {done.returncode}")
    raise BuildError(f"the compiler failed: {cause.strip()}. The full log is {log}.")


def build(sources: str, product: str, arch: str, flags: Sequence[str] = ()) -> Path:
    """A program or library of ours, in the cache. ``sources`` is a file or a folder under ``csrc/``."""
    path, include = resource(f"csrc/{sources}"), resource("csrc/include")
    flags = ["-O2", "-s", "-Wall", "-Wextra", *flags, "-ldl", "-lpthread"]

    def compile_into(folder: Path) -> None:
        files = sorted(path.glob("*.c")) if path.is_dir() else [path]
        cc([*files, "-I", include, *flags, "-o", folder / product], arch)

    key = [product, resolve_arch(arch), flags, digest_of([path, include])]
    return cached(Path(sources).parts[0], key, compile_into) / product

"""Counting Arm instructions under qemu. A count is exact and repeatable, but knows nothing of caches."""

from __future__ import annotations

import functools
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.errors import ToolMissingError
from rknn_sobel.support import toolchain
from rknn_sobel.targets import BOARD_ARCHES

_PLUGINS = 4  # RS_PART_PLUGINS in csrc/include/rs_count.h


@dataclass(frozen=True)
class Counts:
    """The instructions of one inference. The mock NPU's own are left out."""

    inputs: int
    runtime: int
    outputs: int
    plugins: tuple[int, ...]

    @property
    def run(self) -> int:
        """Those of ``rknn_run``."""
        return self.runtime + sum(self.plugins)

    @property
    def total(self) -> int:
        return self.inputs + self.run + self.outputs


def read_counts(folder: Path, n_plugins: int) -> Counts:
    """The last report of a program that ran in ``folder``."""
    parts = [*map(int, (folder / "counts").read_text().split()), *[0] * (_PLUGINS + n_plugins)]
    return Counts(parts[1], parts[2], parts[3], tuple(parts[_PLUGINS : _PLUGINS + n_plugins]))


def qemu_options(qemu: Path, arch: str) -> list[str]:
    """What makes qemu count, as a core that boards have: its own default has SVE."""
    guest = BOARD_ARCHES[arch]
    flags = [*toolchain.SHARED, f"-DAPI_VERSION={_api_version(qemu)}", f"-DGUEST_LSEEK={guest.lseek}"]
    plugin = toolchain.build("board/counter.c", "counter.so", "host", flags)
    return ["-cpu", guest.cpu, "-plugin", f"file={str(plugin).replace(',', ',,')}"]


@functools.cache
def _api_version(qemu: Path) -> int:
    """qemu 9 dropped version 1 of its plugin interface, but changed none of the calls that we make."""

    def ask(option: str) -> str:
        return subprocess.run([qemu, option], capture_output=True, text=True, check=False).stdout

    if "-plugin" not in ask("-h"):
        raise ToolMissingError(
            f"{qemu} is built without plugins, so it cannot count instructions. "
            "Install one that has them, such as Debian's qemu-user."
        )
    version = re.search(r"version (\d+)", ask("--version"))
    return 2 if version and int(version[1]) >= 9 else 1

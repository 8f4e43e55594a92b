"""Where a runtime runs: on this CPU or under qemu, with a real NPU or the mock."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.rknn.board import counter
from rknn_sobel.rknn.board.binaries import RuntimeInfo
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cache_dir
from rknn_sobel.support.files import StrPath
from rknn_sobel.targets import BOARD_ARCHES, DEFAULT_PLATFORM, PLATFORMS

SYSROOT_VARIABLE = "RKNN_SOBEL_SYSROOT"
MAKE_A_SYSROOT = (
    f"In a checkout of rknn-sobel, run: scripts/make-arm64-root.sh FOLDER && export {SYSROOT_VARIABLE}=FOLDER"
)
NEEDS_A_SYSROOT = f"It takes the aarch64 runtime and an arm64 root. {MAKE_A_SYSROOT}"

_DEVICE_TREE = Path("/proc/device-tree/compatible")
_PYTHON = "usr/bin/python3"
_ICD_LOADER = "usr/lib/aarch64-linux-gnu/libOpenCL.so.1"


@dataclass(frozen=True)
class Machine:
    """How to start a program of one architecture."""

    arch: str
    mock_npu: bool = False
    qemu: Path | None = None
    root: Path | None = None
    overlay: Path | None = None
    """What the guest sees as its root, where that is more than ``root``."""
    counts: bool = False
    """Whether qemu counts instructions."""

    def __str__(self) -> str:
        place = f"under {self.qemu.name}" if self.qemu else "on this machine"
        return f"{place}, with a mock NPU" if self.mock_npu else place

    def launch(
        self, command: Sequence[StrPath], folder: Path, environment: Mapping[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and environment that run ``command``. ``folder`` is its scratch space."""
        if re.search(r"[\s:;,]", str(folder)):  # the loader and qemu split their settings at these
            raise InputError(f"{folder}: has a space or one of ':;,' in it. Set TMPDIR to a folder without.")
        shared = dict(environment)
        guest: dict[str, str] = {n: shared.pop(n) for n in ("LD_PRELOAD", "LD_LIBRARY_PATH") if n in shared}

        def prepend(name: str, path: str) -> None:
            guest[name] = f"{path}:{guest[name]}" if guest.get(name) else path

        if self.mock_npu:
            prepend("LD_PRELOAD", _link(folder / "npu_mock.so", mock_library(self.arch)))
        words = [os.fspath(word) for word in command]
        if not (self.qemu and self.root):
            return words, shared | guest
        if self.python:
            shared["RKNN_SOBEL_PYTHON"] = str(self.python)
        if self.has_opencl:
            prepend("LD_LIBRARY_PATH", _link(folder / "opencl", opencl_shim(self.root).parent))
            # PoCL looks for its data beside itself with access(), which qemu does not redirect to the root.
            shared["OCL_ICD_VENDORS"] = str((self.root / _ICD_LOADER).with_name("libpocl.so.2"))
            shared["COMPILER_PATH"] = _link(folder / "tools", self.root / "tools")  # where clang finds ld
            shared.setdefault("PATH", os.pathsep.join([str(self.qemu.parent), os.defpath]))
            shared.setdefault("POCL_CACHE_DIR", str(cache_dir() / "pocl-arm64"))
        settings = [word for name, value in guest.items() for word in ("-E", f"{name}={value}")]
        if self.counts:
            settings += counter.qemu_options(self.qemu, self.arch)
            shared |= {"RKNN_SOBEL_COUNT": "1", "RKNN_SOBEL_THREADS": "1"}
        return [str(self.qemu), "-L", str(self.overlay or self.root), *settings, *words], shared

    @property
    def python(self) -> Path | None:
        """The guest's Python, which the numpy plugin starts."""
        return self.root / _PYTHON if self.root and (self.root / _PYTHON).exists() else None

    @property
    def has_opencl(self) -> bool:
        """Whether the guest's root has PoCL, to stand in for the GPU."""
        return self.root is not None and (self.root / _ICD_LOADER).exists() and (self.root / "tools").is_dir()

    def inherited_environment(self) -> dict[str, str]:
        """This process's variables, less those that would point a guest at this machine's own libraries."""
        foreign = ("LD_", "PYTHON", "OCL_ICD_", "QEMU_") if self.qemu else ()
        return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


def _link(link: Path, target: Path) -> str:
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    return str(link)


def has_npu() -> bool:
    """Whether Rockchip's kernel driver has a device here."""
    return Path("/dev/rknpu").exists() or any(Path("/sys/bus/platform/drivers/RKNPU").glob("*.npu"))


def board_chip() -> str | None:
    """The chip of the board that this runs on, as the converter names it: an RK3588S is ``rk3588``."""
    if not (has_npu() and _DEVICE_TREE.exists()):
        return None
    names = re.findall(rb"rockchip,(rk\d{4}|rv\d{4}b?)", _DEVICE_TREE.read_bytes())
    return names[-1].decode() if names else None


def choose_machine(runtime: RuntimeInfo) -> Machine:
    """Raise ToolMissingError, with the command that fixes it, if the runtime cannot run here."""
    here = toolchain.resolve_arch()
    real = not runtime.is_standin
    if runtime.arch == here:
        return Machine(here, mock_npu=real and not has_npu())
    if runtime.arch not in BOARD_ARCHES or (real and has_npu()):
        raise InputError(
            f"{runtime.path}: is built for {runtime.arch}, but this machine is {here}. "
            f"Name the {here} runtime."
        )
    return Machine(runtime.arch, real, find_qemu(runtime.arch), find_root(runtime.arch, needs_cxx=real))


def counting_machine(runtime: RuntimeInfo) -> Machine:
    """Always qemu and the mock NPU, even on a board."""
    arch, real = runtime.arch, not runtime.is_standin
    if arch not in BOARD_ARCHES:
        raise InputError(f"instructions are counted for {' and '.join(BOARD_ARCHES)}, not for {arch}.")
    return Machine(arch, real, find_qemu(arch), find_root(arch, needs_cxx=real), counts=True)


def find_qemu(arch: str) -> Path:
    name = BOARD_ARCHES[arch].qemu
    found = shutil.which(name) or shutil.which(f"{name}-static")
    if not found:
        raise ToolMissingError(f"{name} is needed to run {arch} code here. Run: sudo apt install qemu-user")
    return Path(found).absolute()


def named_root(arch: str) -> Path | None:
    """The root in ``RKNN_SOBEL_SYSROOT``. The variable stays set, so one for the other CPU is passed over."""
    if not (named := os.environ.get(SYSROOT_VARIABLE)):
        return None
    root = Path(named).expanduser().absolute()
    serves = [name for name, guest in BOARD_ARCHES.items() if (root / guest.loader).exists()]
    if not serves:
        raise InputError(
            f"{root}: is not an {arch} root, as it has no {BOARD_ARCHES[arch].loader}. {MAKE_A_SYSROOT}"
        )
    return root if arch in serves else None


def find_root(arch: str, needs_cxx: bool = True) -> Path:
    """The folder that holds the guest's C library: the variable's, or that of Debian's cross packages."""
    if root := named_root(arch):
        return root
    guest = BOARD_ARCHES[arch]
    needed = [guest.loader, *(["lib/libstdc++.so.6"] if needs_cxx else [])]
    if not all((guest.sysroot / name).exists() for name in needed):
        raise ToolMissingError(
            f"the C and C++ libraries for {arch} are not in {guest.sysroot}. Run: sudo apt install "
            f"libc6-{guest.debian_arch}-cross libstdc++6-{guest.debian_arch}-cross"
        )
    return guest.sysroot


def host_program(arch: str = "host") -> Path:
    """csrc/board/host.c, built."""
    return toolchain.build(
        ["board/host.c", "board/count_plugins.h", "convert"], "host", arch, toolchain.EXACT_MATH
    )


def mock_library(arch: str) -> Path:
    """It imitates the chip that ``RKNN_SOBEL_MOCK_CHIP`` names, or else the first in its table."""
    chips = sorted(PLATFORMS.values(), key=lambda chip: chip.name != DEFAULT_PLATFORM)
    rows = ",".join(
        '{{"{}",{},{},{}}}'.format(chip.name, chip.npu_version, *chip.tensor_registers)
        for chip in chips
        if chip.npu_version is not None
    )
    return toolchain.build(
        ["board/npu_mock.c", "board/mock_layers.h"],
        "npu_mock.so",
        arch,
        [*toolchain.SHARED, f"-DCHIP_ROWS={rows}"],
    )


def opencl_shim(root: Path) -> Path:
    flags = [*toolchain.SHARED, str(root / _ICD_LOADER)]
    return toolchain.build("board/opencl_shim.c", "libOpenCL.so", "aarch64", flags)

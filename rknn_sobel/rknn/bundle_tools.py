"""What a bundle carries for the board besides its model: two libraries, their headers, and ``selftest``."""

from __future__ import annotations

from pathlib import Path

from rknn_sobel.rknn.abi import HEADER
from rknn_sobel.rknn.manifest import EDGES_FILE
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import resource, write_bytes

_LOADER = "librs_bundle.so"
_HEADERS = ("csrc/include/rs_bundle.h", "csrc/include/rs_edges.h", HEADER)


def arch_flag(arch: str) -> str:
    """Tells the C code which bundles it can load."""
    return f'-DRS_ARCH="{toolchain.resolve_arch(arch)}"'


def loader(arch: str = "host") -> Path:
    """In the cache. It stays loaded after ``dlclose``, since the program's calls then lead into it."""
    flags = [*toolchain.SHARED, arch_flag(arch), f"-Wl,-soname,{_LOADER}", "-Wl,-z,nodelete"]
    return toolchain.build(["loader", "bundle"], _LOADER, arch, flags)


def edges(arch: str = "host") -> Path:
    """In the cache."""
    name = Path(EDGES_FILE).name
    return toolchain.build(
        "convert", name, arch, [*toolchain.SHARED, *toolchain.EXACT_MATH, f"-Wl,-soname,{name}"]
    )


def selftest(arch: str = "host") -> Path:
    """In the cache."""
    return toolchain.build(
        ["selftest", "bundle", "convert"], "selftest", arch, [arch_flag(arch), *toolchain.EXACT_MATH]
    )


def add_to(folder: Path, arch: str) -> None:
    """Put them into a bundle, before its manifest is written."""
    write_bytes(folder / "lib" / _LOADER, loader(arch).read_bytes(), executable=True)
    write_bytes(folder / EDGES_FILE, edges(arch).read_bytes(), executable=True)
    write_bytes(folder / "selftest", selftest(arch).read_bytes(), executable=True)
    for header in map(resource, _HEADERS):
        write_bytes(folder / "include" / header.name, header.read_bytes())

"""Compiling for Android with no NDK: musl's headers, and empty libraries in the place of bionic's."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import digest_of, resource

SOURCES = "csrc/android"
# Android 15 and later may have pages of this size.
PAGE_BYTES = 16384
_VARIABLES = ("stdin", "stdout", "stderr")


def imports() -> dict[str, list[str]]:
    """The names that our code may import, by library."""
    text = re.sub("#.*", "", resource(f"{SOURCES}/imports.txt").read_text())
    return {library: names.split() for library, names in re.findall(r"(\S+):([\w\s]+)$", text, re.MULTILINE)}


def arguments(args: Sequence[str], zig_lib: Path, run: Callable[[Sequence[str]], None]) -> list[str]:
    """A compiler's ``args`` for Linux, changed for Android. ``run`` runs the compiler on what it is given."""
    headers = ("aarch64-linux-musl", "generic-musl", "aarch64-linux-any", "any-linux-any")
    flags = ["-nostdlib", "-fno-stack-protector", "-D__errno_location=__errno"]
    flags += [word for name in headers for word in ("-isystem", str(zig_lib / "libc/include" / name))]
    if "-c" in args:
        return [*flags, *args]
    stubs = cached("android", [digest_of([resource(SOURCES)])], lambda folder: _build_stubs(folder, run))
    flags += [arg for arg in args if arg not in ("-ldl", "-lm", "-lpthread")]
    flags += [str(resource(f"{SOURCES}/note.c")), *(str(stubs / library) for library in imports())]
    if "-shared" not in args:
        flags += [str(resource(f"{SOURCES}/start.c")), "-fPIE", "-pie", "-dynamic"]
        flags += ["-Wl,--dynamic-linker=/system/bin/linker64"]
    return [
        *flags,
        "-rtlib=compiler-rt",
        "-Wl,-z,defs",
        *(f"-Wl,-z,{kind}-page-size={PAGE_BYTES}" for kind in ("max", "common")),
    ]


def _build_stubs(folder: Path, run: Callable[[Sequence[str]], None]) -> None:
    for library, names in imports().items():
        lines = [f"void *{name};\n" if name in _VARIABLES else f"void {name}(void) {{}}\n" for name in names]
        (source := folder / f"{library}.c").write_text("".join(lines))
        flags = ["-nostdlib", "-shared", "-fPIC", "-O2", "-s", "-w", "-fno-builtin", f"-Wl,-soname,{library}"]
        run([*flags, str(source), "-o", str(folder / library)])

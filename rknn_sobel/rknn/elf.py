"""Checking a shared library before ``dlopen``, which crashes on one that is cut short."""

from __future__ import annotations

import struct
import sys

from rknn_sobel.errors import InputError
from rknn_sobel.targets import ARCHES

_MACHINES = {3: "x86", 243: "RISC-V"} | {a.elf_machine: a.name for a in ARCHES.values() if not a.is_android}
_ANDROID_MACHINES = {arch.elf_machine: arch.name for arch in ARCHES.values() if arch.is_android}
_HEADER_SIZE = 64


def library_arch(data: bytes, name: str, fix: str) -> str:
    """The CPU that a whole library is built for. ``name`` and ``fix`` go into the error for anything else."""
    if not data.startswith(b"\x7fELF") or len(data) < _HEADER_SIZE:
        raise InputError(f"{name}: is {'not a shared library' if data else 'empty'}. {fix}")
    (machine,) = struct.unpack_from("<H", data, 18)
    if machine not in _MACHINES:
        return "an unknown CPU"
    # Linkers put the table of sections last.
    layout = "<40xQ10xHH" if data[4] == 2 else "<32xI10xHH"
    table_start, entry_size, entry_count = struct.unpack_from(layout, data)
    if len(data) < table_start + entry_size * entry_count:
        raise InputError(f"{name}: is cut short. Copy it again.")
    if machine in _ANDROID_MACHINES and b"\0.note.android.ident\0" in data:
        return _ANDROID_MACHINES[machine]
    return _MACHINES[machine]


def own_arch() -> str | None:
    """This process's CPU, by the Python build: a board may run a 32-bit system on a 64-bit kernel."""
    cpu = getattr(sys.implementation, "_multiarch", "").partition("-")[0]
    return next((arch.name for arch in ARCHES.values() if arch.multiarch.startswith(f"{cpu}-")), None)

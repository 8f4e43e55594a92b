"""What all plugins are compiled and linked with."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from rknn_sobel.support.files import resource

FLAGS = ("-shared", "-fPIC", "-O2", "-s", "-ffp-contract=off")


def shared_sources() -> list[Path]:
    """The folders that every plugin depends on."""
    return [resource("csrc/include"), resource("csrc/plugin"), Path(__file__).parent]


def arguments(sources: Iterable[Path], includes: Iterable[Path] = ()) -> list[str]:
    """For any C compiler."""
    shim = resource("csrc/plugin")
    return [
        *map(str, [*sources, shim / "find_runtime.c"]),
        *(f"-I{folder}" for folder in (*includes, shim, resource("csrc/include"))),
        f"-Wl,--version-script={shim / 'exports.map'}",
        # After dlclose the runtime may still call destroy, and Python keeps pointers into a numpy plugin.
        "-Wl,-z,nodelete",
        "-ldl",
        "-lpthread",
        "-lm",
    ]

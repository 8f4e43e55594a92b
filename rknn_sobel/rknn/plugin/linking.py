"""What all plugins are compiled and linked with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import digest_of, resource

_FLAGS = ("-shared", "-fPIC", "-O2", "-s", "-ffp-contract=off")


def build(
    name: str, arch: str, write: Callable[[Path], list[str]], key: list[object], sources: list[Path]
) -> Path:
    """A plugin, in the cache. ``key`` and ``sources`` hold all that ``write`` generates its C from."""

    def compile_into(folder: Path) -> None:
        toolchain.cc([*_FLAGS, *write(folder), "-o", folder / name], arch)

    shared = [resource(f"csrc/{name}") for name in ("include", "plugin", "android", "convert", "cpu")]
    digest = digest_of([*shared, Path(__file__).parent, *sources])
    return cached("plugin", [name, toolchain.resolve_arch(arch), digest, *key], compile_into) / name


def native_sources(native: bool, has_kernels: bool = False) -> list[Path]:
    """The part of the shim that gives a plugin ``compute_native``, or does not."""
    if not native:
        return [resource("csrc/plugin/no_native.c")]
    names = ("native", "native_call", "native_kernels" if has_kernels else "no_native_kernels")
    return [*(resource(f"csrc/plugin/{name}.c") for name in names), resource("csrc/convert/convert.c")]


def arguments(sources: Iterable[Path], includes: Iterable[Path] = ()) -> list[str]:
    """For any C compiler."""
    shim = resource("csrc/plugin")
    return [
        *map(str, [*sources, shim / "find_runtime.c"]),
        *(f"-I{folder}" for folder in (*includes, shim, resource("csrc/cpu"), resource("csrc/include"))),
        f"-Wl,--version-script={shim / 'exports.map'}",
        # After dlclose the runtime may still call destroy, and Python keeps pointers into a numpy plugin.
        "-Wl,-z,nodelete",
        "-ldl",
        "-lpthread",
        "-lm",
    ]

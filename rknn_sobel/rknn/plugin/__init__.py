"""Building plugins: shared libraries that hand one custom op to the RKNN runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rknn_sobel import targets
from rknn_sobel.errors import InputError
from rknn_sobel.spec import Op, Shape
from rknn_sobel.support import toolchain

if TYPE_CHECKING:
    from rknn_sobel.rknn.plugin.native_graph import NativeKernel
    from rknn_sobel.rknn.plugin.variants import Node

_SUFFIXES = {"cpu": "", "opencl": "_gpu", "numpy": "_numpy"}
BACKENDS = tuple(_SUFFIXES)
# Part of what an opencl plugin says on stderr when the GPU fails. The run itself succeeds.
LEFT_TO_CPU = "so it is left to the CPU"


def build_plugin(
    op: Op,
    backend: str,
    arch: str = "host",
    attrs: Mapping[str, Any] | None = None,
    nodes: Sequence[Node] = (),
    shapes: Sequence[Shape] | None = None,
    portable: bool = True,
    verify: bool = True,
    native: Sequence[NativeKernel] | None = None,
) -> Path:
    """The plugin, in the cache. A node that lacks an attribute gets the one in ``attrs``, or the default.

    A compiled plugin serves every accepted layout and size, with the attributes and ranks of ``nodes`` if
    there are any. Two things make it quicker to build: ``shapes`` limits it to what those input shapes, in
    the spec's own layout, need, and without ``portable`` it runs on this machine's CPU alone.
    Only ``check``, which compares far more, does without ``verify``.

    With ``native``, even an empty one, the plugin takes the NPU's own buffers. Those kernels work on them
    directly, and for other nodes it converts them.
    """
    if backend not in BACKENDS:
        raise InputError(f"there is no {backend!r} plugin. Choose one of {', '.join(BACKENDS)}.")
    if backend != "cpu" and targets.ARCHES[toolchain.resolve_arch(arch)].is_android:
        raise InputError(f"{op.name}: there is no {backend} plugin for Android. Use --backend cpu.")
    if native is not None and (backend == "opencl" or (native and backend == "numpy")):
        raise InputError(f"{op.name}: the {backend} plugin has no native kernels. Use the cpu backend.")
    name, values = f"librkcst_{op.name.lower()}{_SUFFIXES[backend]}.so", op.coerce_attrs(attrs)
    if backend == "numpy":
        from rknn_sobel.rknn.plugin import numpy_plugin

        return numpy_plugin.build(op, name, arch, values, portable, native is not None)
    from rknn_sobel.rknn.plugin import compiled_plugin, variants, verification

    chosen = variants.choose(op, backend, values, nodes, shapes)
    plugin = compiled_plugin.Plugin(op, backend, values, chosen, native)
    built = compiled_plugin.build(plugin, name, arch, portable)
    if verify:
        verification.verify(plugin, chosen, arch, portable)
    return built


def check_backends(backends: Mapping[str, str], names: Sequence[str]) -> None:
    """``backends`` is by op name, with the default under "". ``names`` are those of a model's ops."""
    if unknown := sorted(backends.keys() - {"", *names}):
        have = f"Its ops are: {', '.join(names)}" if names else "It needs no plugin: leave the flag out"
        raise InputError(f"--backend names {unknown[0]}, and the model has no plugin of that name. {have}.")

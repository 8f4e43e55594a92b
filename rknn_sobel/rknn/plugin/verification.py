"""Runs a compiled plugin's kernels on this machine, against the spec's function."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from rknn_sobel import cpu
from rknn_sobel.errors import BuildError, InputError, ToolMissingError
from rknn_sobel.graph import Graph
from rknn_sobel.oracle import build_check
from rknn_sobel.oracle.builds import Build, Kernel
from rknn_sobel.rknn.plugin.compiled_plugin import Plugin
from rknn_sobel.rknn.plugin.variants import Variant
from rknn_sobel.support import toolchain


def verify(plugin: Plugin, variants: Sequence[Variant], arch: str, portable: bool) -> None:
    """For this machine, the CPU's kernels are the plugin's own. For another, they are built here too."""
    graphs = list(plugin.graphs.values())
    portable = portable and toolchain.resolve_arch(arch) == toolchain.resolve_arch()

    def on_the_cpu(graph: Graph) -> Kernel:
        return cpu.Kernel(plugin.graphs[str(graph)], among=graphs, portable=portable)

    makers: list[Callable[[Graph], Kernel | None]] = [on_the_cpu]
    makers += [_on_a_device] * (plugin.backend == "opencl")
    builds = [
        Build(v.graph, v.attrs, functools.partial(make, v.graph), v.wire, v.shapes)
        for make in makers
        for v in variants
    ]
    build_check.verify(builds, plugin.backend, ("plugin", portable))


def _on_a_device(graph: Graph) -> Kernel | None:
    """None where no device here can run it. The plugin may well be meant for another."""
    from rknn_sobel import opencl

    try:
        return opencl.Kernel(graph)
    except (ToolMissingError, InputError, BuildError):
        return None

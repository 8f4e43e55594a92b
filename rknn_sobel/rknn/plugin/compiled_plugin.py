"""Builds the cpu and opencl plugins: the C shim, a generated table, and the graphs' kernels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rknn_sobel import cpu
from rknn_sobel.rknn.plugin import linking, native_graph, table
from rknn_sobel.rknn.plugin.native_graph import NativeKernel
from rknn_sobel.rknn.plugin.variants import Variant
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support import templates
from rknn_sobel.support.files import PACKAGE, resource

_SHIM = ("call", "entry", "fit", "json_text", "message", "nodes", "settings")
_GPU_SHIM = {"cpu": ("no_gpu",), "opencl": ("gpu", "gpu_memory", "find_opencl")}


class Plugin:
    """A plugin before it is compiled. An opencl plugin has the CPU's kernels too, to fall back on.

    ``native`` is None for a float32 plugin.
    """

    def __init__(
        self,
        op: Op,
        backend: str,
        attrs: Attrs,
        variants: Sequence[Variant],
        native: Sequence[NativeKernel] | None = None,
    ) -> None:
        self.backend, self.is_native = backend, native is not None
        # Variants may differ only in a tensor that is left out, or in an attribute that is never read.
        self.graphs = {str(variant.graph): variant.graph for variant in variants}
        kernels = [list(self.graphs).index(str(variant.graph)) for variant in variants]
        self.table = table.describe(op, attrs, variants, kernels)
        self.native_graphs = [kernel.graph for kernel in native or ()]
        self.native_table = [
            native_graph.describe(kernel, number)
            for number, kernel in enumerate(native or (), len(self.graphs))
        ]

    def write(self, folder: Path, arch: str = "host", portable: bool = True) -> list[str]:
        """Write the generated C, and give the arguments with which any C compiler links the plugin."""
        graphs = list(self.graphs.values())
        generated = {"table.c": self.table}
        if self.native_table:
            generated["native_table.c"] = {"kernels": self.native_table}
        if self.backend == "opencl":
            from rknn_sobel.rknn.plugin import gpu_table

            generated["gpu_table.c"] = gpu_table.describe(graphs)
        for name, values in generated.items():
            (folder / name).write_text(templates.render(__package__, f"{name}.j2", **values))
        sources = [folder / name for name in generated]
        sources += [resource(f"csrc/plugin/{name}.c") for name in (*_SHIM, *_GPU_SHIM[self.backend])]
        sources += linking.native_sources(self.is_native, bool(self.native_table))
        return [*cpu.link_args([*graphs, *self.native_graphs], arch, portable), *linking.arguments(sources)]


def build(plugin: Plugin, file_name: str, arch: str, portable: bool) -> Path:
    """The library, in the cache. Finding it there takes no compiler and no template."""
    sources = [PACKAGE / "opencl", resource("cl")] if plugin.backend == "opencl" else []
    key = [portable, list(plugin.graphs), plugin.table, cpu.fingerprint()]
    key += [plugin.is_native, list(map(str, plugin.native_graphs)), plugin.native_table]
    return linking.build(file_name, arch, lambda folder: plugin.write(folder, arch, portable), key, sources)

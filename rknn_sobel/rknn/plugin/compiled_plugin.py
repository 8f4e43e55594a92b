"""Builds the cpu and opencl plugins: the C shim, a generated table, and the graphs' kernels."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rknn_sobel import cpu
from rknn_sobel.rknn.plugin import linking, table
from rknn_sobel.rknn.plugin.variants import Variant
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support import templates
from rknn_sobel.support.files import PACKAGE, resource

_SHIM = ("call", "entry", "fit", "json_text", "message", "nodes", "settings")
_GPU_SHIM = {"cpu": ("no_gpu",), "opencl": ("gpu", "gpu_memory", "find_opencl")}


class Plugin:
    """A plugin before it is compiled. An opencl plugin has the CPU's kernels too, to fall back on."""

    def __init__(self, op: Op, backend: str, attrs: Attrs, variants: Sequence[Variant]) -> None:
        self.backend = backend
        # Variants may differ only in a tensor that is left out, or in an attribute that is never read.
        self.graphs = {str(variant.graph): variant.graph for variant in variants}
        kernels = [list(self.graphs).index(str(variant.graph)) for variant in variants]
        self.table = table.describe(op, attrs, variants, kernels)

    def write(self, folder: Path, arch: str = "host", portable: bool = True) -> list[str]:
        """Write the generated C, and give the arguments with which any C compiler links the plugin."""
        graphs = list(self.graphs.values())
        generated = {"table.c": self.table}
        if self.backend == "opencl":
            from rknn_sobel.rknn.plugin import gpu_table

            generated["gpu_table.c"] = gpu_table.describe(graphs)
        for name, values in generated.items():
            (folder / name).write_text(templates.render(__package__, f"{name}.j2", **values))
        sources = [folder / name for name in generated]
        sources += [resource(f"csrc/plugin/{name}.c") for name in (*_SHIM, *_GPU_SHIM[self.backend])]
        return [*cpu.link_args(graphs, arch, portable), *linking.arguments(sources, [resource("csrc/cpu")])]


def build(plugin: Plugin, file_name: str, arch: str, portable: bool) -> Path:
    """The library, in the cache. Finding it there takes no compiler and no template."""
    sources = [PACKAGE / "opencl", resource("cl")] if plugin.backend == "opencl" else []
    key = [portable, list(plugin.graphs), plugin.table, cpu.fingerprint()]
    return linking.build(file_name, arch, lambda folder: plugin.write(folder, arch, portable), key, sources)

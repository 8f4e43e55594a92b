"""Running a graph in this process."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from rknn_sobel.cpu.build import link_args
from rknn_sobel.errors import RunError
from rknn_sobel.graph import Binding, Graph
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import resource

_MOST_THREADS = 1024


@functools.cache
def _ffi() -> Any:
    ffi = cffi.FFI()
    lines = resource("csrc/cpu/rs_cpu.h").read_text().splitlines()
    ffi.cdef("\n".join(line for line in lines if not line.startswith("#")))
    return ffi


def _link(graphs: Sequence[Graph], portable: bool) -> Path:
    objects = link_args(graphs, portable=portable)

    def link(folder: Path) -> None:
        exports = f"-Wl,--version-script={resource('csrc/cpu/exports.map')}"
        toolchain.cc(["-shared", "-O2", "-s", exports, *objects, "-o", folder / "kernel.so"])

    return cached("cpu", ["library", *objects], link) / "kernel.so"


class Kernel:
    """``threads=None`` picks the number by the size of each call.

    With a plugin's graphs as ``among``, and its ``portable``, the kernel is linked from the plugin's objects.
    """

    def __init__(
        self, graph: Graph, threads: int | None = None, among: Sequence[Graph] = (), portable: bool = False
    ) -> None:
        self.graph = graph
        self._threads = min(threads or 0, _MOST_THREADS)
        graphs = among or [graph]
        self._number, self._library = graphs.index(graph), _ffi().dlopen(str(_link(graphs, portable)))

    def __call__(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], binding: Binding) -> None:
        ffi = _ffi()
        tensors = [ffi.from_buffer(array) for array in (*inputs, *outputs)]
        params = [
            {"real": float(p)} if p.dtype.kind == "f" else {"integer": _signed(int(p))}
            for p in binding.params
        ]
        sizes = list(binding.sizes.values())
        if self._library.rs_cpu_run(self._number, tensors, sizes, params, self._threads):
            raise RunError(f"{self.graph.op.name}: {ffi.string(self._library.rs_cpu_error()).decode()}")


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number

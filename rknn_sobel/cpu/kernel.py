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


def _link(graph: Graph) -> Path:
    objects = link_args([graph], portable=False)

    def link(folder: Path) -> None:
        exports = f"-Wl,--version-script={resource('csrc/cpu/exports.map')}"
        toolchain.cc(["-shared", "-O2", "-s", exports, *objects, "-o", folder / "kernel.so"])

    return cached("cpu", ["library", *objects], link) / "kernel.so"


class Kernel:
    """``threads=None`` picks the number by the size of each call."""

    def __init__(self, graph: Graph, threads: int | None = None) -> None:
        self.graph = graph
        self._threads = min(threads or 0, _MOST_THREADS)
        self._library = _ffi().dlopen(str(_link(graph)))

    def __call__(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], binding: Binding) -> None:
        ffi = _ffi()
        tensors = [ffi.from_buffer(array) for array in (*inputs, *outputs)]
        params = [
            {"real": float(p)} if p.dtype.kind == "f" else {"integer": _signed(int(p))}
            for p in binding.params
        ]
        if self._library.rs_cpu_run(0, tensors, list(binding.sizes.values()), params, self._threads):
            raise RunError(f"{self.graph.op.name}: {ffi.string(self._library.rs_cpu_error()).decode()}")


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number

"""What the GPU shim must know of each graph's kernels (``csrc/plugin/gpu_table.h``), for a template."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rknn_sobel import opencl
from rknn_sobel.codegen import host
from rknn_sobel.graph import Graph
from rknn_sobel.rknn.plugin.table import size_text


def describe(graphs: Sequence[Graph]) -> dict[str, Any]:
    programs = [opencl.generate(graph, f"v{number}_") for number, graph in enumerate(graphs)]
    described = [_program(graph, program) for graph, program in zip(graphs, programs, strict=True)]
    for number, graph in enumerate(graphs):  # a variant finds its own by number, so the others come last
        if large := programs[number].large:
            when, other = large
            described[number]["large"] = {"when": host.dim(when, size_text(graph)), "at": len(programs)}
            described.append(_program(graph, other))
            programs.append(other)
    return {
        "lines": opencl.combined_source(programs, entry=True).splitlines(keepends=True),
        "entry_kernel": opencl.ENTRY_KERNEL,
        "build_options": opencl.BUILD_OPTIONS,
        "programs": described,
    }


def _program(graph: Graph, program: opencl.Program) -> dict[str, Any]:
    size = size_text(graph)
    counters = {loop.counter: f"(int64_t)counters[{number}]" for number, loop in enumerate(program.loops)}
    return {
        "float64": program.float64,
        "large": None,
        "loops": [
            {
                "count": host.dim(loop.count, lambda name: counters.get(name) or size(name)),
                "launches": loop.launches,
            }
            for loop in program.loops
        ],
        "scratch": [
            {"size": host.dim(scratch.size, size), "data": scratch.data} for scratch in program.scratch
        ],
        "launches": [
            {
                "name": launch.name,
                "arguments": [_argument(graph, argument) for argument in launch.arguments],
                "work": {
                    device: {
                        "all": [host.dim(dim, size) for dim in work.global_size],
                        "group": work.local_size,
                    }
                    for device, work in launch.work.items()
                },
            }
            for launch in program.launches
        ],
    }


def _argument(graph: Graph, argument: opencl.Argument) -> dict[str, Any]:
    """The shim numbers tensors inputs first."""
    kind, index, dtype = argument.kind, argument.index, argument.dtype
    source = {"input": "tensor", "output": "tensor", "input_offset": "offset", "output_offset": "offset"}
    return {
        "source": source.get(kind, kind),
        "index": index + len(graph.inputs) * kind.startswith("output"),
        "bytes": 0 if dtype is None else dtype.itemsize,
        "is_real": dtype is not None and dtype.kind == "f",
    }

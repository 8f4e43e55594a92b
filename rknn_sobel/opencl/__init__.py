"""From a graph to OpenCL C, and running it. Only running needs pyopencl."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rknn_sobel.opencl.devices import choose_device
from rknn_sobel.opencl.generator import generate
from rknn_sobel.opencl.program import (
    BUILD_OPTIONS,
    ENTRY_KERNEL,
    FORCED_OPTIONS,
    Argument,
    Launch,
    Program,
    Repeat,
    Scratch,
    Work,
    combined_source,
)

if TYPE_CHECKING:
    from rknn_sobel.graph import Graph
    from rknn_sobel.opencl.runner import Runner

__all__ = [
    "BUILD_OPTIONS",
    "ENTRY_KERNEL",
    "FORCED_OPTIONS",
    "Argument",
    "Kernel",
    "Launch",
    "Program",
    "Repeat",
    "Scratch",
    "Work",
    "combined_source",
    "generate",
]


def Kernel(graph: Graph, device: Any = None) -> Runner:
    """The graph, built for the device that ``devices.choose_device`` makes of ``device``."""
    chosen = choose_device(device)  # says what to install, if pyopencl is missing
    from rknn_sobel.opencl.runner import Runner

    return Runner(graph, chosen)

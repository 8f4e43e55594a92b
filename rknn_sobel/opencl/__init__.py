"""From a graph to OpenCL C, and running it. Only running needs pyopencl."""

from rknn_sobel.opencl.program import (
    BUILD_OPTIONS,
    ENTRY_KERNEL,
    FORCED_OPTIONS,
    Argument,
    Launch,
    Program,
    Scratch,
    Work,
)

__all__ = [
    "BUILD_OPTIONS",
    "ENTRY_KERNEL",
    "FORCED_OPTIONS",
    "Argument",
    "Launch",
    "Program",
    "Scratch",
    "Work",
]

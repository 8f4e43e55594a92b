"""Runs an Ascend C project's own op_host and op_kernel on the CPU, and enforces the chip's rules.

The C++ side is in ``csrc/ascend``. docs/ascend.md lists the rules.
"""

from rknn_sobel.ascend.emulator.process import KernelError
from rknn_sobel.ascend.emulator.project import EmulatedProject, EmulatorResult, Stats

__all__ = ["EmulatedProject", "EmulatorResult", "KernelError", "Stats"]

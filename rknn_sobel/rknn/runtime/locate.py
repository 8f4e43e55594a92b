"""Where Rockchip's runtime is, when the user gives no path."""

from __future__ import annotations

import os
from pathlib import Path

from rknn_sobel.errors import ToolMissingError

RUNTIME_VARIABLE = "RKNN_SOBEL_RUNTIME"
BOARD_RUNTIME = Path("/usr/lib/librknnrt.so")
#: What the runtime gives to dlopen for a GPU op, in order. libOpenCL.so.1 and libmali.so are not among them.
OPENCL_NAMES = (
    "libOpenCL.so",
    "/usr/lib/aarch64-linux-gnu/libOpenCL.so",
    "/usr/lib/arm-linux-gnueabihf/libOpenCL.so",
)


def named_runtime() -> Path | None:
    """The one in ``RKNN_SOBEL_RUNTIME``."""
    named = os.environ.get(RUNTIME_VARIABLE)
    return Path(named).expanduser() if named else None


def find_runtime() -> Path:
    """The one in ``RKNN_SOBEL_RUNTIME``, or the one that a board's image installs."""
    if named := named_runtime():
        return named
    if BOARD_RUNTIME.exists():
        return BOARD_RUNTIME
    raise ToolMissingError(
        f"a .rknn model needs Rockchip's runtime. Name its librknnrt.so with {RUNTIME_VARIABLE} or --runtime "
        "(runtime= in Python). It is in Rockchip's rknn-toolkit2 repository."
    )

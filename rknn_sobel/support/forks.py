"""OpenCL and ``fork``: a driver's threads do not survive it, so a child that calls the driver hangs."""

from __future__ import annotations

import os

from rknn_sobel.errors import RunError

_owner: int | None = None


def claim_opencl() -> None:
    """Call this before each use of OpenCL, by any library: they share the driver."""
    global _owner
    _owner = _owner or os.getpid()
    if _owner != os.getpid():
        raise RunError(
            "OpenCL was in use before this process was forked, and would now hang. Use threads, or "
            "multiprocessing.get_context('spawn')."
        )

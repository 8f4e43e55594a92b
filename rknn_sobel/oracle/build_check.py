"""No build is handed out before its kernel has agreed with the spec's function. A pass is remembered."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import warnings
from collections.abc import Sequence

import numpy as np

from rknn_sobel.oracle.builds import Build
from rknn_sobel.oracle.fingerprint import fingerprint
from rknn_sobel.support.cache import cache_dir
from rknn_sobel.support.files import PACKAGE, resource


def verify(builds: Sequence[Build], backend: str, target: object = None) -> None:
    """Raise ``MismatchError`` unless each of one op's builds computes what the function does.

    ``target`` is all else that the kernels depend on, such as the device.
    """
    op = builds[0].graph.op
    # Two functions may trace to one graph, one of them wrongly.
    function = fingerprint(op.function)
    key = [function, repr(op), op.ranges, op.example, backend, target, np.__version__, _sources()]
    for build in builds:
        layouts = build.wire and [build.wire.layout_of(tensor).name for tensor in (*op.inputs, *op.outputs)]
        key += [str(build.graph), build.attrs, layouts, build.make_kernel is None]
    marker = cache_dir() / "verified" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    if function and os.path.exists(marker):
        return
    from rknn_sobel.oracle import probes

    obstacles = [probes.try_out(build, backend) for build in builds]
    if all(obstacles):
        warnings.warn(f"{op.location}: {op.name} is built unchecked: {obstacles[0]}", UncheckedWarning, 2)
    elif function:
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


class UncheckedWarning(UserWarning):
    """No input was found on which a kernel could be compared with its function."""


@functools.cache
def _sources() -> str:
    """Changes with any file of this package, and takes no reading."""
    files = []
    for root in (PACKAGE, resource("csrc"), resource("cl")):
        for folder, folders, names in os.walk(root):
            folders[:] = set(folders) - {"__pycache__"}
            stats = {name: os.stat(os.path.join(folder, name)) for name in names}
            files += [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    return hashlib.sha256(repr(sorted(files)).encode()).hexdigest()

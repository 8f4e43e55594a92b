"""Peers: other people's code for the same job. A spec ``blur.py`` has its own in ``peers/blur.py``."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import SpecError, ToolMissingError
from rknn_sobel.spec import Attrs, Op, loading

RIVALS = ("cpu", "plugin", "opencl")

Prepare = Callable[..., Callable[[], Any]]


@dataclass(frozen=True)
class Peer:
    title: str
    prepare: Prepare
    against: str = "cpu"

    def make_call(self, arrays: Sequence[np.ndarray], attrs: Attrs) -> Callable[[], Any]:
        """``prepare`` gets the attributes that it asks for."""
        parameters = inspect.signature(self.prepare).parameters
        takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        return self.prepare(*arrays, **{k: v for k, v in attrs.items() if takes_all or k in parameters})


def peer(title: str, against: str = "cpu") -> Callable[[Prepare], Peer]:
    """Declare a peer for ``bench``.

    The function takes the op's arrays and attributes, allocates what it needs, and returns the call to time,
    which returns the results. A peer ``against`` "plugin" gets float32 arrays, as a plugin does.
    """
    if not isinstance(title, str) or against not in RIVALS:
        raise SpecError(f'write @rs.peer("A title", against=...), with one of {", ".join(RIVALS)}.')
    return lambda prepare: Peer(title, prepare, against)


def file_beside(op: Op) -> Path:
    return op.source_file.parent / "peers" / op.source_file.name


def load(path: Path) -> list[Peer]:
    found = [value for value in vars(loading.load_file(path)).values() if isinstance(value, Peer)]
    if not found:
        raise SpecError(f"{path}: has no peer. Decorate a function with @rs.peer(...).")
    return found


@contextlib.contextmanager
def opencv_threads(threads: int) -> Iterator[None]:
    """Hold OpenCV to this many threads, if a peer has imported it."""
    if (cv2 := sys.modules.get("cv2")) is None:
        yield
        return
    before = cv2.getNumThreads()
    cv2.setNumThreads(threads)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def use_opencv_device(name: str) -> None:
    """Have ``UMat`` use this OpenCL device. Left alone, OpenCV takes a GPU, or silently no OpenCL at all."""
    if (cv2 := sys.modules.get("cv2")) is None:
        return
    os.environ.setdefault("OPENCV_OPENCL_DEVICE", f":ALL:{name.partition(':')[0]}")
    cv2.ocl.setUseOpenCL(True)
    if not cv2.ocl.useOpenCL() or cv2.ocl.Device.getDefault().name().strip() != name.strip():
        raise ToolMissingError(f"OpenCV does not take the OpenCL device {name}. Set OPENCV_OPENCL_DEVICE.")

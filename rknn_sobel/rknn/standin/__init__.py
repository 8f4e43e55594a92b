"""The stand-in runtime: librknnrt's C API on any Linux machine, for models made of custom ops."""

from __future__ import annotations

from pathlib import Path

from rknn_sobel.rknn.standin.model import Node, Tensor, build_model, one_node_model
from rknn_sobel.support import toolchain

__all__ = ["Node", "Tensor", "build_model", "library", "one_node_model"]

# The real runtime's name, so that a program linked with -lrknnrt runs on either.
_NAME = "librknnrt.so"


def library(arch: str = "host") -> Path:
    """The stand-in for ``arch``, built on first use."""
    return toolchain.build("standin", _NAME, arch, [*toolchain.SHARED, f"-Wl,-soname,{_NAME}", "-lm"])

"""The stand-in runtime: librknnrt's C API on any Linux machine, for models made of custom ops."""

from __future__ import annotations

from pathlib import Path

from rknn_sobel.rknn.standin_model import Node, Tensor, build_model, one_node_model
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import digest_of, resource

__all__ = ["Node", "Tensor", "build_model", "library", "one_node_model"]

# The real runtime's name, so that a program linked with -lrknnrt runs on either.
_NAME = "librknnrt.so"
_FLAGS = ("-shared", "-fPIC", "-O2", "-s", "-fvisibility=hidden", f"-Wl,-soname,{_NAME}")


def library(arch: str = "host") -> Path:
    """The stand-in for ``arch``, built on first use."""
    sources, include = resource("csrc/standin"), resource("csrc/include")

    def build(folder: Path) -> None:
        files = sorted(sources.glob("*.c"))
        toolchain.cc([*_FLAGS, "-I", include, *files, "-ldl", "-lpthread", "-lm", "-o", folder / _NAME], arch)

    key = [toolchain.resolve_arch(arch), _FLAGS, digest_of([sources, include])]
    return cached("standin", key, build) / _NAME

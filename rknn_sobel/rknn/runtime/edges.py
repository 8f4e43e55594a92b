"""A bundle's ``librs_edges.so``, which converts inputs and outputs far more quickly than the runtime does."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from rknn_sobel.rknn.abi import DTYPES, TENSOR_TYPES
from rknn_sobel.rknn.manifest import Tensor
from rknn_sobel.rknn.runtime.ffi import abi, ffi, open_library
from rknn_sobel.support.files import resource


class Packed(np.ndarray):
    """An input in the NPU's own form, to be passed through."""


@functools.cache
def _declarations() -> Any:
    declared, header = cffi.FFI(), resource("csrc/include/rs_edges.h").read_text("ascii")
    declared.include(ffi)
    declared.cdef(header.partition("/* cffi: begin */")[2].partition("/* cffi: end */")[0])
    return declared


class Edges:
    def __init__(self, path: Path) -> None:
        self._library = open_library(path, _declarations())

    def pack(self, entry: Tensor, attrs: tuple[Any, Any], array: np.ndarray) -> Packed | None:
        """``array`` has the ONNX shape; ``attrs`` are the plain and the native ones. None if not served."""
        plain, native = attrs
        is_planar = entry.move_channels_last and array.flags.c_contiguous
        arranged = np.moveaxis(array, 1, -1) if entry.move_channels_last and not is_planar else array
        with np.errstate(over="ignore"):
            source = np.require(arranged, np.uint8 if array.dtype == np.uint8 else np.float32, ["C", "A"])
        slot = ffi.new("rknn_input *", {"buf": ffi.from_buffer(source), "size": source.nbytes})
        slot.type, slot.fmt = TENSOR_TYPES[source.dtype], abi.RKNN_TENSOR_NCHW if is_planar else plain.fmt
        if entry.mean and not len(entry.mean) == len(entry.std) == plain.dims[3]:
            return None
        scaling = [
            ffi.new("float[]", list(each)) if entry.mean else ffi.NULL for each in (entry.mean, entry.std)
        ]
        room = np.empty(native.size_with_stride, np.uint8)
        if not self._library.rs_pack_input(plain, native, *scaling, slot, ffi.from_buffer(room)):
            return None
        return room[: slot.size].view(DTYPES[slot.type]).view(Packed)

    def unpack(self, halves: np.ndarray) -> np.ndarray:
        values = np.empty(halves.shape, np.float32)
        self._library.rs_unpack_output(
            ffi.from_buffer(halves), ffi.from_buffer("float[]", values), halves.size
        )
        return values

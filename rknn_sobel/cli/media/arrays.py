"""Array files: ``.npy``, which is never unpickled, and raw ``.bin``."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from rknn_sobel.cli.media import files
from rknn_sobel.errors import InputError
from rknn_sobel.spec import Shape, TensorSpec, format_shape


def read_npy(path: Path, tensor: TensorSpec) -> np.ndarray:
    """The array in the input's dtype. The header is checked against the file before any data is read."""
    with files.open_input(path) as file, files.quiet():
        try:
            version = npy.read_magic(file)
            read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read_header(file)
            if min(shape, default=0) < 0:
                raise ValueError
        except Exception:  # NumPy's header parser lets tokenizer and type errors through
            raise InputError(
                f"{path}: is not a .npy file, or its header is truncated. Write it with numpy.save."
            ) from None
        if dtype.kind not in "biuf":
            holds = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype} values"
            raise InputError(f"{path}: holds {holds}. Save an array of {tensor.dtype}.")
        wanted, present = math.prod(shape) * dtype.itemsize, _bytes_left(file)
        if present < wanted:
            raise InputError(
                f"{path}: is truncated: {dtype} {format_shape(shape)} takes {wanted:,} bytes, and it holds "
                f"{present:,}. Copy or save it again."
            )
        if wanted == 0:
            raise InputError(
                f"{path}: is empty: its shape is {format_shape(shape)}. Save an array with values."
            )
        array = np.fromfile(file, dtype, math.prod(shape)).reshape(shape, order="F" if fortran_order else "C")
        return _converted(path, array, tensor)


def read_bin(path: Path, tensor: TensorSpec, shape: Shape | None) -> np.ndarray:
    """Values of the input's dtype, in C order, with no header."""
    with files.open_input(path) as file:
        if shape is None and (tensor.group or any(dim.constant is None for dim in tensor.dims)):
            raise InputError(
                f"{path}: a .bin file does not hold its shape. Give it with --shape, for {tensor}."
            )
        shape = shape or tuple(dim.offset for dim in tensor.dims)
        wanted, present = math.prod(shape) * tensor.dtype.itemsize, _bytes_left(file)
        if present != wanted:
            also = ", and that the file is not truncated" if present < wanted else ""
            raise InputError(
                f"{path}: holds {present:,} bytes, but {tensor.dtype} {format_shape(shape)} takes "
                f"{wanted:,}. Check --shape{also}."
            )
        is_bool = tensor.dtype.kind == "b"
        return np.fromfile(file, np.uint8 if is_bool else tensor.dtype).astype(tensor.dtype).reshape(shape)


def _bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def _converted(path: Path, array: np.ndarray, tensor: TensorSpec) -> np.ndarray:
    """NumPy's defaults, float64 and int64, are welcome. A conversion that needs a guess is not."""
    if array.dtype == tensor.dtype:
        return array
    converted = array.astype(tensor.dtype)
    if array.dtype.kind == "f":
        faithful = tensor.dtype.kind == "f" and np.array_equal(np.isinf(converted), np.isinf(array))
    else:
        faithful = np.array_equal(converted, array)
    if not faithful:
        raise InputError(
            f"{path}: holds {array.dtype} values, but input {tensor.name} is {tensor}. "
            f"Scale or round them as you mean to, and save them as {tensor.dtype}."
        )
    return converted

"""Array files: ``.npy`` and ``.npz``, which are never unpickled, and raw ``.bin``."""

from __future__ import annotations

import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from rknn_sobel.errors import InputError
from rknn_sobel.media import files
from rknn_sobel.spec import Shape, TensorSpec, format_shape

MOST_PACKED_BYTES = 2**31


def read_npy(path: Path, tensor: TensorSpec) -> np.ndarray:
    """The array in the input's dtype."""
    with files.open_input(path) as file, files.quiet():
        return _read(file, _bytes_left(file), str(path), tensor)


def read_npz(path: Path, tensors: Sequence[TensorSpec]) -> list[np.ndarray]:
    """An array for each input, by its name. Arrays that were saved with no names count in order."""
    try:
        with files.open_input(path) as file, files.quiet(), zipfile.ZipFile(file) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            keys = [tensor.name for tensor in tensors]
            if list(members) == [f"arr_{position}" for position in range(len(keys))]:
                keys = list(members)
            if missing := [key for key in keys if key not in members]:
                raise InputError(
                    f"{path}: has no array {missing[0]!r}. It has: {', '.join(members) or 'none'}. "
                    "Save one for "
                    "each input, under the input's name."
                )
            found = []
            for key, tensor in zip(keys, tensors, strict=True):
                if members[key].file_size > MOST_PACKED_BYTES:
                    raise InputError(
                        f"{path}: its array {key} is over the limit of 2 GiB. Save a smaller one."
                    )
                with archive.open(members[key]) as member:
                    found.append(_read(member, members[key].file_size, f"{path}, array {key}", tensor))
            return found
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
        raise InputError(f"{path}: is not a .npz file, or is damaged. Write it with numpy.savez.") from None


def _read(file: IO[bytes], size: int, label: str, tensor: TensorSpec) -> np.ndarray:
    """The header is checked against the file's size before any data is read."""
    try:
        version = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        if min(shape, default=0) < 0:
            raise ValueError
    except Exception:  # NumPy's header parser lets tokenizer and type errors through
        raise InputError(
            f"{label}: is not a .npy file, or its header is truncated. Write it with numpy.save."
        ) from None
    if dtype.kind not in "biuf":
        holds = "Python objects, which are never unpickled" if dtype.hasobject else f"{dtype} values"
        raise InputError(f"{label}: holds {holds}. Save an array of {tensor.dtype}.")
    wanted, present = math.prod(shape) * dtype.itemsize, size - file.tell()
    if present < wanted:
        raise InputError(
            f"{label}: is truncated: {dtype} {format_shape(shape)} takes {wanted:,} bytes, and it holds "
            f"{present:,}. Copy or save it again."
        )
    if wanted == 0:
        raise InputError(f"{label}: is empty: its shape is {format_shape(shape)}. Save an array with values.")
    array = _values(file, dtype, math.prod(shape)).reshape(shape, order="F" if fortran_order else "C")
    return converted(label, array, tensor)


def _values(file: Any, dtype: np.dtype, count: int) -> np.ndarray:
    values = np.empty(count, dtype)
    if file.readinto(values.view(np.uint8).data) != values.nbytes:
        raise EOFError
    return values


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


def converted(label: str, array: np.ndarray, tensor: TensorSpec) -> np.ndarray:
    """NumPy's defaults, float64 and int64, are welcome. A conversion that needs a guess is not."""
    if array.dtype == tensor.dtype:
        return array
    result = array.astype(tensor.dtype)
    if array.dtype.kind == "f":
        faithful = tensor.dtype.kind == "f" and np.array_equal(np.isinf(result), np.isinf(array))
    else:
        faithful = np.array_equal(result, array)
    if not faithful:
        raise InputError(
            f"{label}: holds {array.dtype} values, but input {tensor.name} is {tensor}. "
            f"Scale or round them as you mean to, and save them as {tensor.dtype}."
        )
    return result

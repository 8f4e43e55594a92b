"""How an array's elements lie in global memory."""

from __future__ import annotations

import numpy as np

from rknn_sobel.ascend.compiler.program import FLOAT, INT16, INT32

# The workspace has the low 32 bits of a wider integer, and a float64 that is known to be a float32 as that.
_STORED_AS = {"bool": "uint8", "uint16": INT16, "float64": FLOAT} | dict.fromkeys(
    ["uint32", "int64", "uint64"], INT32
)


def stored_type(dtype: np.dtype) -> str:
    """The type that a kernel gives an array. An int64 output takes two of them for each element."""
    return _STORED_AS.get(dtype.name, dtype.name)


def stored_bytes(dtype: np.dtype) -> int:
    return np.dtype(stored_type(dtype)).itemsize

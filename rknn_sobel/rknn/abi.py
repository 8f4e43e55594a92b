"""librknnrt's tensor types and attributes, for code that must work without cffi."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.spec import wire

HEADER = "csrc/include/rknn_abi.h"
FORMAT_NHWC, FORMAT_UNDEFINED = 1, 3

_TYPES = ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool")
#: By ``rknn_tensor_type``.
DTYPES: dict[int, np.dtype] = dict(enumerate(map(np.dtype, _TYPES)))
TENSOR_TYPES = {dtype: tensor_type for tensor_type, dtype in DTYPES.items()}
FLOAT32, FLOAT16, UINT8, INT64 = map(_TYPES.index, ("float32", "float16", "uint8", "int64"))


def encode_attribute(name: str, value: Any) -> tuple[int, bytes]:
    """Integers as int64, floats as float32, and text as JSON with no NUL: the real runtime's forms."""
    array = np.asarray(value)
    if array.ndim > 1 or array.dtype.kind not in "biufSU":
        raise InputError(
            f"attribute {name!r} must be a number, text or a list of these: rknn_init aborts on a tensor. "
            "Make it an input."
        )
    if array.dtype.kind in "SU":
        texts = (np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array).tolist()
        return UINT8, json.dumps(texts, ensure_ascii=False, separators=(",", ":")).encode()
    if array.dtype.kind == "f" and array.size:
        return FLOAT32, wire.to_float32(array).tobytes()
    return INT64, array.astype("<i8").tobytes()


def decode_attribute(tensor_type: int, data: bytes) -> Any:
    """An attribute's bytes as a value. Text comes as JSON, quotes included."""
    if tensor_type != UINT8:
        numbers = np.frombuffer(data, DTYPES[tensor_type]).tolist()
        return numbers[0] if len(numbers) == 1 else tuple(numbers)
    text = data.rstrip(b"\0").decode(errors="replace")
    try:
        value = json.loads(text, strict=False) if text.startswith(('"', "[")) else text
    except ValueError:
        return text
    return tuple(value) if isinstance(value, list) else value

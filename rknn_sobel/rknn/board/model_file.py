"""What a .rknn file says of itself. The format is not published, so only plain marks in it are read."""

from __future__ import annotations

import os
import re
import struct
from dataclasses import dataclass

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.board.binaries import read_file
from rknn_sobel.support.files import StrPath

MAKE_A_MODEL = "Make one with: rknn-sobel convert MODEL.onnx -o MODEL.rknn"

_HEADER = struct.Struct("<4s12xQ")  # the magic, and the size of the graph that follows


@dataclass(frozen=True)
class ModelInfo:
    platform: str | None
    """The chip that it was converted for, such as ``rk3588``."""
    op_types: tuple[str, ...]
    """Its custom ops, such as ``cstSobelCustom``. An encrypted model shows neither these nor a platform."""


def inspect_model(model: StrPath | bytes) -> ModelInfo:
    """Raise InputError unless this is a whole .rknn model."""
    name = "the model" if isinstance(model, bytes) else os.fspath(model)
    data = model if isinstance(model, bytes) else read_file(model, MAKE_A_MODEL)
    if data.startswith(b"CYPTRKNN"):
        return ModelInfo(None, ())
    if not data.startswith(b"RKNN"):
        raise InputError(f"{name}: is {'not a .rknn model' if data else 'empty'}. {MAKE_A_MODEL}")
    if len(data) < _HEADER.size or _HEADER.size + _HEADER.unpack_from(data)[1] > len(data):
        raise InputError(f"{name}: is cut short. Copy or convert it again.")
    platform = re.search(rb'"target_platform": ?\["(\w+)"', data)
    return ModelInfo(platform[1].decode().lower() if platform else None, _custom_op_types(data))


def _custom_op_types(data: bytes) -> tuple[str, ...]:
    """A layer is stored with its name, ``cstSobel:sobel0``, and its type as a string with a length in front.

    A tensor whose name happens to start with ``cst`` does not have both.
    """
    named = dict.fromkeys(re.findall(rb"\0(cst[\w.-]+):", data))
    return tuple(name.decode() for name in named if struct.pack("<I", len(name)) + name + b"\0" in data)

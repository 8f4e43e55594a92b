"""C++ names: of an op and its dtypes, as CANN has them, and of a kernel's variables."""

from __future__ import annotations

import re

from rknn_sobel.codegen.dialects import ASCEND_KERNEL
from rknn_sobel.codegen.names import Names

_C_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}


def snake_case(op_type: str) -> str:
    """The kernel's file and entry point, as CANN names them: ``NV12ToRGB`` gives ``nv12_to_rgb``."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def c_type(dtype: object) -> str:
    """The C++ type of a NumPy dtype, or of its name."""
    return _C_TYPES.get(str(dtype), f"{dtype}_t")


def capitalized(name: str) -> str:
    return name[:1].upper() + name[1:]


class KernelNames(Names):
    """None begins with a capital, as Ascend C's do, or looks like a kConstant. A member's suffix is ``_``."""

    def __init__(self, *taken: str) -> None:
        super().__init__(ASCEND_KERNEL, *taken)

    def new(self, wanted: str | None, suffix: str = "") -> str:
        stem = re.sub(r"^[^A-Za-z]+|[^A-Za-z0-9_]", "", wanted or "")
        if suffix != "_":
            stem = re.sub(r"^k(?=[A-Z])", "k_", stem[:1].lower() + stem[1:])
        return super().new(stem, suffix)

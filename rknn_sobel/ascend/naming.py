"""How CANN spells an op's name and its dtypes."""

from __future__ import annotations

import re

_C_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}


def snake_case(op_type: str) -> str:
    """The kernel's file and entry point, as CANN spells them: ``NV12ToRGB`` gives ``nv12_to_rgb``."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def c_type(dtype: object) -> str:
    """The C++ type of a NumPy dtype, or of its name."""
    return _C_TYPES.get(str(dtype), f"{dtype}_t")

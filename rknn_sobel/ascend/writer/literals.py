"""Numbers as the kernel's C++."""

from __future__ import annotations

import math

import numpy as np


def literal(number: float, type: str) -> str:
    """A scalar that has exactly this type, as the vector calls want. An integer wraps around."""
    if np.dtype(type).kind == "f":
        text = float_literal(number, type)
        return f"half({text})" if type == "float16" else text
    half_span = 1 << (8 * np.dtype(type).itemsize - 1)
    wrapped = (int(number) + half_span) % (2 * half_span) - half_span
    if type == "int16":
        return f"int16_t({wrapped})"
    return "-2147483647 - 1" if wrapped == -half_span else str(wrapped)


def float_literal(number: float, type: str = "float32") -> str:
    """The shortest float that gives ``number`` in ``type``."""
    if not math.isfinite(number):
        return "kNaN" if math.isnan(number) else "kInfinity" if number > 0 else "-kInfinity"
    exact = np.dtype(type).type(number)
    shortest = np.float32(str(exact))
    is_plain = float(number).is_integer() or shortest.astype(type) != exact
    return f"{np.float32(exact) if is_plain else shortest!s}f"

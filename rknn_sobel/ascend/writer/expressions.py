"""Numbers and sizes as the kernel's C++."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rknn_sobel.spec import Dim

_SUM, _PRODUCT, _ATOM = range(3)
_OPERATORS = {"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT)}
_FUNCTIONS = {
    "floordiv": "FloorDiv",
    "mod": "FloorMod",
    "min": "Lesser",
    "max": "Greater",
    "clamp": "Clamped",
    "reflect": "Reflected",
}


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def expression(dim: Dim, name: Callable[[str], str]) -> str:
    """An int32_t, or a Span if one of the names is."""

    def apply(function: str, a: _Text, b: _Text) -> _Text:
        if function in _FUNCTIONS:
            return _Text(f"{_FUNCTIONS[function]}({a.text}, {b.text})")
        if (function, a.text) == ("mul", "-1"):
            return _Text(f"-{b.at_least(_ATOM)}", _PRODUCT)
        sign, binding = _OPERATORS[function]
        return _Text(f"{a.at_least(binding)} {sign} {b.at_least(_PRODUCT)}", binding)

    return dim.fold(lambda number: _Text(str(number)), lambda item: _Text(name(item)), apply).text


def grouped(text: str) -> str:
    """``text`` as a factor."""
    outside = text
    while (start := outside.rfind("(")) >= 0:
        outside = outside[:start] + outside[outside.index(")", start) + 1 :]
    return f"({text})" if " + " in outside or " - " in outside else text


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

"""Shapes and lists of numbers, as people type them: in our own form, or as Python and JSON write them."""

from __future__ import annotations

import ast
import re
from typing import Any

from rknn_sobel.errors import InputError


def shape(text: str) -> tuple[int, ...]:
    """``1x32x48x3``, ``1,32,48,3``, ``[1,32,48,3]`` or ``(1, 32, 48, 3)``."""
    bare = text.strip()
    while bare[:1] + bare[-1:] in ("[]", "()"):
        bare = bare[1:-1].strip().removesuffix(",").strip()
    parts = re.split(r"[xX×,]", bare)
    if not all(re.fullmatch(r"\s*0*[1-9][0-9]{0,9}\s*", part) for part in parts):
        raise InputError(f"{text!r} is not a shape; write positive sizes, as in 1x763x1024x3.")
    return tuple(int(part) for part in parts)


def named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    """``[NAME=]SHAPE``."""
    name, _, sizes = text.rpartition("=")
    return name, shape(sizes)


def channels(text: str) -> list[Any]:
    """``0,0,0`` and ``[0, 0, 0]`` as a list; ``[[0, 0, 0], [1]]`` as a list for each input."""
    value = literal(text)
    items = list(value) if isinstance(value, list | tuple) else [value]
    is_nested = all(isinstance(item, list | tuple) for item in items)
    rows = items if is_nested else [items]
    if not rows or not all(row and all(type(number) in (int, float) for number in row) for row in rows):
        raise InputError(f"{text!r} is not a list of numbers, such as 255,255,255.")
    return items


def literal(text: str) -> Any:
    """A Python literal; ``true``, ``false`` or ``none`` in any letter case; or else the text itself."""
    bare = text.strip()
    try:
        return ast.literal_eval(bare.capitalize() if bare.isalpha() else bare)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return bare


def pair(text: str, flag: str) -> tuple[str, str]:
    """``NAME=VALUE``."""
    name, equals, value = text.partition("=")
    if not (equals and name.strip()):
        raise InputError(f"{flag} {text!r} has no value. Write it as NAME=VALUE.")
    return name.strip(), value

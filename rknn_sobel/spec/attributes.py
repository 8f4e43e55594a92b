"""Attributes: the keyword-only parameters of a spec, and the one way that values become theirs."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError, SpecError
from rknn_sobel.spec.signature import IDENTIFIER

Element = int | float | str
AttrValue = Element | tuple[Element, ...]
Attrs = Mapping[str, AttrValue]

# The runtime answers "name" with the node's own name, and "rs_layout" is the plugins'.
_RESERVED = ("name", "rs_layout")


@dataclass(frozen=True)
class Attribute:
    """``kind`` is int, float or str: the type of the value, or of each element of a tuple."""

    name: str
    kind: type
    is_tuple: bool
    default: AttrValue

    @staticmethod
    def from_default(name: str, default: object) -> Attribute:
        if name in _RESERVED or not IDENTIFIER.fullmatch(name):
            raise SpecError(f"{name!r} cannot name an attribute: it is reserved, or not ASCII. Rename it.")
        kinds = {_kind_of(item) for item in (default if isinstance(default, tuple) else (default,))} or {int}
        kind = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else None
        if kind is None:
            raise SpecError(
                f"attribute {name!r} needs a default: an int, a float, a str or a tuple of one of these."
            )
        is_tuple = isinstance(default, tuple)
        return Attribute(name, kind, is_tuple, Attribute(name, kind, is_tuple, 0).coerce(default))

    def coerce(self, value: Any) -> AttrValue:
        """The value in the default's type. Text is parsed (``"1,2"``); a float is rounded to float32."""
        items = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(items, str) and self.is_tuple:
            inner = items.strip().strip("()[]").strip().removesuffix(",")
            items = [item.strip() for item in inner.split(",")] if inner else []
        items = list(items) if isinstance(items, tuple | list) else [items]
        try:
            elements = tuple(self._element(item) for item in items)
            if self.is_tuple:
                return elements
            (only,) = elements
            return only
        except (TypeError, ValueError, OverflowError):
            wanted = f"a tuple of {self.kind.__name__}" if self.is_tuple else f"one {self.kind.__name__}"
            raise InputError(
                f"attribute {self.name!r} takes {wanted}, not {value!r}. Its default is {self.default!r}."
            ) from None

    def _element(self, item: Any) -> Element:
        if isinstance(item, bytes):
            item = item.decode()
        if self.kind is str:
            if not isinstance(item, str) or "\0" in item:
                raise TypeError
            return item
        if self.kind is float:
            with np.errstate(over="ignore"):
                return float(np.float32(float(item)))
        if isinstance(item, str):
            word = item.strip().lower()
            item = word == "true" if word in ("true", "false") else float(word) if "." in word else int(word)
        if int(item) != item or not -(2**63) <= int(item) < 2**63:
            raise ValueError
        return int(item)


def _kind_of(value: object) -> type | None:
    if isinstance(value, numbers.Integral):
        return int
    return float if isinstance(value, numbers.Real) else str if isinstance(value, str) else None

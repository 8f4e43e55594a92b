"""C++ names for what a spec has named."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

_KEYWORDS = """
alignas alignof and and_eq asm assert auto bitand bitor block_idx block_num bool break case catch char
char16_t char32_t char8_t class compl concept const const_cast consteval constexpr constinit continue
decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend
goto half if inline int int16_t int32_t int64_t int8_t linux long main mutable namespace new noexcept not
not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return short
signed size_t sizeof static static_assert static_cast struct switch template this thread_local throw true
try typedef typeid typename typeof uint16_t uint32_t uint8_t union unix unsigned using virtual void volatile
wchar_t while xor xor_eq
"""
KEYWORDS = frozenset(_KEYWORDS.split())


class Names:
    """The names of one scope. None begins with a capital, as Ascend C's do, or looks like a kConstant."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*KEYWORDS, *taken}

    def new(self, wanted: str | None, suffix: str = "") -> str:
        """A member, whose suffix is ``_``, may keep its capital."""
        stem = re.sub(r"[^A-Za-z0-9_]", "", wanted or "").strip("_")
        stem = stem if stem[:1].isalpha() else "value"
        if suffix != "_":
            stem = re.sub(r"^k(?=[A-Z])", "k_", stem[0].lower() + stem[1:])
        joint = "_" if stem[-1].isdigit() else ""
        numbered = (f"{stem}{joint}{number}{suffix}" for number in itertools.count(2))
        name = next(name for name in itertools.chain([stem + suffix], numbered) if name not in self._taken)
        self._taken.add(name)
        return name


def capitalized(name: str) -> str:
    return name[:1].upper() + name[1:]

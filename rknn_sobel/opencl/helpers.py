"""The helper functions from ``cl/`` that some OpenCL C calls."""

from __future__ import annotations

import functools
import re

from rknn_sobel.support import files

_FAMILY = {"T": r"(?P<T>u?(?:char|short|int|long)|float|double)", "N": r"(?P<N>|2|4|8|16)"}
_PLACEHOLDER = re.compile(r"(?<![A-Za-tv-z])([TI])(N?)\b|(?<![A-Z])(?<!\bNa)N\b")  # but not in "NaN"


def helpers_of(code: str) -> tuple[str, ...]:
    """The definitions that ``code`` needs, each after those that it calls."""
    return tuple(dict.fromkeys(text for name in _calls(code) for text in _definitions(name)))


def _calls(code: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\b(rs_\w+)\(", re.sub(r"//.*", "", code))))


@functools.cache
def _definitions(name: str) -> tuple[str, ...]:
    member, text = next((m, text) for pattern, text in _families() if (m := pattern.fullmatch(name)))
    element, width = member.groupdict().get("T", ""), member.groupdict().get("N", "")
    types = {"T": element, "I": "long" if element == "double" else "int"}
    text = _PLACEHOLDER.sub(lambda m: types[m[1]] + (width if m[2] else "") if m[1] else width, text)
    return (*(needed for call in _calls(text)[1:] for needed in _definitions(call)), text)


@functools.cache
def _families() -> list[tuple[re.Pattern[str], str]]:
    """Each function in ``cl/``, with the pattern of its members' names."""
    paragraphs = [
        paragraph.strip()
        for path in sorted(files.resource("cl").glob("*.cl"))
        for paragraph in path.read_text().split("\n\n")
    ]
    return [
        (re.compile(re.sub("[TN]", lambda m: _FAMILY[m[0]], names[0])), text)
        for text in paragraphs
        if (names := _calls(text))
    ]

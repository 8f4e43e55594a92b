"""Breaking the long lines of generated C++."""

from __future__ import annotations

import textwrap

_WIDTH = 120
_OPENING, _CLOSING = "({", ")}"


def wrapped(source: str) -> str:
    """Each long line is broken after the commas and ``&&`` that are least deep in brackets."""
    return "".join(f"{part}\n" for line in source.splitlines() for part in _wrap(line))


def _wrap(line: str) -> list[str]:
    if len(line) <= _WIDTH:
        return [line]
    indent = " " * (len(line) - len(line.lstrip()))
    if line.lstrip().startswith("//"):
        return textwrap.wrap(line, _WIDTH, subsequent_indent=f"{indent}// ")
    breaks = _breaks(line)
    parts, start, lead = [], 0, ""
    while len(lead) + len(line) - start > _WIDTH:
        fitting = [at for at in breaks if start < at <= start + _WIDTH - len(lead)]
        end = (
            max(fitting, key=lambda at: (-breaks[at][0], at))
            if fitting
            else min((at for at in breaks if at > start), default=0)
        )
        if not end:
            break
        parts.append(lead + line[start:end])
        column = breaks[end][1]
        start, lead = end + 1, " " * column if 0 < column < _WIDTH // 2 else f"{indent}    "
    return [*parts, lead + line[start:]]


def _breaks(line: str) -> dict[int, tuple[int, int]]:
    """The spaces at which a line may be broken, each with its depth and the column after its bracket."""
    breaks, opened, quoted, escaped = {}, [0], False, False
    for at, char in enumerate(line):
        if quoted:
            quoted, escaped = escaped or char != '"', char == "\\" and not escaped
        elif char == '"':
            quoted = True
        elif char in _OPENING:
            opened.append(at + 1)
        elif char in _CLOSING and len(opened) > 1:
            opened.pop()
        elif char == " " and line[:at].endswith((",", "&&")):
            breaks[at] = len(opened), opened[-1]
    return breaks

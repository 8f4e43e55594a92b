"""The statements of one kernel, and names that are safe in it."""

from __future__ import annotations

import contextlib
import itertools
import re
import textwrap
from collections.abc import Iterator

from rknn_sobel.graph import Origin
from rknn_sobel.support.templates import comment

_WIDTH = 110
# Keywords, types, what may be a macro, and the built-in functions that kernels call.
_RESERVED = re.compile(
    r"""(u?(char|short|int|long)|float|double|half|bool|quad)[0-9x]* | \w+_t | (M|[A-Z][A-Z0-9]+)_\w*
    | (as|cl|rs|convert|get|vec|kernel)_\w* | v(load|store)\w* | (read|write)_(only|write)
    | NAN|NULL|INFINITY|MAXFLOAT|WARN|linux|unix|main|true|false|asm|typeof
    | auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register|restrict|return
    | signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|complex|imaginary
    | global|local|constant|private|generic|kernel|uniform|pipe
    | min|max|clamp|fabs|floor|ceil|rint|sqrt|fmod|exp|log|tanh|sin|cos|tan|atan|atan2|pow""",
    re.VERBOSE,
)


class Names:
    """Gives out C identifiers that are as near to the spec's names as can be, each once."""

    def __init__(self, *taken: str) -> None:
        self._taken = set(taken)

    def new(self, wanted: str) -> str:
        stem = re.sub(r"\W", "", wanted, flags=re.ASCII).lstrip("_0123456789") or "t"
        numbered = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        safe = (f"my_{name}_" if _RESERVED.fullmatch(name) else name for name in numbered)
        name = next(name for name in safe if name not in self._taken)
        self._taken.add(name)
        return name


class Code:
    """``origin`` is the spec's line that is being written; a comment quotes it before its first statement."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names = Names("zero")
        self.origin: Origin | None = None
        self._quoted: Origin | None = None
        self._indent = "    "

    def add(self, statement: str) -> None:
        if self.origin and self.origin.text and self.origin != self._quoted:
            self._quoted = self.origin
            quote = comment(f"{self.origin}: {self.origin.text}")
            self.lines.append(f"{self._indent}// {quote}"[:_WIDTH].rstrip())
        self.lines += textwrap.wrap(
            statement,
            _WIDTH,
            initial_indent=self._indent,
            subsequent_indent=self._indent + "    ",
            break_long_words=False,
            break_on_hyphens=False,
        )

    def define(self, c_type: str, wanted: str, text: str, *, const: bool = True) -> str:
        """Declare a variable, and return its name."""
        name = self.names.new(wanted)
        self.add(f"{'const ' if const else ''}{c_type} {name} = {text};")
        return name

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.origin = None
        self.add(f"{head} {{")
        self._indent += "    "
        yield
        self._indent, self.origin = self._indent[4:], None
        self.add("}")

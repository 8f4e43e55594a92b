"""The statements of one function."""

from __future__ import annotations

import contextlib
import textwrap
from collections.abc import Iterator

from rknn_sobel.codegen.names import Names
from rknn_sobel.graph import Origin
from rknn_sobel.support.templates import comment

_WIDTH = 110


class Code:
    """``origin`` is the spec's line that is being written; a comment quotes it before its first statement."""

    def __init__(self, names: Names) -> None:
        self.lines: list[str] = []
        self.names = names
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

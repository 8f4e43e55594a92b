"""Identifiers for what a spec has named."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from rknn_sobel.codegen.printer import Dialect


class Names:
    """Gives out the names of one scope, each once, and as near to those wanted as can be."""

    def __init__(self, dialect: Dialect, *taken: str) -> None:
        self._dialect, self._taken = dialect, set(taken)
        self._numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))

    def new(self, wanted: str | None, suffix: str = "") -> str:
        stem = re.sub(r"\W", "", wanted or "", flags=re.ASCII).lstrip("_0123456789").rstrip("_") or "value"
        numbered = itertools.chain([stem], (f"{stem}_{number}" for number in self._numbers[stem + suffix]))
        safe = (self._escaped(name + suffix) for name in numbered)
        name = next(name for name in safe if name not in self._taken)
        self._taken.add(name)
        return name

    def _escaped(self, name: str) -> str:
        return self._dialect.escape.format(name) if self._dialect.reserves(name) else name

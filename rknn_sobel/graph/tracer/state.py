"""One run of a spec under the tracer: where it is, what it has assumed, and how it is cut short."""

from __future__ import annotations

import contextvars
import linecache
import sys
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import Check, Origin
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import STAGED, Counter, Node
from rknn_sobel.spec import Dim

_NOT_THE_SPEC = tuple(
    str(folder) + "/" for folder in (Path(__file__).parent.parent, Path(np.__file__).parent)
)


def is_the_spec(filename: str) -> bool:
    return not filename.startswith(_NOT_THE_SPEC)


# These derive from BaseException so that a spec's own "except Exception" does not swallow them.
class Refusal(BaseException):
    """The spec does something that cannot be traced."""

    def __init__(self, construct: str) -> None:
        self.construct, self.origin = construct, current().origin()


class NeedsValues(BaseException):
    """Trace again, with these attributes or sizes fixed."""

    def __init__(self, attrs: Iterable[str]) -> None:
        self.attrs = frozenset(attrs)


class NeedsTracing(BaseException):
    """Trace again: the constant array that was made at this line is written to with traced values."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin


class NeedsAnswer(BaseException):
    """Trace again, with an answer to a condition on the sizes; or give up, with ``refusal``."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Symbolic:
    """Base of what stands in for arrays and numbers."""

    def label(self, name: str) -> None:
        """Take note of the spec's variable that holds this."""


@dataclass
class State:
    start: Origin
    entry: FrameType  # the frame that calls the spec
    traced_constants: set[Origin]
    answers: list[bool]  # to the conditions on sizes that are still to come, in their order
    fixable: Set[str]  # the sizes whose values the spec may ask for
    checks: dict[Check, None] = field(default_factory=dict)
    computed_sizes: dict[Scalar, str] = field(default_factory=dict)
    loops: tuple[Counter, ...] = ()  # those that the spec is in
    _last: tuple[FrameType, Origin] | None = None

    def origin(self) -> Origin:
        """The spec's line that is running. Each time that changes, the variables so far name their nodes."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self.entry and not is_the_spec(frame.f_code.co_filename):
            frame = frame.f_back
        if frame is None or frame is self.entry:
            return self._last[1] if self._last else self.start
        if not self._last or self._last[0] is not frame or self._last[1].line != frame.f_lineno:
            self.collect_names()
            filename, line = frame.f_code.co_filename, frame.f_lineno
            self._last = frame, Origin(Path(filename).name, line, linecache.getline(filename, line).strip())
            self.collect_names()
        return self._last[1]

    def answer(self, refusal: Refusal) -> bool:
        if not self.answers:
            raise NeedsAnswer(refusal)
        return self.answers.pop(0)

    def computed_size(self, formula: Scalar) -> Dim:
        """An integer that no ``Dim`` can express, and that is assumed not to be negative.

        Every named size is at least 1, so the new name stands for one more than the integer.
        """
        successor = Scalar("add", int, (formula, Scalar("const", int, value=1)))
        dim = Dim.of(self.computed_sizes.setdefault(successor, f"rs_size{len(self.computed_sizes)}")) - 1
        self.checks.setdefault(Check(dim, False, self.origin()))
        return dim

    def collect_names(self) -> None:
        for name, value in self._last[0].f_locals.items() if self._last else ():
            if isinstance(value, Symbolic):
                value.label(name)


STATE: contextvars.ContextVar[State] = contextvars.ContextVar("tracer")


def current() -> State:
    return STATE.get()


def node(op: str, dtype: Any, shape: Iterable[Dim], args: Iterable[Node] = (), value: Any = None) -> Node:
    return Node(
        op, np.dtype(dtype), tuple(shape), tuple(args), value, current().origin(), loops=current().loops
    )


def stored(x: Node) -> Node:
    """``x`` as a stage that is computed here and now."""
    is_stage = x.op in STAGED and x.op not in ("state", "carry") and x.loops == current().loops
    return x if is_stage else node("stored", x.dtype, x.shape, [x])


def require(dim: Dim, problem: str, *, equal: bool = False) -> None:
    """Assume that ``dim`` is at least 0, or is 0. What cannot be proved is checked at each call."""
    low, high = intervals.interval(dim)
    if high < 0 or (equal and low > 0):
        raise ValueError(problem)
    if low < 0 or (equal and high > 0):
        current().checks.setdefault(Check(dim, equal, current().origin()))


def agree(a: Dim, b: Dim) -> Dim:
    """One size, from two that must be equal."""
    require(a - b, f"the sizes {a} and {b} do not match", equal=True)
    return min(a, b, key=lambda dim: (dim.constant is None, len(str(dim))))

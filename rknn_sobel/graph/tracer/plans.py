"""What tracing has learnt of the spec's loops, and keeps from one attempt to the next."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rknn_sobel.graph.ir import Origin
from rknn_sobel.graph.tensors import Counter, Node
from rknn_sobel.spec import Dim

Path = tuple[Any, ...]  # a variable, then ".attribute" or (key,) for each step into it


@dataclass
class Plan:
    """Only hints: each attempt proves anew that the loop changes nothing else."""

    is_rolled: bool = False  # although its count is fixed
    is_unrolled: bool = False  # since rolling failed
    obstacle: str = ""  # why
    first: int = 0  # the rounds that are peeled off at each end
    last: int = 0
    rebound: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)  # in place
    steps: dict[Path, Dim] = field(default_factory=dict)  # of the integers that count
    views: dict[Path, list[Dim | None]] = field(default_factory=dict)  # the steps of their indices
    lists: dict[Path, Any] = field(default_factory=dict)  # what is appended to each
    shared: set[tuple[Path, Path]] = field(default_factory=set)
    constants: set[Origin] = field(default_factory=set)  # the lines whose constant arrays it changes

    @property
    def size(self) -> tuple[int, ...]:
        return tuple(
            map(
                len,
                (self.rebound, self.written, self.steps, self.views, self.lists, self.shared, self.constants),
            )
        )

    def peel(self, first: int = 0, last: int = 0) -> None:
        self.first, self.last = self.first + first, self.last + last
        for learnt in (self.rebound, self.written, self.steps, self.views, self.shared):
            learnt.clear()

    def unroll(self, obstacle: str) -> None:
        self.is_unrolled, self.obstacle = True, obstacle
        self.constants.clear()


@dataclass
class Lessons:
    """All that is kept between attempts, but for the values that are fixed."""

    plans: dict[object, Plan] = field(default_factory=dict)
    rewritten: set[tuple[str, int]] = field(default_factory=set)  # the files and lines of respelled loops
    tests_identity: bool = False  # the spec has an ``is``, which no proxy of a type can pass


@dataclass
class Way:
    """One way through a round's conditions on the data. Those beyond the given ``answers`` get True."""

    answers: list[bool]
    serial: int  # arrays with a lower one were there before
    conditions: list[Node] = field(default_factory=list)
    written: list[Any] = field(default_factory=list)  # of those arrays
    contents: dict[int, Any] = field(default_factory=dict)  # of each by its id, at the end

    def answer(self, condition: Node) -> bool:
        self.conditions.append(condition)
        if len(self.answers) < len(self.conditions):
            self.answers.append(True)
        return self.answers[len(self.conditions) - 1]


@dataclass(eq=False)
class Running:
    """A loop that the spec is in. It has no ``counter`` in the rounds that are peeled off."""

    plan: Plan
    count: Dim
    origin: Origin
    line: tuple[str, int]  # with its file
    counter: Counter | None = None
    way: Way | None = None
    is_left: bool = False  # before its end
    is_ending: bool = False  # in the last rounds, whose counter is a size
    lists: dict[int, Path] = field(default_factory=dict)  # by id, those that the round started with

"""One run of a spec under the tracer: where it is, what it has assumed, and how it is cut short."""

from __future__ import annotations

import collections
import contextvars
import itertools
import linecache
import re
import sys
import time
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import Check, Origin
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import STAGED, Counter, Node, counters_in, scope
from rknn_sobel.graph.tracer import frames
from rknn_sobel.graph.tracer.open_lengths import OpenLengths
from rknn_sobel.graph.tracer.plans import Lessons, Plan, Running
from rknn_sobel.spec import Dim

_NOT_THE_SPEC = tuple(
    str(folder) + "/" for folder in (Path(__file__).parent.parent, Path(np.__file__).parent)
)


_OURS = tuple(str(Path(__file__).parents[2] / folder) + "/" for folder in ("graph", "spec"))


def is_ours(filename: str) -> bool:
    return filename.startswith(_OURS)


def is_the_spec(filename: str) -> bool:
    return not filename.startswith(_NOT_THE_SPEC)


def _is_users(frame: FrameType) -> bool:
    return is_the_spec(frame.f_code.co_filename) and not frames.is_library(
        frame.f_globals.get("__name__") or ""
    )


_MOST_PEELED = 2
MOST_NODES, MOST_SECONDS = 50_000, 60


class Interruption(BaseException):
    """Cuts an attempt short. A spec's own ``except Exception`` does not catch it."""


class Refusal(Interruption):
    """The spec does something that cannot be traced.

    In a loop, ``peel`` says whether it may be only the first rounds that do, and ``counters`` which loops are
    the cause, if that is known.
    """

    def __init__(self, construct: str, *, peel: bool = True, counters: Set[str] = frozenset()) -> None:
        self.construct, self.origin = construct, current().origin()
        self.peel, self.counters = peel, counters


class TooLarge(Refusal):
    """No other plan for a loop would help."""


class NeedsPlan(Interruption):
    """Trace again: the plan of a loop has changed."""


class NeedsValues(Interruption):
    """Trace again, with these attributes or sizes fixed."""

    def __init__(self, attrs: Iterable[str]) -> None:
        self.attrs = frozenset(attrs)


class NeedsTracing(Interruption):
    """Trace again: the constant array that was made at this line is written to with traced values."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin


class NeedsAnswer(Interruption):
    """Trace again, with an answer to a condition on the sizes; or give up, with ``refusal``."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Symbolic:
    """Base of what stands in for arrays and numbers. To other code than ours, it has the real class."""

    @property
    def real_class(self) -> type:
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What ``isinstance``, abstract classes, ``match`` and ``singledispatch`` go by."""
        asker = sys._getframe(1)
        if asker.f_code.co_name == "__getattribute__" and asker.f_back:
            asker = asker.f_back
        if is_ours(asker.f_code.co_filename):
            return type(self)
        if frames.upcoming(asker, 1) == ["LOAD_ATTR"] and self.real_class in (int, float):
            return asker.f_builtins[self.real_class.__name__]  # which may be a proxy
        return self.real_class

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise Refusal("pickling or copying this value")

    def __sizeof__(self) -> int:
        raise Refusal("sys.getsizeof")

    def as_text(self, text: str) -> str:
        """Text with a placeholder for the value serves a message or a log, and nothing else."""
        asker = sys._getframe(2)
        if is_the_spec(asker.f_code.co_filename) and (state := STATE.get(None)):
            is_logged = re.search(r"\b(print|debug|info|warn|warning|write)\(", state.origin().text)
            if not is_logged and not frames.is_discarded(asker):
                state.doubt = state.doubt or Refusal("making text of a value that is known only at run time")
        return text

    def label(self, name: str) -> None:
        """Take note of the spec's variable that holds this."""


class Proxy:
    """Base of what stands in for a module, a class or a function: ``_real``."""

    _real: Any


@dataclass
class State:
    start: Origin
    entry: FrameType  # the frame that calls the spec
    traced_constants: set[Origin]
    answers: list[bool]  # to the conditions on sizes that are still to come, in their order
    fixable: Set[str]  # the sizes whose values the spec may ask for
    lessons: Lessons
    rolls: bool  # whether a long fixed loop becomes a loop of the graph
    deadline: float
    checks: dict[Check, None] = field(default_factory=dict)
    computed_sizes: dict[Scalar, str] = field(default_factory=dict)
    loops: tuple[Counter, ...] = ()  # those that the spec is in
    counters: Iterator[int] = field(default_factory=itertools.count)
    spans: dict[str, Dim] = field(default_factory=dict)  # each counter's count, which may be negative here
    running: list[Running] = field(default_factory=list)  # outermost first
    unrolling: list[Running] = field(default_factory=list)
    finished: list[Running] = field(default_factory=list)
    open_lengths: OpenLengths = field(default_factory=OpenLengths)
    made: int = 0  # nodes
    costs: collections.Counter[Origin] = field(default_factory=collections.Counter)  # by line
    doubt: Refusal | None = None  # raised if the spec returns
    _last: tuple[FrameType, Origin] | None = None

    def origin(self) -> Origin:
        """The spec's line that is running. Each time that changes, the variables so far name their nodes."""
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self.entry and not _is_users(frame):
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

    def count(self, origin: Origin) -> None:
        """One more node. Tracing must end, and so must all that follows it."""
        self.made += 1
        self.tick(origin)
        if self.made > MOST_NODES:
            raise self.too_large(f"more than {MOST_NODES:,} operations")

    def tick(self, origin: Origin) -> None:
        self.costs[origin] += 1
        if time.monotonic() > self.deadline:
            raise self.too_large(f"more than {MOST_SECONDS} s of tracing")

    def too_large(self, how: str) -> TooLarge:
        obstacles = [loop.plan.obstacle for loop in self.unrolling if loop.plan.obstacle]
        why = (
            f"its loop is unrolled because of {obstacles[0].rstrip(',')}"
            if obstacles
            else "write `for ... in range`"
        )
        refusal = TooLarge(f"this line, the costliest of {how} ({why}),")
        ((refusal.origin, _),) = self.costs.most_common(1)
        return refusal

    def check_handlers(self, op: str) -> None:
        """A kernel never raises, so a handler that NumPy would reach on some data would be skipped."""
        raised = {"IndexError", "LookupError"} if op in ("gather", "scatter") else set()
        if "raise" in np.geterr().values():
            raised |= {"FloatingPointError", "ArithmeticError", "Exception", "BaseException"}
        frame: FrameType | None = sys._getframe(1)
        while raised and frame and frame is not self.entry:
            if is_the_spec(frame.f_code.co_filename) and (names := raised & frames.handled(frame.f_code)):
                raise Refusal(f"catching {min(names)}, which depends on the data (np.where does not),")
            frame = frame.f_back

    def plan_for(self, frame: FrameType) -> Plan:
        """A loop has a plan for each chain of calls that leads to it."""
        calls: list[object] = []
        caller: FrameType | None = frame
        while caller and caller is not self.entry:
            calls.append((caller.f_code, caller.f_lineno if calls else caller.f_lasti))
            caller = caller.f_back
        return self.lessons.plans.setdefault(tuple(calls), Plan())

    @property
    def can_unroll(self) -> bool:
        return all(loop.count.constant is not None for loop in self.running)

    def rewrite(self, line: tuple[str, int]) -> None:
        """Trace again with the loop at this line respelled, unless that has been tried."""
        if line not in self.lessons.rewritten:
            self.lessons.rewritten.add(line)
            self.lessons.plans.clear()
            raise NeedsPlan

    def check_innermost(self, loop: Running | None) -> None:
        if self.running and self.running[-1] is not loop:
            self.rewrite(self.running[-1].line)
            refusal = Refusal("leaving a loop early (keep a flag, and np.where on it)", peel=False)
            refusal.origin = self.running[-1].origin
            raise refusal

    def branch(self, condition: Node) -> bool | None:
        """The answer to a condition on the data, if a loop will trace its round again with the other one."""
        rollable = [
            loop.plan for loop in self.unrolling if not (loop.plan.is_unrolled or loop.plan.is_rolled)
        ]
        if rollable:
            rollable[-1].is_rolled = True
            raise NeedsPlan
        way = self.running[-1].way if self.running else None
        return None if way is None else way.answer(condition)

    def replan(self, error: BaseException) -> bool:
        """Whether there is another way to trace some loop, which might get past this error."""
        if isinstance(error, TooLarge):
            return False
        if self.running and self.running[-1].is_left:
            self.rewrite(self.running[-1].line)
        refusal = error if isinstance(error, Refusal) else Refusal(str(error))
        blamed = [loop for loop in self.running if loop.counter and loop.counter.name in refusal.counters]
        for loop in reversed(blamed or self.running):
            if refusal.peel and loop.counter and loop.plan.first < _MOST_PEELED:
                loop.plan.peel(first=1)
                return True
            if loop.count.constant is not None:
                loop.plan.unroll(refusal.construct)
                return True
        fixed = [loop for loop in self.finished if loop.count.constant is not None and not blamed]
        for loop in fixed:
            loop.plan.unroll(refusal.construct)
        return bool(fixed)

    def interval(self, dim: Dim) -> intervals.Interval:
        """Bounds on a ``Dim`` of sizes, narrowed by the checks so far that differ from it by a constant."""
        low, high = intervals.interval(dim)
        for check in self.checks:
            low = low if (gap := (dim - check.dim).constant) is None else max(low, gap)
            high = high if (gap := (dim + check.dim).constant) is None else min(high, gap)
        return low, high

    def least(self, dim: Dim) -> Dim:
        """A lower bound on ``dim`` in all rounds of the loops that the spec is in."""
        for counter in reversed(self.loops):
            low = intervals.bound(dim, counter.name, self.spans[counter.name] - 1, -1)
            if low is None:
                raise Refusal(f"the index {dim}", peel=False, counters={counter.name})
            dim = low
        return dim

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
    state, shape, args = current(), tuple(shape), tuple(args)
    state.count(origin := state.origin())
    if op not in ("view", "const"):
        state.check_handlers(op)
    loops = _loops_of(op, shape, args, value) if state.spans else ()
    return Node(op, np.dtype(dtype), shape, args, value, origin, loops=loops)


def _loops_of(op: str, shape: tuple[Dim, ...], args: tuple[Node, ...], value: Any) -> tuple[Counter, ...]:
    """What is the same in every round is hoisted out of a loop, so a cache may keep it beyond the loop."""
    loops = current().loops
    if counters := counters_in(shape):
        construct = "a shape that changes from round to round (use the whole axis, and np.where on np.arange)"
        raise Refusal(construct, peel=False, counters=counters)
    counters = counters_in(
        dim for dim in (value if type(value) is tuple else [value]) if isinstance(dim, Dim)
    )
    counters |= {counter.name for arg in args for counter in scope(arg)}
    if not counters <= {counter.name for counter in loops}:
        raise Refusal("using a value from inside a loop that none of its variables carries out", peel=False)
    return loops if op in ("stored", "scatter", "state", "carry") else loops[: _depth(loops, counters)]


def _depth(loops: tuple[Counter, ...], counters: Set[str]) -> int:
    return max((at + 1 for at, counter in enumerate(loops) if counter.name in counters), default=0)


def stored(x: Node) -> Node:
    """``x`` as a stage that is computed here and now."""
    is_stage = x.op in STAGED and x.op != "state" and scope(x) == current().loops
    if x.loops and x.loops == current().loops and x.op in OPERATIONS:
        # The node itself becomes the stage, so that its earlier readers in the round need not compute it too.
        x.args, x.op, x.value = (replace(x),), "stored", None
        return x
    return x if is_stage else node("stored", x.dtype, x.shape, [x])


def require(dim: Dim, problem: str, *, equal: bool = False) -> None:
    """Assume that ``dim`` is at least 0, or is 0. What cannot be proved is checked at each call."""
    if counters := counters_in([dim]):
        for each in (dim, -dim) if equal else (dim,):
            _require_in_each_round(each, problem, counters)
        return
    low, high = intervals.interval(dim)
    if high < 0 or (equal and low > 0):
        raise ValueError(problem)
    if low < 0 or (equal and high > 0):
        current().checks.setdefault(Check(dim, equal, current().origin()))


def _require_in_each_round(dim: Dim, problem: str, counters: Set[str]) -> None:
    state = current()
    least = state.least(dim)
    low, high = intervals.interval(least)
    if high < 0 or counters_in([least]):
        fix = " (use the whole axis, and np.where on np.arange)" * ("slice" in problem)
        raise Refusal(f"a loop in some round of which {problem}{fix}", counters=counters)
    if low < 0:
        for counter in state.loops:  # a loop that does not run needs nothing
            if not counters_in([counter.count]) and intervals.interval(counter.count)[0] < 1:
                least = Dim.apply("max", least, -counter.count)
        require(least, problem)


def agree(a: Dim, b: Dim) -> Dim:
    """One size, from two that must be equal."""
    if a == b:
        return a
    require(a - b, f"the sizes {a} and {b} do not match", equal=True)
    return min(a, b, key=lambda dim: (dim.constant is None, len(str(dim))))

"""The kinds of stage: an output, or an intermediate array whose elements are used more than once.

Code that depends on the kind matches on ``Stage`` and ends in ``assert_never``, so mypy finds a missing case.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from rknn_sobel.graph.ir import Buffer, Expr, Origin
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.spec import Dim

Item = TypeVar("Item")


@dataclass(eq=False, repr=False)
class _Computed(Buffer):
    axes: tuple[str, ...]
    body: Expr
    origin: Origin
    # The counters of the loops around it, outermost first. A counter is an axis that its indices may use. The
    # stages of a loop stand together, and only a carry is loaded from outside.
    loops: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def roots(self) -> list[Expr]:
        return [self.body]

    def change(self, function: Callable[[Expr], Expr]) -> None:
        """Replace each of the ``roots``. Only a pass may, on its own copy of a graph."""
        self.body = function(self.body)

    @property
    def copied(self) -> Buffer | None:
        """The array of this shape and dtype that ``body`` only copies, if any."""
        source = self.body.value
        is_alike = self.body.op == "load" and (source.shape, source.dtype) == (self.shape, self.dtype)
        return source if is_alike and self.body.index == self.position else None

    @property
    def domain(self) -> dict[str, Dim]:
        """The extent of each axis that the ``roots`` run over."""
        return dict(zip(self.axes, self.shape, strict=True))

    @property
    def position(self) -> tuple[Dim, ...]:
        """The index of the element that is being computed."""
        return position_in(self.axes, self.shape)


@dataclass(eq=False, repr=False)
class Map(_Computed):
    """Each element is ``body``. A traced graph's outputs are maps that nothing loads."""


@dataclass(eq=False, repr=False)
class Reduce(_Computed):
    """``body``, combined by the operation ``op`` (add, mul, min or max) over all the ``reduced`` axes."""

    op: str
    reduced: dict[str, Dim]  # axis: extent

    @property
    def domain(self) -> dict[str, Dim]:
        return super().domain | self.reduced


@dataclass(eq=False, repr=False)
class Scan(_Computed):
    """The running result of the operation ``op`` on ``body``, along the axis ``along``, in order."""

    op: str
    along: str

    @property
    def construct(self) -> str:
        """What a refusal calls it."""
        return "np.cumsum" if self.op == "add" else f"np.{OPERATIONS[self.op].numpy.__name__}.accumulate"


@dataclass(eq=False, repr=False)
class Scatter(_Computed):
    """It starts as ``body``. Then each point of ``over``, in row-major order, updates one element.

    That is the element at the flat int32 offset ``place``, which is in bounds, or is negative for none. It
    becomes ``value``, or with an ``op``, that operation of itself and ``value``. If ``is_unique``, no element
    is updated twice. Points that differ along one of the axes ``apart`` never update the same element.
    """

    op: str | None
    over: dict[str, Dim]
    place: Expr
    value: Expr
    is_unique: bool
    apart: tuple[str, ...] = ()

    construct = "assigning through an index array"

    @property
    def domain(self) -> dict[str, Dim]:
        return super().domain | self.over

    @property
    def roots(self) -> list[Expr]:
        return [self.body, self.place, self.value]

    def change(self, function: Callable[[Expr], Expr]) -> None:
        self.body, self.place, self.value = map(function, self.roots)


@dataclass(eq=False, repr=False)
class Sort(_Computed):
    """``body``, an int32 or an int64, in ascending order along the last axis.

    With ``places`` it holds where each came from instead, as int32, and of equal ones the first comes first.
    Only the ranks from ``start`` up to ``stop`` are ever loaded, so the others may hold anything.
    """

    places: bool
    start: Dim
    stop: Dim

    construct = "sorting a long axis"


@dataclass(eq=False, repr=False)
class State(_Computed):
    """What a loop carries. It stands before the loop, starts as ``body``, and is loaded only inside."""

    construct = "a loop that carries state"


@dataclass(eq=False, repr=False)
class Carry(_Computed):
    """Overwrites the state of this name with ``body``, which loads no state. Carries end their loop.

    Loaded after the loop, it is that state's last value: its first, if the loop never ran.
    """

    state: str

    construct = State.construct


Stage = Map | Reduce | Scan | Scatter | Sort | State | Carry


@dataclass(frozen=True)
class Loop(Generic[Item]):
    """``counter`` runs from 0 to its extent, which may be 0."""

    counter: str
    body: list[Item | Loop[Item]]


def in_loops(items: Sequence[Item], loops_of: Callable[[Item], tuple[str, ...]]) -> list[Item | Loop[Item]]:
    """Stages, or what a backend makes of them, as the tree that their loops form."""
    tree: list[Item | Loop[Item]] = []
    for item in items:
        body = tree
        for counter in loops_of(item):
            if not (body and isinstance(loop := body[-1], Loop) and loop.counter == counter):
                body.append(loop := Loop(counter, []))
            body = loop.body
        body.append(item)
    return tree


def position_in(axes: tuple[str, ...], shape: tuple[Dim, ...]) -> tuple[Dim, ...]:
    return tuple(
        Dim.of(0 if extent.constant == 1 else axis) for axis, extent in zip(axes, shape, strict=True)
    )

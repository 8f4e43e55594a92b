"""How a stage's body reads memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rknn_sobel.graph import Expr, Stage, walk
from rknn_sobel.graph.ir import SMALL_AXIS
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# A stack of up to this many arrays is unrolled, or each element would compute all of them.
_MOST_STACKED = 16


def loads(*bodies: Expr) -> list[Expr]:
    return [expr for expr in walk(bodies) if expr.op == "load"]


def dims_in(*bodies: Expr) -> Iterator[Dim]:
    """Every index that does not come from data."""
    for expr in walk(bodies):
        yield from (item for item in (expr.value, *expr.index) if isinstance(item, Dim))


def calls_in(*bodies: Expr) -> list[Call]:
    atoms = (atom for dim in dims_in(*bodies) for atom in dim.atoms())
    return list(dict.fromkeys(atom for atom in atoms if isinstance(atom, Call)))


def address(load: Expr) -> Dim:
    """The element's offset in its buffer. An index that comes from data is a name of its own."""
    offset = Dim.of(0)
    for at, (item, extent) in enumerate(zip(load.index, load.value.shape, strict=True)):
        offset = offset * extent + (item if isinstance(item, Dim) else Dim.of(f"@{at}"))
    return offset


def small_axes(axes: Sequence[str], shape: Sequence[Dim], *bodies: Expr) -> list[str]:
    """The axes that are unrolled."""
    chosen = {name for expr in walk(bodies) if expr.op == "holds" for name in expr.value.names}
    return [
        axis
        for axis, extent in zip(axes, shape, strict=True)
        if extent.constant is not None
        and extent.constant <= (_MOST_STACKED if axis in chosen else SMALL_AXIS)
    ]


def large_axes(stage: Stage) -> list[str]:
    small = small_axes(stage.axes, stage.shape, stage.body)
    return [axis for axis in stage.axes if axis not in small]


def cost(*bodies: Expr) -> int:
    """Roughly the instructions for one vector."""
    return sum(bool(expr.axes) for expr in walk(bodies))

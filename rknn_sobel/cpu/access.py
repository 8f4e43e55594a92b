"""How a stage's body reads memory."""

from __future__ import annotations

from collections.abc import Sequence

from rknn_sobel.graph import Expr, Stage, walk
from rknn_sobel.graph.ir import SMALL_AXIS
from rknn_sobel.spec import Dim

# A stack of up to this many arrays is unrolled, or each element would compute all of them.
_MOST_STACKED = 16


def address(load: Expr) -> Dim:
    """The element's offset in its buffer. An index that comes from data is a name of its own."""
    return load.value.address(
        [x if isinstance(x, Dim) else Dim.of(f"@{at}") for at, x in enumerate(load.index)]
    )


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

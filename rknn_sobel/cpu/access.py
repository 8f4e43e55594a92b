"""How a stage's body reads memory, and what it costs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from rknn_sobel.graph import Expr, walk
from rknn_sobel.graph.ir import SMALL_AXIS, loads
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.passes.borders import PADS, replace_calls, without_pads
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

_MOST_STACKED = 16  # a stack of up to this many arrays is unrolled, or each element would compute all of them
_SHORT_ROW = 8
_MOST_UNROLLED = 32
_EXPENSIVE = 12


def flattened(address: Dim) -> Dim:
    """Without the divisions that a reshape's indices undo: ``i // W * W + i % W`` is ``i``."""

    def calls(dim: Dim) -> int:
        return sum(isinstance(atom, Call) for atom in dim.atoms())

    if calls(address) < 2:
        return address
    plain = replace_calls(address, lambda c: c.a - c.a // c.b * c.b if c.function == "mod" else None)
    return plain if calls(plain) < calls(address) else address


def stride(load: Expr, axis: str) -> int | None:
    """How many elements a step of the axis moves a load, away from any border. None: far, or irregularly."""
    if any(axis in arg.axes for arg in load.args):
        return None
    return without_pads(flattened(load.value.address(load.index)), lambda c: c.function in PADS)[0].stride(
        axis
    )


def is_last_axis(load: Expr, axis: str) -> bool:
    """Whether a load runs along its array's last axis with ``axis``, plainly, and along no other."""
    *others, last = load.index
    names = {name for item in others for name in (item.names if isinstance(item, Dim) else item.axes)}
    return isinstance(last, Dim) and last.stride(axis) == 1 and axis not in names


def is_scattered(load: Expr, axis: str) -> bool:
    step = stride(load, axis)
    return step is None or abs(step) > SMALL_AXIS


def small_axes(extents: Mapping[str, Dim], bodies: Sequence[Expr]) -> list[str]:
    """The axes that are unrolled: the last, if too short for vectors, and those whose elements share work."""
    exprs = walk(bodies)
    chosen = {name for expr in exprs if expr.op == "holds" for name in expr.value.names}
    small: list[str] = []
    count, row = 1, None
    for axis, extent in reversed(list(extents.items())):
        size = extent.constant or _MOST_UNROLLED + 1
        if row is None:
            is_small = size <= SMALL_AXIS or (size <= _SHORT_ROW and axis != next(iter(extents)))
        else:
            shares = any(row in expr.axes and axis not in expr.axes for expr in exprs)
            is_small = size <= SMALL_AXIS and (shares or any(stride(x, axis) == 1 for x in loads(*bodies)))
        if (is_small or (size <= _MOST_STACKED and axis in chosen)) and count * size <= _MOST_UNROLLED:
            small.insert(0, axis)
            count *= size
        else:
            row = row or axis
    return small


def large_axes(extents: Mapping[str, Dim], bodies: Sequence[Expr]) -> list[str]:
    small = small_axes(extents, bodies)
    return [axis for axis, extent in extents.items() if axis not in small and extent.constant != 1]


def cost(*bodies: Expr) -> int:
    """Roughly the instructions for one vector."""
    return sum(own_cost(expr) for expr in walk(bodies) if expr.axes)


def own_cost(expr: Expr) -> int:
    return _EXPENSIVE if expr.op in OPERATIONS and OPERATIONS[expr.op].expensive else 1


def is_byte_table(load: Expr) -> bool:
    """Whether a load looks bytes up in a last axis of 256, for which some CPUs have an instruction."""
    return (
        bool(load.index)
        and isinstance(load.index[-1], Expr)
        and load.value.shape[-1].constant == 256
        and load.range.fits(np.uint8)
        and load.dtype.kind in "iu"
    )

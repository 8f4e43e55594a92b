"""The ways to lay a stage's axes over a tile: which run down it and along it, and which are unrolled."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rknn_sobel.ascend.compiler.indices import ONE, Step
from rknn_sobel.graph import Map, Reduce, Scan, Scatter, Stage
from rknn_sobel.graph.ir import SMALL_AXIS, calls_in, loads
from rknn_sobel.spec import Dim

# An axis of up to 8 elements would fill few of a row's lanes, so each element gets a tile of its own.
_LONGEST_UNROLLED_AXIS, MOST_PLANES = 8, 16
NO_PHASES = Step(1, 1)


@dataclass(frozen=True)
class Layout:
    """``row`` and ``column`` count among the ``looped_axes``. The others are taken one element at a time.

    With ``channels``, the last axis stays interleaved: each column has that many lanes. With ``phases``, a
    lane stands for so many rows and columns of the output, and each of them has its own arithmetic.
    """

    row: int | None
    column: int
    planes: int
    channels: int = 1
    phases: Step = NO_PHASES


def looped_axes(stage: Stage, most_planes: int = MOST_PLANES) -> dict[str, Dim]:
    """The axes that are not unrolled, with their extents. Reduced axes come last."""
    if isinstance(stage, Scatter):
        return {axis: extent for axis, extent in stage.over.items() if extent != ONE}
    looped: dict[str, Dim] = {}
    planes = 1
    for axis, extent in reversed(list(zip(stage.axes, stage.shape, strict=True))):
        size = math.inf if isinstance(stage, Scan) and axis == stage.along else extent.constant or math.inf
        if size <= _LONGEST_UNROLLED_AXIS and planes * size <= most_planes:
            planes *= extent.offset
        else:
            looped = {axis: extent} | looped
    return looped | (stage.reduced if isinstance(stage, Reduce) else {})


def serial_axes(stage: Stage) -> list[str]:
    """Those along which one core takes the tiles, in order."""
    if isinstance(stage, Scatter):
        return [] if sets_rows(stage) else list(stage.over)
    return (
        [stage.along] if isinstance(stage, Scan) else list(stage.reduced) if isinstance(stage, Reduce) else []
    )


def sets_rows(stage: Scatter) -> bool:
    """Whether it only assigns runs of elements, at places that follow from the axes: ``y[t] = row``."""
    place, axes = stage.place, list(looped_axes(stage))
    is_plain = stage.op is None and stage.is_unique and place.op == "index" and place.range.low >= 0
    return is_plain and (not axes or place.value.stride(axes[-1]) == 1)


def layouts(stage: Stage, planes: int) -> list[Layout]:
    """The likeliest first."""
    axes = list(looped_axes(stage, planes))
    last = max(len(axes) - 1, 0)
    if isinstance(stage, Reduce):
        row, column = _for_reduction(stage, axes)
        return [Layout(at, column, planes) for at in dict.fromkeys([row, None])]
    if isinstance(stage, Scatter):
        return [Layout(None, last, planes)]
    if isinstance(stage, Scan) and stage.along != axes[-1]:
        return [Layout(axes.index(stage.along), last, planes)]
    return [Layout(row, last, planes) for row in (*reversed(range(last)), None)]


def refinements(outputs: Sequence[Stage], layout: Layout) -> Iterator[Layout]:
    """Layouts on the same axes that may take fewer calls."""
    if not all(isinstance(output, Map) and looped_axes(output, layout.planes) for output in outputs):
        return
    looped = [list(looped_axes(output, layout.planes)) for output in outputs]
    cells = {
        output.shape[output.axes.index(axes[-1]) + 1 :] for output, axes in zip(outputs, looped, strict=True)
    }
    if len(cells) == 1 and len(cell := cells.pop()) == 1 and cell[0] != ONE:
        yield replace(layout, channels=cell[0].offset)
    row = "" if layout.row is None else looped[0][layout.row]
    if (phases := Step(*(_period(outputs[0], axis) for axis in (row, looped[0][-1])))) != NO_PHASES:
        yield replace(layout, phases=phases)


def _period(stage: Stage, axis: str) -> int:
    """The small number by which the stage's indices divide an axis, as a Bayer pattern's do; or 1."""
    divisions = (call for call in calls_in(stage.body) if call.function in ("floordiv", "mod"))
    period = math.lcm(*(call.b.constant or 1 for call in divisions if call.a.stride(axis) == 1))
    return period if period <= SMALL_AXIS else 1


def _for_reduction(stage: Reduce, axes: Sequence[str]) -> tuple[int | None, int]:
    """The tile lies as the largest operand does, so far as the results then come out in runs."""
    kept = [axis for axis in axes if axis not in stage.reduced]
    orders = [
        list(dict.fromkeys(axis for dim in load.dims for axis in axes if axis in dim.names))
        for load in loads(stage.body)
    ]
    order = max(orders, key=lambda order: (len(order), order[-1:] == kept[-1:]), default=[]) or list(axes)
    column = order[-1] if order[-1] in stage.reduced else kept[-1]
    others = [axis for axis in (*axes, *order) if axis != column]
    if not others:
        return None, axes.index(column)
    row = kept[-1] if column in stage.reduced and others[-1] in kept else others[-1]
    return axes.index(row), axes.index(column)

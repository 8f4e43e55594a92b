"""Windows: the boxes of global memory that are copied in or out for a tile.

One ``DataCopyPad`` moves evenly spaced lines. So a window has a contiguous run, and at most two more axes:
the lines of one copy, and a loop of copies.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rknn_sobel.ascend.chips import BLOCK_BYTES
from rknn_sobel.ascend.compiler.indices import ONE, PITCH, ROWS, ZERO, Untileable, round_up
from rknn_sobel.ascend.compiler.sweep import Region, Result, Sweep
from rknn_sobel.graph import Input
from rknn_sobel.graph.intervals import spread
from rknn_sobel.spec import Dim

_MOST_SKIPPED_BYTES = 2 * BLOCK_BYTES  # beyond this, a line for each element takes less room than the gaps
_NEAR = 32  # indices whose constants differ by no more share a window


@dataclass(eq=False)
class Level:
    """An axis of a window: every ``step``-th element from ``core + low`` to ``core + high``.

    ``core`` follows the tile's ``axis``, for ``halo`` places past the tile's end.
    """

    position: int  # among the array's axes
    axis: str
    core: Dim
    step: int
    low: int
    high: int
    halo: int
    length: Dim = ONE  # in a full tile
    label: str = ""  # unique in a sweep, for ``first_of``


@dataclass(eq=False)
class Window:
    """``index`` picks one element on each axis that has no level. The axes after it are copied whole."""

    name: str
    dtype: np.dtype
    shape: tuple[Dim, ...]
    index: tuple[Dim, ...]
    levels: list[Level]
    regions: list[Region] = field(default_factory=list)

    @cached_property
    def cell(self) -> int:
        """The elements in the axes that are copied whole."""
        return math.prod(extent.offset for extent in self.shape[len(self.index) :])

    @cached_property
    def run(self) -> Level | None:
        """The level that is contiguous in global memory."""
        last = self.levels[-1] if self.levels else None
        return last if last and last.position == len(self.index) - 1 and last.step == 1 else None

    @cached_property
    def strided(self) -> list[Level]:
        return [level for level in self.levels if level is not self.run]

    @cached_property
    def pitch(self) -> Dim:
        """From one line to the next in the Unified Buffer, in elements."""
        return round_up(
            (self.run.length if self.run else ONE) * self.cell, BLOCK_BYTES // self.dtype.itemsize
        )

    @cached_property
    def size(self) -> Dim:
        return math.prod((level.length for level in self.strided), start=self.pitch)

    def stride(self, level: Level) -> Dim:
        """From one of a level's elements to the next in the Unified Buffer."""
        if level is self.run:
            return Dim.of(self.cell)
        inner = self.strided[self.strided.index(level) + 1 :]
        return math.prod((other.length for other in inner), start=self.pitch)


def input_windows(sweep: Sweep) -> list[Window]:
    regions = [region for region in sweep.regions if isinstance(region.buffer, Input)]
    readers = Counter(region.buffer for region in regions)
    windows: list[Window] = []
    for region in regions:
        own = _window_of(sweep, region, max(_MOST_SKIPPED_BYTES, BLOCK_BYTES * readers[region.buffer]))
        shared = next((window for window in windows if _can_share(window, own)), None)
        if shared is None:
            windows.append(shared := own)
        shared.regions.append(region)
        for level, other in zip(shared.levels, own.levels, strict=True):
            level.low, level.high = min(level.low, other.low), max(level.high, other.high)
            level.halo = max(level.halo, other.halo)
    for number, window in enumerate(windows):
        for level in window.levels:
            level.label = f"{number}.{level.position}"
            # Lanes past a row's halo hold nothing of use, but a Gather reads something for them too.
            moved = spread(
                level.core, {level.axis: ROWS + level.halo - 1 if sweep.tile_axes[level.axis] else PITCH - 1}
            )
            if moved is None or len(window.strided) > 2:
                raise Untileable(window.regions[0].origin)
            level.length = (moved + level.high - level.low) // level.step + 1
    return windows


def output_window(sweep: Sweep, result: Result) -> Window:
    """An int64 is written as two int32, the low half first."""
    output = result.output
    levels = [
        Level(position, axis, dim, 1, 0, 0, 0, ROWS if axis == sweep.row else PITCH)
        for position, dim in enumerate(result.index)
        if (axis := sweep.axis_of(dim, output.origin))
    ]
    if output.dtype == np.int64:
        return Window(output.name, np.dtype("int32"), (*output.shape, Dim.of(2)), result.index, levels)
    return Window(output.name, output.dtype, output.shape, result.index, levels)


def _window_of(sweep: Sweep, region: Region, most_cell_bytes: int) -> Window:
    buffer = region.buffer
    axes = [sweep.axis_of(dim, region.origin) for dim in region.index]
    strides = [dim.stride(axis) or 0 if axis else 0 for dim, axis in zip(region.index, axes, strict=True)]
    kept, cell_bytes = len(axes), buffer.dtype.itemsize
    while kept and strides[kept - 1] <= 0 < (extent := buffer.shape[kept - 1].constant or 0):
        if cell_bytes * extent > most_cell_bytes:
            break
        kept, cell_bytes = kept - 1, cell_bytes * extent
    levels = []
    for position, (dim, axis, stride) in enumerate(zip(region.index[:kept], axes, strides, strict=False)):
        if axis:
            is_run = position == kept - 1 and stride * cell_bytes <= most_cell_bytes
            step = 1 if is_run else max(stride, 1)
            halo = sweep.along(region.halo, axis)
            levels.append(Level(position, axis, dim - dim.offset, step, dim.offset, dim.offset, halo))
    index = tuple(ZERO if axis else dim for dim, axis in zip(region.index[:kept], axes, strict=False))
    return Window(buffer.name, buffer.dtype, buffer.shape, index, levels)


def _can_share(window: Window, other: Window) -> bool:
    def kind(levels: Sequence[Level]) -> list[object]:
        return [(level.position, level.core, level.step, level.low % level.step) for level in levels]

    return (
        (window.name, window.index, kind(window.levels)) == (other.name, other.index, kind(other.levels))
    ) and all(abs(a.low - b.low) <= _NEAR * a.step for a, b in zip(window.levels, other.levels, strict=True))

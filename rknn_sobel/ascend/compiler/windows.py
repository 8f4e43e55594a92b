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
from rknn_sobel.ascend.compiler.pieces import Piece
from rknn_sobel.ascend.compiler.storage import stored_bytes
from rknn_sobel.ascend.compiler.sweep import Region, Result, Sweep
from rknn_sobel.graph import Scatter, Table
from rknn_sobel.graph.intervals import spread
from rknn_sobel.graph.passes.borders import PADS
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

_MOST_SKIPPED_BYTES = 2 * BLOCK_BYTES  # beyond this, a line for each element takes less room than the gaps
_NEAR = 32  # indices whose constants differ by no more share a window


@dataclass(eq=False)
class Level:
    """An axis of a window: every ``step``-th element from ``core + low`` to ``core + high``.

    ``core`` follows the tile's ``axis``, for ``halo`` places past the tile's end. A ``pad`` is applied to
    the whole range, so that loads share a window whatever their offsets under it.
    """

    position: int  # among the array's axes
    axis: str
    core: Dim
    step: int
    low: int
    high: int
    halo: int
    pad: Call | None = None  # of which only the function and the size count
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
    given_pitch: Dim | None = None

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
        length = (self.run.length if self.run else ONE) * self.cell
        return self.given_pitch or round_up(length, BLOCK_BYTES // stored_bytes(self.dtype))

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
    regions = [
        region for region in sweep.regions if region.body is None and not isinstance(region.buffer, Table)
    ]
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
            last_column = (PITCH - 1) // sweep.layout.channels
            moved = spread(
                level.core,
                {level.axis: ROWS + level.halo - 1 if sweep.tile_axes[level.axis] else last_column},
            )
            if moved is None or len(window.strided) > 2:
                raise Untileable(window.name)
            level.length = (moved + level.high - level.low) // level.step + 1
    return windows


def output_window(sweep: Sweep, result: Result, words: int) -> Window:
    """An element is written as so many ``words``, the low one first."""
    output, levels = result.output, []
    shape, index = output.shape, result.index
    if isinstance(output, Piece):
        shape, index = output.whole, tuple(map(Dim.__add__, index, output.start))
    elif isinstance(output, Scatter):
        shape = (Dim.product(shape),)
    for position, dim in enumerate(index):
        if axis := sweep.axis_of(dim, output):
            phases = sweep.phases(axis)
            step, beside = (phases, 0) if axis == sweep.row else (1, phases - 1)
            levels.append(Level(position, axis, dim, step, 0, beside, 0))
    pitch = PITCH * len(result.bodies) * words
    return Window(output.name, output.dtype, (*shape, Dim.of(words)), index, levels, given_pitch=pitch)


def _window_of(sweep: Sweep, region: Region, most_cell_bytes: int) -> Window:
    buffer = region.buffer
    axes = [sweep.axis_of(dim, buffer) for dim in region.index]
    strides = [
        dim.stride(axis) or 0 if axis and axis != sweep.channel else 0
        for dim, axis in zip(region.index, axes, strict=True)
    ]
    kept, cell_bytes = len(axes), stored_bytes(buffer.dtype)
    while kept and strides[kept - 1] <= 0 < (extent := buffer.shape[kept - 1].constant or 0):
        if cell_bytes * extent > most_cell_bytes:
            break
        kept, cell_bytes = kept - 1, cell_bytes * extent
    if sweep.channel and sweep.channel in axes[:kept]:
        raise Untileable
    levels = []
    for position, (dim, axis, stride) in enumerate(zip(region.index[:kept], axes, strides, strict=False)):
        if axis:
            is_run = position == kept - 1 and stride * cell_bytes <= most_cell_bytes
            step = 1 if is_run else max(stride, 1)
            halo = sweep.along(region.halo, axis)
            pad = dim.atom if isinstance(dim.atom, Call) and dim.atom.function in PADS else None
            inner = pad.a if pad else dim
            levels.append(
                Level(position, axis, inner - inner.offset, step, inner.offset, inner.offset, halo, pad)
            )
    index = tuple(ZERO if axis else dim for dim, axis in zip(region.index[:kept], axes, strict=False))
    return Window(buffer.name, buffer.dtype, buffer.shape, index, levels)


def _can_share(window: Window, other: Window) -> bool:
    def kind(levels: Sequence[Level]) -> list[object]:
        return [
            (
                level.position,
                level.core,
                level.step,
                level.low % level.step,
                level.pad and (level.pad.function, level.pad.b),
            )
            for level in levels
        ]

    return (
        (window.name, window.index, kind(window.levels)) == (other.name, other.index, kind(other.levels))
    ) and all(abs(a.low - b.low) <= _NEAR * a.step for a, b in zip(window.levels, other.levels, strict=True))

"""A sweep of tiles over some stages: what a tile needs of each array, and which stages it computes itself.

Everything is laid out as the outputs are, so strides, reversals, pads and transposes matter only where an
array is read. Loads that differ by a whole number of steps, as a stencil's do, share one region with a halo.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rknn_sobel.ascend.compiler.frames import Frame, padded_stencils
from rknn_sobel.ascend.compiler.indices import ONE, Step, Untileable
from rknn_sobel.ascend.compiler.layouts import NO_PHASES, Layout, looped_axes, serial_axes, sets_rows
from rknn_sobel.ascend.compiler.pieces import Piece
from rknn_sobel.graph import Buffer, Carry, Expr, Graph, Map, Reduce, Scan, Scatter, Stage, Table, walk
from rknn_sobel.graph.intervals import LARGEST_SIZE
from rknn_sobel.graph.ir import Origin, loads
from rknn_sobel.graph.passes.borders import PADS
from rknn_sobel.graph.passes.stencils import Index, find_stencils
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# Unless it is very short, a stage is stored if a tile would compute it at more places than this, or a
# reduction again for each step of an axis that it lacks.
_MOST_RECOMPUTED, _FEW_OPERATIONS = 4, 3


@dataclass(frozen=True)
class Policy:
    """How much a sweep takes on. What does not fit the Unified Buffer is tried again with less."""

    stored: Collection[Buffer]  # stages that are read from the workspace, and not computed again
    reach: int  # loads at most so many steps apart share a region
    holds_rows: Callable[[Dim], bool]  # whether a tile may span a row of this length, to reduce it on the way
    gathered: frozenset[str] = frozenset()  # the arrays of which no one box serves a tile


@dataclass(eq=False)
class Region:
    """The elements of a buffer at ``index``, for each place in a tile and in its ``halo``."""

    buffer: Buffer
    index: Index
    halo: Step
    origin: Origin
    body: Expr | None = None  # of a stage that the tile computes


@dataclass(frozen=True)
class Result:
    """A tile of an output. ``index`` leaves out the last, unrolled axes: each element of them has a body.

    A scatter's bodies are its place and its value. One that ``sets_rows`` has the place as its index instead.
    """

    output: Stage
    index: Index
    bodies: tuple[Expr, ...]


@dataclass(frozen=True)
class Reframed:
    """An expression that is computed as ``body``, in some frames, and then gathered."""

    body: Expr
    frames: tuple[Frame, ...]


class Sweep:
    """Outputs whose looped axes are equally long.

    ``row`` runs down a tile, ``column`` along its rows, and ``channel`` within each column; the rest are
    ``outer``. ``tile_axes`` tells of these three, and of each frame's axis, whether it runs down the tile.
    """

    def __init__(self, graph: Graph, outputs: Sequence[Stage], layout: Layout, policy: Policy) -> None:
        self.graph, self.outputs, self.layout, self._policy = graph, list(outputs), layout, policy
        builder, looped = graph.builder, looped_axes(outputs[0], layout.planes)
        extents, spanned = list(looped.values()) or [ONE], (layout.row, layout.column)
        # A halo goes past an axis's end, so nothing may be simplified on the strength of that.
        axes = [builder.axis(Dim.of(LARGEST_SIZE) if at in spanned else n) for at, n in enumerate(extents)]
        self.row, self.column = None if layout.row is None else axes[layout.row], axes[layout.column]
        self.channel = builder.axis(Dim.of(layout.channels)) if layout.channels > 1 else None
        self.tile_axes = {axis: axis == self.row for axis in (self.row, self.column, self.channel) if axis}
        self.outer = [axis for axis in axes if axis not in self.tile_axes]
        self.extents = {
            axis: (extent - 1) // self.phases(axis) + 1 for axis, extent in zip(axes, extents, strict=True)
        }
        self.serial = [new for old, new in zip(looped, axes, strict=False) if old in serial_axes(outputs[0])]
        self.results = [result for output in outputs for result in self._results(output, axes)]
        self.regions: list[Region] = []
        self.gathers: dict[Expr, None] = {}  # the loads whose lanes each have an index of their own
        self.frames: dict[tuple[Call, int], Frame] = {}
        self.reframed: dict[tuple[Expr, Step], Reframed] = {}  # for an expression with a halo
        self.sources: dict[Expr, tuple[Region, Step]] = {}  # for each load: where it lies in which region
        self._loads: dict[Buffer, dict[Expr, Step]] = defaultdict(dict)  # each with its readers' halo
        self._note_loads([body for result in self.results for body in result.bodies], Step())
        for buffer in (stage for stage in reversed(graph.stages) if stage in self._loads):
            self._add_regions(buffer)
        for other in [buffer for buffer in self._loads if buffer not in graph.stages]:
            self._add_regions(other)
        self.halo = _widest([Step(), *(region.halo for region in self.regions)])
        self.computed = {region.buffer for region in self.regions if region.body is not None}
        self.holds_rows = any(isinstance(stage, Reduce) for stage in self.computed)
        if (self.holds_rows and self.halo.columns) or (
            layout.phases != NO_PHASES and not self._may_overrun()
        ):
            raise Untileable

    def phases(self, axis: str) -> int:
        return self.along(self.layout.phases, axis) if axis in (self.row, self.column) else 1

    def axis_of(self, dim: Dim, buffer: Buffer) -> str | None:
        """The tile's axis that an index into ``buffer`` follows, if any."""
        axes = dim.names.intersection(self.tile_axes)
        if len(axes) > 1:
            raise Untileable(buffer.name)
        return next(iter(axes), None)

    def along(self, step: Step, axis: str) -> int:
        return 0 if axis == self.channel else step.rows if self.tile_axes[axis] else step.columns

    def exprs(self, bodies: Iterable[Expr], halo: Step) -> list[Expr]:
        """As ``walk`` has them, but without the operands of what is reframed."""
        return _walk(bodies, lambda expr: (expr, halo) in self.reframed)

    def _results(self, output: Stage, axes: Sequence[str]) -> Iterator[Result]:
        looped = dict(zip(looped_axes(output, self.layout.planes), axes, strict=False))
        if isinstance(output, Scatter):
            values = {axis: Dim.of(looped.get(axis, 0)) for axis in output.over}
            place, value = (self.graph.rewrite(root, values) for root in (output.place, output.value))
            if sets_rows(output):
                yield Result(output, (output.place.value.substitute(values),), (value,))
            else:
                yield Result(output, (), (place, value))
            return
        split = max((at + 1 for at, axis in enumerate(output.axes) if axis in looped), default=0)
        choices = [self._choices(looped.get(axis), extent) for axis, extent in output.domain.items()]
        if self.channel:
            choices[-1] = [Dim.of(self.channel)]
        # The phases of a column lie side by side, as the last axes do.
        side_by_side = split - (self.layout.phases.columns > 1)
        for index in itertools.product(*choices[:side_by_side]):
            points = [(*index, *last) for last in itertools.product(*choices[side_by_side:])]
            yield Result(output, points[0][:split], tuple(self._at(output, point) for point in points))

    def _choices(self, axis: str | None, extent: Dim) -> list[Dim]:
        if axis is None:
            return [Dim.of(place) for place in range(extent.offset)]
        return [Dim.of(axis) * self.phases(axis) + phase for phase in range(self.phases(axis))]

    def _at(self, stage: Stage, point: Sequence[Dim]) -> Expr:
        """A phase is simplified first on an axis of its own length, which drops the others' conditions."""
        values, back = dict(zip(stage.domain, point, strict=True)), {}
        for (own, extent), place in zip(stage.domain.items(), point, strict=True):
            for axis in (axis for axis in place.names if self.phases(axis) > 1):
                short = self.graph.builder.axis((extent - 1 - place.offset) // self.phases(axis) + 1)
                values[own], back[short] = place.substitute({axis: Dim.of(short)}), Dim.of(axis)
        body = self.graph.rewrite(stage.body, values)
        return self.graph.rewrite(body, back) if back else body

    def _may_overrun(self) -> bool:
        """Whether it is harmless to compute the phases that an axis of odd length lacks at its end."""
        return not (self.gathers or isinstance(self.outputs[0], Piece)) and all(
            _pad_of(dim, size) or (not isinstance(region.buffer, Table) and (dim.stride(axis) or 0) > 0)
            for region in self.regions
            if region.body is None
            for dim, size in zip(region.index, region.buffer.shape, strict=True)
            for axis in dim.names.intersection(self.tile_axes)
        )

    def _is_gather(self, expr: Expr) -> bool:
        return expr.op == "load" and (bool(expr.args) or expr.value.name in self._policy.gathered)

    def _note_loads(self, bodies: Sequence[Expr], halo: Step) -> None:
        stencils = padded_stencils(bodies, self.tile_axes.keys() - {self.channel})
        if any(map(self._is_gather, walk(bodies))):
            stencils = {e: pads for e, pads in stencils.items() if not any(map(self._is_gather, walk([e])))}
        for expr in _walk(bodies, stencils.__contains__):
            if expr in stencils:
                self._reframe(expr, stencils[expr], halo)
            elif self._is_gather(expr):
                self.gathers[expr] = None
            elif expr.op == "load":
                halos = self._loads[expr.value]
                halos[expr] = _widest([halo, halos.get(expr, halo)])

    def _reframe(self, expr: Expr, pads: Mapping[str, Call], halo: Step) -> None:
        builder, body, frames = self.graph.builder, expr, []
        for parent, pad in pads.items():
            if len(Dim.of(pad).names.intersection(self.tile_axes)) > 1:
                raise Untileable(next(load.value.name for load in loads(expr) if parent in load.axes))
            key = pad, self.along(halo, parent)
            if key not in self.frames:
                self.frames[key] = Frame(builder.axis(Dim.of(LARGEST_SIZE)), parent, *key)
                self.tile_axes[self.frames[key].axis] = self.tile_axes[parent]
            frames.append(self.frames[key])
            # On an axis that stays within the pad's size, the pad is simplified away.
            inside = builder.axis(pad.b)
            body = self.graph.rewrite(body, {parent: Dim.of(inside) - (pad.a - Dim.of(parent))})
            body = self.graph.rewrite(body, {inside: Dim.of(frames[-1].axis)})
        self.reframed[expr, halo] = Reframed(body, tuple(frames))
        self._note_loads([body], halo)

    def _add_regions(self, buffer: Buffer) -> None:
        halos, regions = self._loads[buffer], []
        indices = dict(zip(halos, self._padded_alike(buffer, list(halos)), strict=True))
        moving = {axis: is_row for axis, is_row in self.tile_axes.items() if axis != self.channel}
        directions = [[axis for axis, is_row in moving.items() if is_row == down] for down in (True, False)]
        for stencil in find_stencils(indices, directions, self._policy.reach):
            places = {load: Step(*steps) for load, steps in stencil.taps.items()}
            halo = _widest(Step(*map(int.__add__, place, halos[load])) for load, place in places.items())
            regions.append(Region(buffer, stencil.index, halo, next(iter(places)).origin))
            self.sources |= {load: (regions[-1], place) for load, place in places.items()}
        self.regions += regions
        if isinstance(buffer, Map | Reduce) and self._computes(buffer, regions):
            for region in regions:
                point = (*region.index, *[Dim.of(self.column)] * isinstance(buffer, Reduce))
                region.body = self.graph.rewrite(buffer.body, dict(zip(buffer.domain, point, strict=True)))
                self._note_loads([region.body], region.halo)

    def _computes(self, stage: Map | Reduce, regions: Sequence[Region]) -> bool:
        """Whether the tile computes a stage where it needs it. If not, it is read from the workspace."""
        if stage in self._policy.stored or not may_fuse(stage, self.outputs[0]):
            return False
        names = {name for region in regions for dim in region.index for name in dim.names}
        frames = {frame.axis for frame in self.frames.values()}
        is_plain = names.isdisjoint(frames) and all(region.halo == Step() for region in regions)
        exprs = walk([stage.body])
        if not is_plain and any(map(self._is_gather, exprs)):
            return False
        if isinstance(stage, Reduce):
            length = self.extents[self.column]
            is_simple = self.layout.channels == 1 and self.layout.phases == NO_PHASES
            is_simple &= not isinstance(self.outputs[0], Scan | Scatter)
            is_row = list(stage.reduced.values()) == [length] and self.column not in names
            return is_plain and is_simple and is_row and self._policy.holds_rows(length)
        places = {tuple(dim for dim in region.index if dim.constant is None) for region in regions}
        most = _MOST_RECOMPUTED * self.layout.phases.rows * self.layout.phases.columns
        is_repeated = isinstance(self.outputs[0], Reduce) and not names >= self.extents.keys() and not frames
        return (len(places) <= most and not is_repeated) or len(exprs) <= _FEW_OPERATIONS

    def _padded_alike(self, buffer: Buffer, found: Sequence[Expr]) -> list[Index]:
        """The loads' indices. A padded stencil's middle tap gets the pad too, so that it joins the others."""
        indices = [load.dims for load in found]
        for at, size in enumerate(buffer.shape):
            pads = [pad for index in indices if (pad := _pad_of(index[at], size))]
            for index in indices if pads else ():
                if not _pad_of(index[at], size) and not index[at].names.isdisjoint(self.tile_axes):
                    index[at] = Dim.apply(pads[0], index[at], size)
        return [tuple(index) for index in indices]


def may_fuse(stage: Stage, reader: Stage) -> bool:
    """In a loop, what overwrites an array must not compute from it meanwhile."""
    overwrites = bool(reader.loops) and isinstance(reader, Carry | Scatter)
    return isinstance(stage, Map | Reduce) and stage.loops == reader.loops and not overwrites


def _walk(roots: Iterable[Expr], is_leaf: Callable[[Expr], bool]) -> list[Expr]:
    needed = set(roots := list(roots))
    for expr in reversed(order := walk(roots)):
        if expr in needed and not is_leaf(expr):
            needed.update(expr.args)
    return [expr for expr in order if expr in needed]


def _pad_of(index: Dim, size: Dim) -> str | None:
    atom = index.atom
    return atom.function if isinstance(atom, Call) and atom.function in PADS and atom.b == size else None


def _widest(steps: Iterable[Step]) -> Step:
    return Step(*map(max, zip(*steps, strict=True)))

"""A sweep of tiles over some outputs: which axes a tile spans, and what it needs of each array.

Everything is laid out as the outputs are, so strides, reversals, pads and transposes matter only where an
input is read. Loads that differ by a whole number of steps, as a stencil's do, share one region with a halo.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rknn_sobel.ascend.compiler.indices import ONE, Step, Untileable, shift_of
from rknn_sobel.graph import Buffer, Expr, Graph, Stage, walk
from rknn_sobel.graph.bounds import LARGEST_SIZE
from rknn_sobel.graph.ir import Origin
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# An axis of up to 8 elements would fill few of a row's lanes, so each element gets a tile of its own.
_LONGEST_UNROLLED_AXIS, _MOST_PLANES = 8, 16
_MOST_REDUCED = 256
_REDUCTIONS = {"sum": "add", "min": "min", "max": "max"}

Index = tuple[Dim, ...]


@dataclass(eq=False)
class Region:
    """The elements of a buffer at ``index``, for each place in a tile and in its ``halo``."""

    buffer: Buffer
    index: Index
    halo: Step
    origin: Origin
    body: Expr | None = None  # of a stage


@dataclass(frozen=True)
class Result:
    """A tile of an output. ``index`` leaves out the last, unrolled axes: each element of them has a body."""

    output: Stage
    index: Index
    bodies: tuple[Expr, ...]


def looped_axes(output: Stage) -> list[int]:
    """The positions of the axes that are not unrolled."""
    looped: list[int] = []
    planes = 1
    for position, extent in reversed(list(enumerate(output.shape))):
        size = extent.constant
        if size is not None and size <= _LONGEST_UNROLLED_AXIS and planes * size <= _MOST_PLANES:
            planes *= size
        else:
            looped.insert(0, position)
    return looped


class Sweep:
    """Outputs whose looped axes are equally long. The last of those axes runs along a tile's rows.

    ``row_at`` says which of the others runs down the tile, if any; the rest are ``outer``. Loads at most
    ``reach`` steps apart share a region.
    """

    def __init__(self, graph: Graph, outputs: Sequence[Stage], row_at: int | None, reach: int) -> None:
        self.graph, self.outputs, self._reach = graph, list(outputs), reach
        extents = [outputs[0].shape[position] for position in looped_axes(outputs[0])] or [ONE]
        # A halo goes past an axis's end, so nothing may be simplified on the strength of that.
        spanned = (row_at, len(extents) - 1)
        axes = [
            graph.builder.axis(Dim.of(LARGEST_SIZE) if at in spanned else n) for at, n in enumerate(extents)
        ]
        self.extents = dict(zip(axes, extents, strict=True))
        self.row, self.column = None if row_at is None else axes[row_at], axes[-1]
        self.tile_axes = frozenset(axis for axis in (self.row, self.column) if axis)
        self.outer = [axis for axis in axes if axis not in self.tile_axes]
        self.results = [result for output in outputs for result in self._results(output, axes)]
        self.regions: list[Region] = []
        self.sources: dict[Expr, tuple[Region, Step]] = {}  # for each load: where it lies in which region
        self._loads: dict[Buffer, dict[Expr, Step]] = defaultdict(dict)  # each with its readers' halo
        self._note_loads([body for result in self.results for body in result.bodies], Step())
        for stage in reversed(graph.stages):
            self._add_regions(stage)
        for buffer in [buffer for buffer in self._loads if not isinstance(buffer, Stage)]:
            self._add_regions(buffer)
        self.halo = _widest([Step(), *(region.halo for region in self.regions)])

    def axis_of(self, dim: Dim, origin: Origin) -> str | None:
        """The tile's axis that ``dim`` follows, if any."""
        axes = dim.names & self.tile_axes
        if len(axes) > 1:
            raise Untileable(origin)
        return next(iter(axes), None)

    def along(self, step: Step, axis: str) -> int:
        return step.rows if axis == self.row else step.columns

    def _results(self, output: Stage, axes: Sequence[str]) -> Iterable[Result]:
        looped = dict(zip(looped_axes(output), axes, strict=False))
        choices = [
            [Dim.of(looped[at])] if at in looped else [Dim.of(place) for place in range(extent.offset)]
            for at, extent in enumerate(output.shape)
        ]
        split = max(looped, default=-1) + 1
        for index in itertools.product(*choices[:split]):
            lasts = itertools.product(*choices[split:])
            yield Result(output, index, tuple(self.graph.at(output, (*index, *last)) for last in lasts))

    def _note_loads(self, bodies: Iterable[Expr], halo: Step) -> None:
        for expr in walk(bodies):
            if expr.op == "load":
                if expr.args:
                    raise expr.origin.refusal("indexing with an array", "ascend", "Use --backend cpu")
                loads = self._loads[expr.value]
                loads[expr] = _widest([halo, loads.get(expr, halo)])

    def _add_regions(self, buffer: Buffer) -> None:
        halos = self._loads[buffer]
        alike: dict[Index, list[dict[Expr, Step]]] = defaultdict(list)
        for load, index in zip(halos, self._padded_alike(buffer, list(halos)), strict=True):
            shift = Step(shift_of(index, self.row) if self.row else 0, shift_of(index, self.column))
            groups = alike[self._moved(index, Step(-shift.rows, -shift.columns))]
            near = (group for group in groups if math.dist(shift, next(iter(group.values()))) <= self._reach)
            if (group := next(near, None)) is None:
                groups.append(group := {})
            group[load] = shift
        for index, groups in alike.items():
            for group in groups:
                self._add_region(buffer, index, group)

    def _add_region(self, buffer: Buffer, index: Index, shifts: dict[Expr, Step]) -> None:
        first = Step(*map(min, zip(*shifts.values(), strict=True)))
        places = {load: Step(s.rows - first.rows, s.columns - first.columns) for load, s in shifts.items()}
        halos = self._loads[buffer]
        halo = _widest(Step(p.rows + halos[x].rows, p.columns + halos[x].columns) for x, p in places.items())
        region = Region(buffer, self._moved(index, first), halo, next(iter(shifts)).origin)
        self.regions.append(region)
        self.sources |= {load: (region, place) for load, place in places.items()}
        if isinstance(buffer, Stage):
            region.body = self._body(buffer, region.index)
            self._note_loads([region.body], halo)

    def _body(self, stage: Stage, index: Index) -> Expr:
        if stage.kind == "map":
            return self.graph.at(stage, index)
        lengths = [extent.constant or 0 for extent in stage.reduced.values()]
        if stage.kind not in _REDUCTIONS or not 0 < math.prod(lengths) <= _MOST_REDUCED:
            what = f"a {stage.kind} over a named axis, or over more than {_MOST_REDUCED} elements,"
            what = what if stage.kind in _REDUCTIONS else f"np.{stage.kind}"
            raise stage.origin.refusal(what, "ascend", "Use --backend cpu")
        terms = [
            self.graph.rewrite(
                stage.body, dict(zip((*stage.axes, *stage.reduced), (*index, *at), strict=True))
            )
            for at in itertools.product(*map(range, lengths))
        ]
        return functools.reduce(functools.partial(self.graph.builder.make, _REDUCTIONS[stage.kind]), terms)

    def _padded_alike(self, buffer: Buffer, loads: Sequence[Expr]) -> list[Index]:
        """The loads' indices. A padded stencil's middle tap gets the pad too, so that it joins the others."""
        indices = [[item for item in load.index if isinstance(item, Dim)] for load in loads]
        for at, size in enumerate(buffer.shape):
            pads = [pad for index in indices if (pad := _pad_of(index[at], size))]
            for index in indices if pads else ():
                if not _pad_of(index[at], size) and not index[at].names.isdisjoint(self.tile_axes):
                    index[at] = Dim.apply(pads[0], index[at], size)
        return [tuple(index) for index in indices]

    def _moved(self, index: Index, step: Step) -> Index:
        moves = {axis: Dim.of(axis) + self.along(step, axis) for axis in self.tile_axes}
        return tuple(dim.substitute(moves) for dim in index)


def _pad_of(index: Dim, size: Dim) -> str | None:
    atom = index.atom
    is_pad = isinstance(atom, Call) and atom.function in ("clamp", "reflect") and atom.b == size
    return atom.function if is_pad and isinstance(atom, Call) else None


def _widest(steps: Iterable[Step]) -> Step:
    return Step(*map(max, zip(*steps, strict=True)))

"""A sweep of tiles over some outputs: which axes a tile spans, and what it needs of each array.

Everything is laid out as the outputs are, so strides, reversals, pads and transposes matter only where an
input is read. Loads that differ by a whole number of steps, as a stencil's do, share one region with a halo.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from typing_extensions import assert_never

from rknn_sobel.ascend.compiler.frames import Frame, padded_stencils
from rknn_sobel.ascend.compiler.indices import ONE, Step, Untileable
from rknn_sobel.graph import Buffer, Carry, Expr, Graph, Map, Reduce, Scan, Scatter, Sort, Stage, State, walk
from rknn_sobel.graph.intervals import LARGEST_SIZE
from rknn_sobel.graph.ir import Origin
from rknn_sobel.graph.passes.borders import PADS
from rknn_sobel.graph.passes.stencils import Index, find_stencils
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# An axis of up to 8 elements would fill few of a row's lanes, so each element gets a tile of its own.
_LONGEST_UNROLLED_AXIS, _MOST_PLANES = 8, 16
_MOST_REDUCED = 256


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


@dataclass(frozen=True)
class Reframed:
    """An expression that is computed as ``body``, in some frames, and then gathered."""

    body: Expr
    frames: tuple[Frame, ...]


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
    ``reach`` steps apart share a region. ``tile_axes`` tells of these two axes, and of each frame's, whether
    it runs down the tile.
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
        self.tile_axes = {axis: axis == self.row for axis in axes if axis in (self.row, self.column)}
        self.outer = [axis for axis in axes if axis not in self.tile_axes]
        self.results = [result for output in outputs for result in self._results(output, axes)]
        self.regions: list[Region] = []
        self.frames: dict[tuple[Call, int], Frame] = {}
        self.reframed: dict[tuple[Expr, Step], Reframed] = {}  # for an expression with a halo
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
        axes = dim.names.intersection(self.tile_axes)
        if len(axes) > 1:
            raise Untileable(origin)
        return next(iter(axes), None)

    def along(self, step: Step, axis: str) -> int:
        return step.rows if self.tile_axes[axis] else step.columns

    def exprs(self, bodies: Iterable[Expr], halo: Step) -> list[Expr]:
        """As ``walk`` has them, but without the operands of what is reframed."""
        return _walk(bodies, lambda expr: (expr, halo) in self.reframed)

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

    def _note_loads(self, bodies: Sequence[Expr], halo: Step) -> None:
        stencils = padded_stencils(bodies, self.tile_axes)
        for expr in _walk(bodies, stencils.__contains__):
            if expr in stencils:
                self._reframe(expr, stencils[expr], halo)
            elif expr.op == "load":
                if expr.args:
                    raise expr.origin.refusal("indexing with an array", "ascend", "Use --backend cpu")
                loads = self._loads[expr.value]
                loads[expr] = _widest([halo, loads.get(expr, halo)])

    def _reframe(self, expr: Expr, pads: Mapping[str, Call], halo: Step) -> None:
        builder, body, frames = self.graph.builder, expr, []
        for parent, pad in pads.items():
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
        halos = self._loads[buffer]
        indices = dict(zip(halos, self._padded_alike(buffer, list(halos)), strict=True))
        directions = [[a for a, is_row in self.tile_axes.items() if is_row == down] for down in (True, False)]
        for stencil in find_stencils(indices, directions, self._reach):
            places = {load: Step(*steps) for load, steps in stencil.taps.items()}
            halo = _widest(Step(*map(int.__add__, place, halos[load])) for load, place in places.items())
            self.regions.append(region := Region(buffer, stencil.index, halo, next(iter(places)).origin))
            self.sources |= {load: (region, place) for load, place in places.items()}
            if isinstance(buffer, Stage):
                region.body = self._body(buffer, region.index)
                self._note_loads([region.body], halo)

    def _body(self, stage: Stage, index: Index) -> Expr:
        match stage:
            case Map():
                return self.graph.at(stage, index)
            case Reduce():
                return self._unrolled(stage, index)
            case Scan() | Scatter() | Sort() | State() | Carry():
                raise stage.origin.refusal(stage.construct, "ascend", "Use --backend cpu")
        assert_never(stage)

    def _unrolled(self, stage: Reduce, index: Index) -> Expr:
        lengths = [extent.constant or 0 for extent in stage.reduced.values()]
        if not 0 < math.prod(lengths) <= _MOST_REDUCED:
            name = {"add": "sum", "mul": "product"}.get(stage.op, stage.op)
            what = f"a {name} over a named axis, or over more than {_MOST_REDUCED} elements,"
            raise stage.origin.refusal(what, "ascend", "Use --backend cpu")
        terms = [
            self.graph.rewrite(stage.body, dict(zip(stage.domain, (*index, *at), strict=True)))
            for at in itertools.product(*map(range, lengths))
        ]
        return functools.reduce(functools.partial(self.graph.builder.make, stage.op), terms)

    def _padded_alike(self, buffer: Buffer, loads: Sequence[Expr]) -> list[Index]:
        """The loads' indices. A padded stencil's middle tap gets the pad too, so that it joins the others."""
        indices = [load.dims for load in loads]
        for at, size in enumerate(buffer.shape):
            pads = [pad for index in indices if (pad := _pad_of(index[at], size))]
            for index in indices if pads else ():
                if not _pad_of(index[at], size) and not index[at].names.isdisjoint(self.tile_axes):
                    index[at] = Dim.apply(pads[0], index[at], size)
        return [tuple(index) for index in indices]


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

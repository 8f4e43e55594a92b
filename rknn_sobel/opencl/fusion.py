"""From a graph's stages to passes, each of which becomes a kernel.

A stage that is cheap to compute again is fused into its readers. If they read it at several rows, as a stencil
does, a work-item walks down the rows and keeps the last few in a window. Other stages go to scratch buffers.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rknn_sobel.graph import Buffer, Expr, Graph, Stage, walk
from rknn_sobel.graph.ir import APPROXIMATE, SMALL_AXIS
from rknn_sobel.spec import Dim

Index = tuple[Dim | Expr, ...]

_MOST_UNROLLED = 16  # elements of small axes that one work-item computes
_MOST_STAGES = 24  # written by one kernel, whose arguments must fit in 1 KiB
_MOST_CARRIED = 24  # vectors in windows; more would not stay in registers
_MOST_REPEATED = 64  # operations an element that fusing a stage may add, about what a trip to memory costs
_DEAR = dict.fromkeys(("div", "sqrt", "fmod", "floordiv", "mod", *APPROXIMATE), 30)


@dataclass
class Result:
    """``value`` goes to ``buffer[index]``, after the pass has summed it or the like."""

    buffer: Buffer
    index: tuple[Dim, ...]
    value: Expr


@dataclass
class Window:
    """Consecutive rows of a stage. ``loads`` read them, by their distance from the oldest.

    ``newest`` computes the last of them. Its row is ``axis``, which is ``depth`` ahead of the pass's own.
    """

    loads: dict[int, Expr]
    axis: str
    newest: Expr

    @property
    def depth(self) -> int:
        return max(self.loads)


@dataclass
class Pass:
    """``axes`` has the extent of each axis that is not unrolled, outermost first, and likewise ``serial``:
    those that a sum, min, max or cumsum runs along."""

    stages: list[Stage]
    axes: dict[str, Dim]
    serial: dict[str, Dim]
    results: list[Result]
    windows: list[Window] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.stages[0].kind

    @property
    def row_axis(self) -> str | None:
        return list(self.axes)[-2] if self.kind == "map" and len(self.axes) > 1 else None

    def exprs(self) -> list[Expr]:
        return walk([*(window.newest for window in self.windows), *(result.value for result in self.results)])

    def loads_of(self, buffer: Buffer) -> list[Expr]:
        return [expr for expr in self.exprs() if expr.value is buffer]


def passes_of(graph: Graph) -> list[Pass]:
    """In the order in which they run."""
    written = _written_in_place(graph)
    passes: list[Pass] = []
    for output in graph.outputs:
        if output not in written.values():
            _place(graph, passes, output, output, passes)
    for stage in reversed(graph.stages):
        readers = [reader for reader in passes if reader.loads_of(stage)]
        if readers and _is_worth_fusing(stage, readers):
            for reader in readers:
                _fuse(graph, stage, reader)
        elif readers or stage in written:
            earlier = list(itertools.takewhile(lambda other: other not in readers, passes))  # noqa: B023
            _place(graph, passes, stage, written.get(stage, stage), earlier)
    return passes


def flat(buffer: Buffer, index: Index) -> Dim:
    """How many elements into the buffer an index is, leaving out its items that come from data."""
    position = Dim.of(0)
    for extent, item in zip(buffer.shape, index, strict=True):
        position = position * extent + (item if isinstance(item, Dim) else 0)
    return position


def can_merge(outer: str, inner: str, extent: Dim, exprs: Iterable[Expr], stores: Iterable[Dim]) -> bool:
    """Whether running ``inner`` on past its extent does just what a step of ``outer`` would."""
    places = list(stores)
    for expr in exprs:
        if expr.op == "load":
            places.append(flat(expr.value, expr.index))
        elif expr.op in ("index", "holds") and expr.axes & {outer, inner}:
            return False
    step, run = {outer: Dim.of(outer) + 1}, {inner: Dim.of(inner) + extent}
    return all(
        place.substitute(step) == place.substitute(run) and _is_linear(place, outer, inner)
        for place in places
    )


def _is_linear(place: Dim, *axes: str) -> bool:
    return not any(set(axes) & Dim.of(atom).names for atom in place.atoms() if not isinstance(atom, str))


def _written_in_place(graph: Graph) -> dict[Stage, Stage]:
    """The sums and scans that are an output as they stand, and that nothing else reads."""
    written = {}
    for output in graph.outputs:
        load, stage = output.body, output.body.value
        if isinstance(stage, Stage) and stage.kind != "map" and stage.shape == output.shape:
            others = (other for other in (*graph.stages, *graph.outputs) if other is not output)
            alone = not any(expr.value is stage for expr in walk(other.body for other in others))
            if alone and load.index == _own_index(output):
                written[stage] = output
    return written


def _own_index(stage: Stage) -> tuple[Dim, ...]:
    axes = zip(stage.axes, stage.shape, strict=True)
    return tuple(Dim.of(0 if extent.constant == 1 else axis) for axis, extent in axes)


def _place(graph: Graph, passes: list[Pass], stage: Stage, target: Stage, hosts: Sequence[Pass]) -> None:
    """Have one of ``hosts`` compute the stage beside its own, or else a new pass that runs first."""
    unrolled = _unrolled_axes(stage)
    for host in hosts if stage.kind == "map" else ():
        first = host.stages[0]
        alike = first.kind == "map" and first.shape == stage.shape and len(host.stages) < _MOST_STAGES
        if alike and _unrolled_axes(first) == unrolled:
            host.stages.append(stage)
            break
    else:
        own = {dim.name: stage.shape[at] for at, dim in enumerate(_own_index(stage)) if at not in unrolled}
        axes, serial = {axis: extent for axis, extent in own.items() if axis}, dict(stage.reduced)
        if stage.kind == "cumsum" and (scanned := stage.axes[stage.scan_axis]) in axes:
            serial[scanned] = axes.pop(scanned)
        passes.insert(0, host := Pass([stage], axes, serial, []))
    choices = [
        [Dim.of(place) for place in range(stage.shape[at].offset)] if at in unrolled else [dim]
        for at, dim in enumerate(_own_index(host.stages[0]))
    ]
    host.results += [Result(target, index, graph.at(stage, index)) for index in itertools.product(*choices)]


def _unrolled_axes(stage: Stage) -> list[int]:
    """The positions of the small axes, but for those that are better run as one with their neighbour."""
    exprs, index = walk([stage.body]), _own_index(stage)
    stencil = any(isinstance(expr.value, Stage) and expr.value.kind == "map" for expr in exprs)
    real = [at for at, dim in enumerate(index) if dim.name]
    unrolled, count = [], 1
    for at in reversed(real):
        size = stage.shape[at].constant
        scanned = stage.kind == "cumsum" and at == stage.scan_axis
        if size is None or size > SMALL_AXIS or count * size > _MOST_UNROLLED or scanned:
            continue
        outer, inner = real[-2:] if at == real[-1] and len(real) > 1 else (None, None)
        if outer is not None and inner is not None and stage.kind == "map" and not stencil:
            if can_merge(stage.axes[outer], stage.axes[inner], stage.shape[inner], exprs, []):
                break
        unrolled.append(at)
        count *= size
    return unrolled


def _is_worth_fusing(stage: Stage, readers: Sequence[Pass]) -> bool:
    if stage.kind != "map":
        return False
    copies = 0
    for reader in readers:
        loads = reader.loads_of(stage)
        ahead = {window.axis: reader.row_axis for window in reader.windows}
        extents = (reader.axes | reader.serial).items()
        large = {axis for axis, extent in extents if not 0 < (extent.constant or 0) <= SMALL_AXIS}
        if any(load.args or not large <= {ahead.get(axis, axis) for axis in load.axes} for load in loads):
            return False
        newest = [rows[max(rows)] for rows in _row_groups(stage, reader)]
        direct = [expr for expr in _computed(reader, _row_groups(stage, reader)) if expr.value is stage]
        copies += len({tuple(item for item in load.index if _varies(item)) for load in (*newest, *direct)})
    cost = sum(_DEAR.get(expr.op, 1) for expr in walk([stage.body]) if expr.axes)
    return (copies - 1) * cost <= _MOST_REPEATED


def _varies(item: Dim | Expr) -> bool:
    return not isinstance(item, Dim) or item.constant is None


def _computed(reader: Pass, groups: Sequence[dict[int, Expr]]) -> list[Expr]:
    carried = {load for rows in groups for load in rows.values()}
    return [expr for expr in reader.exprs() if expr not in carried]


def _row_groups(stage: Stage, reader: Pass) -> list[dict[int, Expr]]:
    """Sets of the reader's loads that differ only in their row, by distance from the first."""
    row = reader.row_axis
    groups: dict[Index, dict[int, Expr]] = defaultdict(dict)
    for load in reader.loads_of(stage) if row else ():
        moving = [item for item in load.index if isinstance(item, Dim) and row in item.names]
        if row and len(moving) == 1 and moving[0].stride(row) == 1:
            key = tuple(item - item.offset if item is moving[0] else item for item in load.index)
            groups[key][moving[0].offset] = load
    found = [{at - min(rows): load for at, load in rows.items()} for rows in groups.values() if len(rows) > 1]
    carried = sum(map(max, found)) + sum(window.depth for window in reader.windows)
    return found if carried <= _MOST_CARRIED else []


def _fuse(graph: Graph, stage: Stage, reader: Pass) -> None:
    groups = _row_groups(stage, reader)
    carried = {load for rows in groups for load in rows.values()}

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        if expr.value is stage and expr not in carried:
            return graph.at(stage, [item for item in index if isinstance(item, Dim)])
        return graph.builder.load(expr.value, index)

    for result in reader.results:
        result.value = graph.rewrite(result.value, {}, load)
    for window in reader.windows:
        window.newest = graph.rewrite(window.newest, {}, load)
    for rows in groups:
        assert reader.row_axis
        depth = max(rows)
        known = (window.axis for window in reader.windows if window.depth == depth)
        ahead = next(known, None) or graph.builder.axis(reader.axes[reader.row_axis] + depth)
        index = [
            item.substitute({reader.row_axis: Dim.of(ahead)})
            for item in rows[0].index
            if isinstance(item, Dim)
        ]
        reader.windows.append(Window(rows, ahead, graph.at(stage, index)))

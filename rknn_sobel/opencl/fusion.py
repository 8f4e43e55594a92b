"""From a graph's stages to tasks, each of which becomes a kernel.

A stage that is cheap to compute again is fused into its readers. If they read it at several rows, as a
stencil does, a work-item walks down the rows and keeps the last few in a window. Other stages go to scratch
buffers.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rknn_sobel.graph import Buffer, Expr, Graph, Stage, walk
from rknn_sobel.graph.ir import APPROXIMATE, is_small
from rknn_sobel.spec import Dim

Index = tuple[Dim | Expr, ...]

_MOST_UNROLLED = 16  # elements of small axes that one work-item computes
_MOST_STAGES = 24  # written by one kernel, whose arguments must fit in 1 KiB
_MOST_CARRIED = 24  # vectors in windows; more would not stay in registers
_MOST_REPEATED = 64  # operations an element that fusing a stage may add, about what a trip to memory costs
_DEAR = dict.fromkeys(("div", "sqrt", "fmod", "floordiv", "mod", *APPROXIMATE), 30)


@dataclass
class Result:
    """``value`` goes to ``buffer[index]``, after the task has summed it or the like."""

    buffer: Buffer
    index: tuple[Dim, ...]
    value: Expr


@dataclass
class Window:
    """Consecutive rows of a stage. ``loads`` read them, by their distance from the oldest.

    ``newest`` computes the last of them. Its row is ``axis``, which is ``depth`` ahead of the task's own.
    """

    loads: dict[int, Expr]
    axis: str
    newest: Expr

    @property
    def depth(self) -> int:
        return max(self.loads)


@dataclass(eq=False)
class Task:
    """``axes`` has the extent of each axis that is not unrolled, outermost first, and likewise ``serial``:
    those that a sum, min, max or cumsum runs along. Windows move along ``row_axis``."""

    stages: list[Stage]
    axes: dict[str, Dim]
    serial: dict[str, Dim]
    row_axis: str | None
    results: list[Result] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.stages[0].kind

    def exprs(self) -> list[Expr]:
        return walk([*(window.newest for window in self.windows), *(result.value for result in self.results)])

    def loads_of(self, buffer: Buffer) -> list[Expr]:
        return [expr for expr in self.exprs() if expr.value is buffer]


def tasks_of(graph: Graph) -> list[Task]:
    """In the order in which they run."""
    written = _written_in_place(graph)
    tasks: list[Task] = []
    for output in graph.outputs:
        if output not in written.values():
            _place(graph, tasks, output, output, tasks)
    for stage in reversed(graph.stages):
        readers = [reader for reader in tasks if reader.loads_of(stage)]
        if readers and _is_worth_fusing(stage, readers):
            for reader in readers:
                _fuse(graph, stage, reader)
        elif readers or stage in written:
            earlier = tasks[: tasks.index(readers[0])] if readers else []
            _place(graph, tasks, stage, written.get(stage, stage), earlier)
    return tasks


def flat(buffer: Buffer, index: Sequence[object]) -> Dim:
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


def _place(graph: Graph, tasks: list[Task], stage: Stage, target: Stage, hosts: Sequence[Task]) -> None:
    """Have one of ``hosts`` compute the stage beside its own, or else a new task that runs first."""
    host = next((host for host in hosts if _can_join(stage, host)), None)
    if host:
        host.stages.append(stage)
    else:
        tasks.insert(0, host := _new_task(stage))
    unrolled = _unrolled_axes(stage)
    choices = [
        [Dim.of(place) for place in range(stage.shape[at].offset)] if at in unrolled else [dim]
        for at, dim in enumerate(_own_index(host.stages[0]))
    ]
    host.results += [Result(target, index, graph.at(stage, index)) for index in itertools.product(*choices)]


def _can_join(stage: Stage, host: Task) -> bool:
    first = host.stages[0]
    alike = stage.kind == first.kind == "map" and stage.shape == first.shape
    return alike and len(host.stages) < _MOST_STAGES and _unrolled_axes(stage) == _unrolled_axes(first)


def _new_task(stage: Stage) -> Task:
    unrolled = _unrolled_axes(stage)
    own = enumerate(zip(stage.axes, stage.shape, strict=True))
    axes = {axis: extent for at, (axis, extent) in own if extent.constant != 1 and at not in unrolled}
    serial = dict(stage.reduced)
    if stage.kind == "cumsum" and (scanned := stage.axes[stage.scan_axis]) in axes:
        serial[scanned] = axes.pop(scanned)
    outer = list(axes)[: -2 if _has_plain_channels(stage) else -1]
    return Task([stage], axes, serial, outer[-1] if outer and stage.kind == "map" else None)


def _unrolled_axes(stage: Stage) -> list[int]:
    """The positions of the small axes, but for channels that can run as one axis with their pixels."""
    if _has_plain_channels(stage):
        return []
    unrolled, count = [], 1
    for at, extent in reversed(list(enumerate(stage.shape))):
        scanned = stage.kind == "cumsum" and at == stage.scan_axis
        if is_small(extent) and 1 < extent.offset <= _MOST_UNROLLED // count and not scanned:
            unrolled.append(at)
            count *= extent.offset
    return unrolled


def _has_plain_channels(stage: Stage) -> bool:
    if stage.kind != "map" or len(stage.shape) < 2 or not is_small(stage.shape[-1]):
        return False
    pixel, channel = stage.axes[-2:]
    real = all(extent.constant != 1 for extent in stage.shape[-2:])
    return real and can_merge(pixel, channel, stage.shape[-1], walk([stage.body]), [])


def _is_worth_fusing(stage: Stage, readers: Sequence[Task]) -> bool:
    if stage.kind != "map":
        return False
    copies = 0
    for reader in readers:
        if _has_plain_channels(reader.stages[0]) and not _has_plain_channels(stage):
            return False
        loads, groups = reader.loads_of(stage), _row_groups(stage, reader)
        ahead = {window.axis: reader.row_axis for window in reader.windows}
        large = {axis for axis, extent in (reader.axes | reader.serial).items() if not is_small(extent)}
        if any(load.args or not large <= {ahead.get(axis, axis) for axis in load.axes} for load in loads):
            return False  # it is gathered, or broadcast
        older = {load for rows in groups for load in rows.values() if load is not rows[max(rows)]}
        copies += len({tuple(filter(_varies, load.index)) for load in loads if load not in older})
    return (copies - 1) * sum(map(_cost, walk([stage.body]))) <= _MOST_REPEATED


def _cost(expr: Expr) -> int:
    if expr.op == "load":
        plain = not expr.args and _is_linear(flat(expr.value, expr.index), *expr.axes)
        return 2 if plain else 12
    return _DEAR.get(expr.op, 1) if expr.axes else 0


def _varies(item: Dim | Expr) -> bool:
    return not isinstance(item, Dim) or item.constant is None


def _row_groups(stage: Stage, reader: Task) -> list[dict[int, Expr]]:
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


def _fuse(graph: Graph, stage: Stage, reader: Task) -> None:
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

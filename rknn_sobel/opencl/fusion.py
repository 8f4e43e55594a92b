"""From a graph's stages to tasks, each of which becomes a kernel.

A stage that is cheap to compute again is fused into its readers. If they read it at several rows, as a
stencil does, a work-item walks down the rows and keeps the last few in a window. Other stages go to scratch
buffers.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from typing_extensions import assert_never

from rknn_sobel.graph import (
    Buffer,
    Carry,
    Expr,
    Graph,
    Map,
    Range,
    Reduce,
    Scan,
    Scatter,
    Sort,
    Stage,
    State,
    walk,
)
from rknn_sobel.graph.ir import calls_in, is_small, loads
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.passes.inline import inlined
from rknn_sobel.graph.passes.merge_axes import can_merge
from rknn_sobel.graph.passes.stencils import find_stencils
from rknn_sobel.spec import Dim

_MOST_UNROLLED = 16  # elements of small axes that one work-item computes
MOST_STAGES = 24  # written by one kernel, whose arguments must fit in 1 KiB
_MOST_CARRIED = 24  # vectors in windows; more would not stay in registers
_MOST_REPEATED = 64  # operations an element that fusing a stage may add, about what a trip to memory costs
_EXPENSIVE = 30  # operations in a division, or in a function such as exp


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
    those that a sum, min, max or cumsum runs along. Windows move along ``row_axis``.

    A task that a scatter leads makes its updates: the results are the place and the value. ``time`` is its
    place among the graph's stages.
    """

    stages: list[Stage]
    axes: dict[str, Dim]
    serial: dict[str, Dim]
    row_axis: str | None
    results: list[Result] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    time: int = 0

    @property
    def lead(self) -> Stage:
        return self.stages[0]

    @property
    def loops(self) -> tuple[str, ...]:
        return self.lead.loops

    @property
    def overwrites(self) -> bool:
        """Whether it may write where earlier tasks read: as part of a scatter, or of a loop's state."""
        return any(isinstance(result.buffer, Scatter | State | Carry) for result in self.results)

    def exprs(self) -> list[Expr]:
        return walk([*(window.newest for window in self.windows), *(result.value for result in self.results)])

    def loads_of(self, buffer: Buffer) -> list[Expr]:
        return [expr for expr in self.exprs() if expr.value is buffer]


def tasks_of(graph: Graph, homes: Mapping[Buffer, Buffer]) -> list[Task]:
    """In the order in which they run. ``homes`` is what ``share_storage`` found."""
    return _Planner(graph, homes).run()


class _Planner:
    """It goes from the last stage to the first, so a stage's readers are known, and new tasks run first."""

    def __init__(self, graph: Graph, homes: Mapping[Buffer, Buffer]) -> None:
        self._graph, self._homes = graph, homes
        self._tasks: list[Task] = []
        self._times = {stage: time for time, stage in enumerate(graph.stages)}

    def run(self) -> list[Task]:
        for output in sorted(self._graph.outputs, key=lambda stage: not isinstance(stage, Map)):
            self._add(output, self._tasks)
        for stage in reversed(self._graph.stages):
            if isinstance(stage, Scatter | State | Carry):  # which may be read under another stage's name
                self._add(stage, [task for task in self._tasks[:1] if _is_beside(stage, task)])
            elif readers := [reader for reader in self._tasks if reader.loads_of(stage)]:
                can_move = all(self._can_move(stage, reader) for reader in readers)
                if isinstance(stage, Map) and can_move and _is_worth_fusing(stage, readers):
                    for reader in readers:
                        _fuse(self._graph, stage, reader)
                else:
                    earlier = self._tasks[: self._tasks.index(readers[0])]
                    self._add(stage, [task for task in earlier if self._can_move(stage, task)])
        return self._tasks

    def _home(self, buffer: Buffer) -> Buffer:
        return self._homes.get(buffer, buffer)

    def _can_move(self, stage: Stage, task: Task) -> bool:
        """Whether the stage may be computed as late as the task: nothing overwrites what it reads by then."""
        meanwhile = self._graph.stages[self._times[stage] + 1 : task.time + 1]
        overwritten = {self._homes[other] for other in meanwhile if other in self._homes}
        read = (self._home(load.value) for load in loads(*stage.roots))
        return stage.loops == task.loops and overwritten.isdisjoint(read)

    def _add(self, stage: Stage, hosts: Sequence[Task]) -> None:
        match stage:
            case Map() | Reduce() | Scan():
                self._place(stage, stage, hosts)
            case Sort():
                keys = _as_map(stage, f"{stage.name}_keys")
                keys.range = Range.of_dtype(keys.dtype)  # the sort stores their complements there
                task = self._start(stage, Task([stage], {}, {}, None))
                task.results = [Result(stage, (), self._graph.builder.load(keys, keys.position))]
                self._times[keys] = task.time
                self._place(keys, keys, [])
            case Scatter() | State() | Carry():
                if isinstance(stage, Scatter):
                    axes = {axis: extent for axis, extent in stage.over.items() if extent.constant != 1}
                    task = self._start(stage, Task([stage], axes, {}, None))
                    task.results = [Result(stage, (), stage.place), Result(stage, (), stage.value)]
                    hosts = []  # they all run after the updates
                if not stage.copied or self._home(stage.copied) is not self._home(stage):
                    self._place(_as_map(stage, stage.name), stage, hosts)
            case _:
                assert_never(stage)

    def _start(self, stage: Stage, task: Task) -> Task:
        task.time = self._times.get(stage, len(self._graph.stages))
        self._tasks.insert(0, task)
        return task

    def _place(self, stage: Map | Reduce | Scan, target: Stage, hosts: Sequence[Task]) -> None:
        """Have one of ``hosts`` compute the stage beside its own, or else a new task."""
        host = next((host for host in hosts if _can_join(stage, host)), None)
        if host:
            host.stages.append(stage)
        else:
            host = self._start(target, _new_task(stage))
        unrolled = _unrolled_axes(stage)
        choices = [
            [Dim.of(place) for place in range(stage.shape[at].offset)] if at in unrolled else [dim]
            for at, dim in enumerate(host.stages[0].position)
        ]
        host.results += [
            Result(target, index, self._graph.at(stage, index)) for index in itertools.product(*choices)
        ]


def _as_map(stage: Stage, name: str) -> Map:
    """What computes the stage's ``body`` alone."""
    body = stage.body
    return Map(name, body.dtype, stage.shape, body.range, stage.axes, body, stage.origin, loops=stage.loops)


def _is_beside(stage: Stage, task: Task) -> bool:
    """The states of one loop may share a kernel, and so may its carries."""
    alike = isinstance(stage, State | Carry) and type(task.results[0].buffer) is type(stage)
    return alike and task.loops == stage.loops


def _can_join(stage: Stage, host: Task) -> bool:
    first = host.stages[0]
    alike = isinstance(stage, Map) and isinstance(first, Map) and stage.shape == first.shape
    return alike and len(host.stages) < MOST_STAGES and _unrolled_axes(stage) == _unrolled_axes(first)


def _new_task(stage: Map | Reduce | Scan) -> Task:
    unrolled = _unrolled_axes(stage)
    own = enumerate(zip(stage.axes, stage.shape, strict=True))
    axes = {axis: extent for at, (axis, extent) in own if extent.constant != 1 and at not in unrolled}
    match stage:
        case Map():
            outer = list(axes)[: -2 if _has_plain_channels(stage) else -1]
            return Task([stage], axes, {}, outer[-1] if outer else None)
        case Reduce():
            return Task([stage], axes, dict(stage.reduced), None)
        case Scan():
            serial = {stage.along: axes.pop(stage.along)} if stage.along in axes else {}
            return Task([stage], axes, serial, None)
    assert_never(stage)


def _unrolled_axes(stage: Stage) -> list[int]:
    """The positions of the small axes, but for channels that can run as one axis with their pixels."""
    if _has_plain_channels(stage):
        return []
    unrolled, count = [], 1
    # Along a stack, such as an FFT's butterfly, each element would otherwise compute all the others.
    stacked = {name for expr in walk([stage.body]) if expr.op == "holds" for name in expr.value.names}
    for at, extent in reversed(list(enumerate(stage.shape))):
        scanned = isinstance(stage, Scan) and stage.axes[at] == stage.along
        is_stack = isinstance(stage, Map) and stage.axes[at] in stacked and at < len(stage.shape) - 1
        is_short = is_small(extent) or (is_stack and extent.constant is not None)
        if is_short and 1 < extent.offset <= _MOST_UNROLLED // count and not scanned:
            unrolled.append(at)
            count *= extent.offset
    return unrolled


def _has_plain_channels(stage: Stage) -> bool:
    if not isinstance(stage, Map) or len(stage.shape) < 2 or not is_small(stage.shape[-1]):
        return False
    pixel, channel = stage.axes[-2:]
    real = all(extent.constant != 1 for extent in stage.shape[-2:])
    return real and can_merge(pixel, channel, stage.shape[-1], walk([stage.body]))


def _is_worth_fusing(stage: Map, readers: Sequence[Task]) -> bool:
    copies = 0
    for reader in readers:
        if _has_plain_channels(reader.stages[0]) and not _has_plain_channels(stage):
            return False
        reads, groups = reader.loads_of(stage), _row_groups(stage, reader)
        ahead = {window.axis: reader.row_axis for window in reader.windows}
        large = {axis for axis, extent in (reader.axes | reader.serial).items() if not is_small(extent)}
        if any(load.args or not large <= {ahead.get(axis, axis) for axis in load.axes} for load in reads):
            return False  # it is gathered, or broadcast
        older = {load for rows in groups for load in rows.values() if load is not rows[max(rows)]}
        copies += len({tuple(filter(_varies, load.index)) for load in reads if load not in older})
    return (copies - 1) * sum(map(cost_of, walk([stage.body]))) <= _MOST_REPEATED


def cost_of(expr: Expr) -> int:
    if expr.op == "load":
        plain = not expr.args and not any(Dim.of(call).names & expr.axes for call in calls_in(expr))
        return 2 if plain else 12
    return 0 if not expr.axes else _EXPENSIVE if expr.args and OPERATIONS[expr.op].expensive else 1


def _varies(item: Dim | Expr) -> bool:
    return not isinstance(item, Dim) or item.constant is None


def _row_groups(stage: Stage, reader: Task) -> list[dict[int, Expr]]:
    """Sets of the reader's loads that differ only in their row, by distance from the first."""
    if not (row := reader.row_axis):
        return []
    moving = {load: [dim for dim in load.dims if row in dim.names] for load in reader.loads_of(stage)}
    plain = {
        load: tuple(load.dims) for load, dims in moving.items() if [dim.stride(row) for dim in dims] == [1]
    }
    stencils = [stencil for stencil in find_stencils(plain, [[row]]) if len(stencil.taps) > 1]
    found = [{at: load for load, (at,) in stencil.taps.items()} for stencil in stencils]
    carried = sum(map(max, found)) + sum(window.depth for window in reader.windows)
    return found if carried <= _MOST_CARRIED else []


def _fuse(graph: Graph, stage: Map, reader: Task) -> None:
    groups = _row_groups(stage, reader)
    carried = {load for rows in groups for load in rows.values()}
    for result in reader.results:
        result.value = inlined(graph, result.value, stage, carried)
    for window in reader.windows:
        window.newest = inlined(graph, window.newest, stage, carried)
    for rows in groups:
        assert reader.row_axis
        depth = max(rows)
        known = (window.axis for window in reader.windows if window.depth == depth)
        ahead = next(known, None) or graph.builder.axis(reader.axes[reader.row_axis] + depth)
        index = [dim.substitute({reader.row_axis: Dim.of(ahead)}) for dim in rows[0].dims]
        reader.windows.append(Window(rows, ahead, graph.at(stage, index)))

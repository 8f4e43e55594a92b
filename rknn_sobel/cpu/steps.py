"""A step: stages of one shape that are computed together, and how its loops are unrolled and vectorised."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rknn_sobel.cpu import access
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.staging import BLOCK
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Buffer, Expr, Graph, Map, Reduce, Scan, Scatter, Sort, Stage, walk
from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.passes.borders import replace_calls
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# The widest value of a step spans at most this many registers: more hides latency, until they spill.
_MOST_REGISTERS, _LEAST_REGISTERS = 4, 2
_HEAVY = 120  # instructions; such a step has enough to do with one register
_MOST_GATHERED = 16
_NARROW_LANES = 4
_CHANNEL_COUNTS, _PIXELS = (4, 8, 16), 4


@dataclass(eq=False)
class Step:
    """It runs over ``extents``, which leave out axes of extent 1, and puts ``values`` at ``index``.

    The step that makes a scatter's updates has that stage's place and value as its ``values`` instead.
    """

    stages: list[Stage]
    extents: dict[str, Dim]
    values: list[Expr]
    index: list[Dim]
    updates: bool = False
    small: list[str] = field(default_factory=list)  # unrolled
    vector: str | None = None  # a reduced axis, if the lanes hold partial results
    lanes: int = 1
    channel: str = ""  # a small last axis, if it may stay in the vectors
    is_tiled: bool = False  # several rows are computed at once
    is_stack: bool = False  # the last loop only picks among what the others have made
    readers: list[Step] = field(default_factory=list)

    @property
    def lead(self) -> Stage:
        return self.stages[0]

    @property
    def name(self) -> str:
        return "+".join(stage.name for stage in self.stages)

    @property
    def along(self) -> str | None:
        """The axis whose elements depend on each other."""
        axis = (
            self.lead.along
            if isinstance(self.lead, Scan)
            else self.lead.axes[-1]
            if isinstance(self.lead, Sort)
            else None
        )
        return axis if axis in self.extents else None

    @property
    def reduced(self) -> dict[str, Dim]:
        return self.lead.reduced if isinstance(self.lead, Reduce) else {}

    @property
    def loops(self) -> list[str]:
        return [axis for axis in self.extents if axis not in (*self.small, self.vector)]

    @property
    def trailing(self) -> list[str]:
        """The unrolled axes that come after the vectors' own."""
        return list(itertools.takewhile(self.small.__contains__, reversed(self.extents)))[::-1]

    def unrolled(self) -> list[dict[str, int]]:
        counts = [range(self.extents[axis].offset) for axis in self.small]
        return [dict(zip(self.small, places, strict=True)) for places in itertools.product(*counts)]

    def index_of(self, load: Expr) -> dict[str, Dim | Expr]:
        """A load of one of the stages, by this step's axes. One that is tiled has no name of its own."""
        return dict(zip(map(str, self.index), long_items(load.value, load.index), strict=True))

    def loads_of(self, producer: Step) -> list[Expr]:
        return [load for load in loads(*self.values) if load.value in producer.stages]


def long_items(buffer: Buffer, index: tuple[Dim | Expr, ...]) -> list[Dim | Expr]:
    return [item for item, extent in zip(index, buffer.shape, strict=True) if extent.constant != 1]


def make_steps(graph: Graph, target: Target, narrow: bool) -> list[Step]:
    """Each step comes after those that it loads."""
    readers: dict[Buffer, set[Stage]] = {stage: set() for stage in graph.all_stages}
    for stage in graph.all_stages:
        for load in loads(*stage.roots):
            readers.get(load.value, set()).add(stage)
    groups: dict[object, list[Stage]] = {}
    for stage in graph.all_stages:
        shape = tuple(extent for extent in stage.shape if extent.constant != 1)
        key = (shape, frozenset(readers[stage]), stage.loops) if isinstance(stage, Map) else stage
        groups[key] = [*groups.pop(key, []), stage]  # a group takes the place of its last stage
    steps = []
    for group in groups.values():
        steps.append(_joined(graph, group))
        if isinstance(stage := group[0], Scatter):
            extents = {axis: extent for axis, extent in stage.over.items() if extent.constant != 1}
            steps.append(Step(group, extents, [stage.place, stage.value], [], updates=True))
    homes: dict[Buffer, Step] = {stage: step for step in steps for stage in step.stages}
    for step in steps:
        _vectorize(step, target, narrow)
        for producer in dict.fromkeys(homes[e.value] for e in loads(*step.values) if e.value in homes):
            producer.readers.append(step)
    return steps


def _joined(graph: Graph, group: list[Stage]) -> Step:
    def real_axes(stage: Stage) -> dict[str, Dim]:
        return {axis: n for axis, n in zip(stage.axes, stage.shape, strict=True) if n.constant != 1}

    extents = real_axes(group[0])
    values = []
    for stage in group:
        renamed = {own: Dim.of(axis) for own, axis in zip(real_axes(stage), extents, strict=True)}
        values.append(graph.rewrite(stage.body, dict.fromkeys(stage.axes, Dim.of(0)) | renamed))
    return Step(group, extents, values, list(map(Dim.of, extents)))


def _vectorize(step: Step, target: Target, narrow: bool) -> None:
    step.small = [axis for axis in access.small_axes(step.extents, step.values) if axis != step.along]
    if step.updates:  # the order of the updates must stay
        step.small = step.trailing
    step.vector = _vector_axis(step)
    stage = step.lead
    is_serial = isinstance(stage, Scan) and stage.dtype.kind == "f" and stage.op in ("add", "mul")
    if step.vector and not (is_serial and step.vector == step.along):  # floats are added in NumPy's order
        step.lanes = _NARROW_LANES if narrow else _lanes(step, target)
    if not narrow:
        _find_channels(step)
        _stack_by_rows(step)


def _stack_by_rows(step: Step) -> None:
    """Many planes that are stacked, as a filter bank's, are made a row at a time: they read the same rows."""
    read = [load for load in loads(*step.values) if isinstance(load.value, Map | Reduce)]
    unread = [axis for axis in step.loops[:-1] if all(axis not in load.axes for load in read)]
    picking = [e for e in walk(step.values) if e.op == "holds"]
    axis = next((a for a in unread if step.extents[a].constant and any(a in e.axes for e in picking)), None)
    if axis and isinstance(step.lead, Map) and len({load.value for load in read}) > 2:
        order = [name for name in step.extents if name != axis]
        order.insert(order.index(step.loops[-1]) + 1, axis)
        step.extents, step.is_stack = {name: step.extents[name] for name in order}, True


def _find_channels(step: Step) -> None:
    """A last axis that fills registers need not be split, if its elements are all read side by side."""
    channel, count = next(((axis, n.constant) for axis, n in reversed(step.extents.items())), ("", None))
    if count not in _CHANNEL_COUNTS or not isinstance(step.lead, Map | Reduce):
        return
    trial = replace(step, small=list(dict.fromkeys([*step.small * (not step.reduced), channel])))
    reduced = access.large_axes(step.reduced, [])
    row = next(reversed([*(axis for axis in step.extents if axis not in trial.small), *reduced]), None)
    own = [e for e in walk(step.values) if channel in e.axes and e.op in ("load", "index", "holds")]
    if not row or trial.trailing != [channel] or not any(row in expr.axes for expr in own):
        return
    are_dense = all(expr.op == "load" and access.is_last_axis(expr, channel) for expr in own)
    if are_dense and (not reduced or all(access.stride(load, row) in (0, count) for load in own)):
        step.small, step.vector, step.channel, step.lanes = (
            trial.small,
            row,
            channel,
            max(step.lanes, _PIXELS * count),
        )


def _vector_axis(step: Step) -> str | None:
    """The last large axis; or, in a reduction, the reduced one if more loads run along that."""
    own = next((axis for axis in reversed(step.extents) if axis not in step.small), None)
    along = next(reversed(access.large_axes(step.reduced, [])), None)
    if own is None or along is None:
        return own or along

    def scattered_loads(axis: str) -> int:
        return sum(access.is_scattered(load, axis) for load in loads(*step.values))

    return along if scattered_loads(along) < scattered_loads(own) else own


def _lanes(step: Step, target: Target) -> int:
    varying = [expr for expr in walk(step.values) if step.vector in expr.axes]
    sizes = [narrowest(e.dtype, e.range, target).itemsize for e in varying if e.dtype.kind != "b"]
    sizes += [narrowest(stage.dtype, stage.range, target).itemsize for stage in step.stages]
    one = target.vector_bytes // max(sizes)
    if any(
        e.op == "load" and not access.is_byte_table(e) and any(a in varying for a in e.args) for e in varying
    ):
        return min(max(_LEAST_REGISTERS * one, 8), _MOST_GATHERED)
    if (
        access.cost(*step.values) * len(step.unrolled()) > _HEAVY * (target.vector_bytes // min(sizes) // one)
        or step.along == step.vector
    ):
        return max(one, 2)
    is_avx2 = target.vector_bytes == 32  # as measured on a Zen 3
    if step.vector in step.reduced:
        return (_MOST_REGISTERS if is_avx2 and max(sizes) >= 4 else _LEAST_REGISTERS) * one
    if is_avx2 and max(sizes) == 1:
        return one
    return min(max(target.vector_bytes // min(sizes), _LEAST_REGISTERS * one), _MOST_REGISTERS * one)


def tile(graph: Graph, step: Step, target: Target, blocked: Mapping[str, str]) -> list[Dim]:
    """Let a step compute several rows at once, if they share loads. Gives what that requires of the sizes.

    A matrix product's rows share the other matrix's vectors, and a transpose's share its source's.
    """
    if not step.vector or step.updates or step.along or step.channel or len(step.unrolled()) > 4:
        return []
    moving = [load for load in loads(*step.values) if step.vector in load.axes]
    one = target.vector_bytes // max(load.dtype.itemsize for load in (*moving, *step.values))
    if step.lead.name in blocked:
        _unroll_rows(graph, step, blocked[step.lead.name], BLOCK, overlap=False)
        step.lanes = max(one, 4)
        return []
    for axis in reversed(step.loops):
        if any(axis not in load.axes and load.axes & step.reduced.keys() for load in moving):
            count, lanes = (
                (8, 2 * one) if target.vector_bytes > 32 and step.vector in step.extents else (4, 2 * one)
            )
        elif any(
            access.is_scattered(x, step.vector)
            and access.stride(x, axis)
            and not access.is_scattered(x, axis)
            for x in moving
        ):
            count, lanes = BLOCK, min(max(one, BLOCK), _MOST_GATHERED)
        else:
            continue
        extent = step.extents[axis]
        if (extent.constant or count) >= count and access.cost(*step.values) * count <= 8 * _HEAVY:
            _unroll_rows(graph, step, axis, count, overlap=True)
            step.lanes = lanes
            return [extent - count]
    return []


def _unroll_rows(graph: Graph, step: Step, axis: str, count: int, overlap: bool) -> None:
    """The last block overlaps the one before it, or else repeats its last row."""
    extent = step.extents[axis]
    block, row = (graph.builder.axis(n) for n in ((extent + count - 1) // count, Dim.of(count)))
    first, own = Dim.of(block) * count, Dim.of(axis)
    place = (
        Dim.apply("min", first, extent - count) + Dim.of(row)
        if overlap
        else Dim.apply("min", first + Dim.of(row), extent - 1)
    )
    parts = (
        {}
        if overlap
        else {
            Call("floordiv", own, Dim.of(count)): Dim.of(block),
            Call("mod", own, Dim.of(count)): Dim.of(row),
        }
    )
    step.values = graph.rewrite_all(
        step.values, lambda dim: replace_calls(dim, parts.get).substitute({axis: place})
    )
    step.index = [dim.substitute({axis: place}) for dim in step.index]
    axes = [new for old in step.extents for new in ((block, row) if old == axis else (old,))]
    step.extents = {name: graph.builder.extents[name] for name in axes}
    step.small, step.is_tiled = [name for name in axes if name in (*step.small, row)], True

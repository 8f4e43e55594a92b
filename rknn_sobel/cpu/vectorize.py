"""A step: stages of one shape that are computed together, and how they are vectorised."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from rknn_sobel.cpu import access
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Buffer, Expr, Graph, Input, Map, Reduce, Scan, Stage, walk
from rknn_sobel.graph.ir import SMALL_AXIS, loads
from rknn_sobel.graph.passes.borders import Interior, find_interior
from rknn_sobel.spec import Dim

# The widest value of a step spans at most this many registers: more hides latency, until they spill.
_MOST_REGISTERS, _LEAST_REGISTERS = 4, 2
_MOST_LANES = 32  # a row that is shorter gets the slower schedule
_NARROW_LANES = 4
_LEAVES = ("load", "index", "holds")


@dataclass(eq=False)
class Step:
    """``values`` has each stage's body, in terms of ``extents``' axes, which leave out those of extent 1."""

    stages: list[Stage]
    extents: dict[str, Dim]
    values: list[Expr]
    small: list[str]  # unrolled
    vector: str | None = None  # a reduced axis, if the lanes hold partial results
    lanes: int = 1
    interleaved: bool = False  # the last axis is small, and is vectorised together with ``vector``
    interior: Interior | None = None
    readers: list[Step] = field(default_factory=list)

    @property
    def lead(self) -> Stage:
        return self.stages[0]

    @property
    def name(self) -> str:
        return "+".join(stage.name for stage in self.stages)

    @property
    def scan(self) -> str | None:
        return self.lead.along if isinstance(self.lead, Scan) else None

    @property
    def reduced(self) -> dict[str, Dim]:
        return self.lead.reduced if isinstance(self.lead, Reduce) else {}

    @property
    def is_plain(self) -> bool:
        """Whether one loop computes it, so that other steps can be fused into that loop."""
        return isinstance(self.lead, Map) and self.interior is None

    @property
    def loops(self) -> list[str]:
        return [axis for axis in self.extents if axis not in (*self.small, self.vector, self.scan)]

    def index_of(self, load: Expr) -> dict[str, Dim | Expr]:
        """A load of one of the stages, by this step's axes."""
        kept = [item for item, n in zip(load.index, load.value.shape, strict=True) if n.constant != 1]
        return dict(zip(self.extents, kept, strict=True))

    def streams(self) -> list[Input]:
        """The inputs that it reads along one row at a time, and row after row."""
        found: dict[Input, list[Dim]] = {}
        for load in loads(*self.values):
            if isinstance(load.value, Input):
                found.setdefault(load.value, []).append(access.address(load))

        def is_stream(first: Dim, *others: Dim) -> bool:
            strides = [first.stride(axis) for axis in (str(self.vector), *self.small)]
            is_dense = bool(strides[0]) and all(s is not None and abs(s) <= SMALL_AXIS for s in strides)
            near = all((gap := (other - first).constant) is not None and abs(gap) < 64 for other in others)
            plain = all(isinstance(atom, str) and not atom.startswith("@") for atom in first.atoms())
            return is_dense and near and plain and bool(first.names & set(self.loops[-1:]))

        return [source for source, addresses in found.items() if is_stream(*addresses)]

    def loads_of(self, producer: Step) -> list[Expr]:
        return [load for load in loads(*self.values) if load.value in producer.stages]


def make_steps(graph: Graph, target: Target, any_size: bool) -> list[Step]:
    """Each step comes after those that it loads."""
    groups: dict[object, list[Stage]] = {}
    for stage in graph.all_stages:
        shape = tuple(extent for extent in stage.shape if extent.constant != 1)
        key = (shape, frozenset(graph.readers(stage))) if isinstance(stage, Map) else stage
        groups[key] = [*groups.pop(key, []), stage]  # a group takes the place of its last stage
    homes: dict[Buffer, Step] = {}
    steps = []
    for group in groups.values():
        step = _joined(graph, group)
        _vectorise(step, graph, homes, target, any_size)
        for producer in dict.fromkeys(homes[e.value] for e in loads(*step.values) if e.value in homes):
            producer.readers.append(step)
        homes |= dict.fromkeys(group, step)
        steps.append(step)
    return steps


def _joined(graph: Graph, group: list[Stage]) -> Step:
    def real_axes(stage: Stage) -> dict[str, Dim]:
        return {axis: n for axis, n in zip(stage.axes, stage.shape, strict=True) if n.constant != 1}

    extents = real_axes(group[0])
    values = []
    for stage in group:
        renamed = {own: Dim.of(axis) for own, axis in zip(real_axes(stage), extents, strict=True)}
        values.append(graph.rewrite(stage.body, dict.fromkeys(stage.axes, Dim.of(0)) | renamed))
    step = Step(group, extents, values, access.small_axes(list(extents), list(extents.values()), *values))
    step.small = [axis for axis in step.small if axis != step.scan]
    return step


def _vectorise(
    step: Step, graph: Graph, homes: Mapping[Buffer, Step], target: Target, any_size: bool
) -> None:
    if target.is_armhf and step.small and any(stage.dtype.itemsize == 8 for stage in step.stages):
        return  # LLVM aborts on an interleaved store of 64-bit elements
    step.vector = _vector_axis(step)
    if step.vector is None:
        return
    step.lanes = _NARROW_LANES if any_size else _lanes(step, target)
    if length := graph.builder.extents[step.vector].constant:
        step.lanes = min(step.lanes, 1 << (length.bit_length() - 1))
    if isinstance(step.lead, Map) and not any_size:
        step.interior = find_interior(graph, step.values, step.vector)
        step.interleaved = _is_interleaved(step, homes)


def _vector_axis(step: Step) -> str | None:
    """The last large axis; or, in a reduction, the reduced one if more loads run along that."""
    large = [axis for axis in step.extents if axis not in step.small]
    own = large[-1] if large and large[-1] != step.scan else None
    reduced = list(step.reduced)
    short = access.small_axes(reduced, list(step.reduced.values()))
    along = next((axis for axis in reversed(reduced) if axis not in short), None)
    if own is None or along is None:
        return own or along

    def scattered_loads(axis: str) -> int:
        strides = (access.address(load).stride(axis) for load in loads(*step.values))
        return sum(stride is None or abs(stride) > SMALL_AXIS for stride in strides)

    return along if scattered_loads(along) < scattered_loads(own) else own


def _lanes(step: Step, target: Target) -> int:
    varying = [expr for expr in walk(step.values) if step.vector in expr.axes]
    sizes = [narrowest(expr.dtype, expr.range, target).itemsize for expr in varying if expr.dtype.kind != "b"]
    sizes += [stage.dtype.itemsize for stage in step.stages if not sizes or stage.dtype.itemsize < min(sizes)]
    if step.vector in step.reduced:
        return target.vector_bytes // max(sizes)
    lanes = max(target.vector_bytes // min(sizes), _LEAST_REGISTERS * target.vector_bytes // max(sizes))
    return min(lanes, _MOST_REGISTERS * target.vector_bytes // max(sizes), _MOST_LANES)


def _is_interleaved(step: Step, homes: Mapping[Buffer, Step]) -> bool:
    """Whether every channel of a pixel gets the same treatment, so that RGB need not be split."""
    *_, row, channel = None, *step.extents
    if row is None or row != step.vector or channel not in step.small:
        return False
    channels = step.extents[channel]

    def is_dense(expr: Expr) -> bool:
        if expr.op != "load" or expr.args:
            return channel not in expr.axes
        if expr.value in homes and not homes[expr.value].interleaved:
            return False
        address = access.address(expr)
        return address.stride(channel) == 1 and address.stride(row) == channels.constant

    leaves = [e for e in walk(step.interior.values if step.interior else step.values) if e.op in _LEAVES]
    return all(is_dense(expr) for expr in leaves if row in expr.axes or expr.op == "holds") and all(
        channel in expr.axes for expr in leaves if row in expr.axes
    )

"""Where each array's elements lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rknn_sobel.cpu import access
from rknn_sobel.cpu.fusion import Fusion
from rknn_sobel.cpu.narrowing import narrowest
from rknn_sobel.cpu.schedule import Schedule
from rknn_sobel.cpu.steps import Step
from rknn_sobel.graph import Buffer, Map, Reduce, Scan, Sort, Stage, walk
from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.passes.share_storage import share_storage
from rknn_sobel.spec import Dim

_LINE = 64  # bytes in a cache line


@dataclass(frozen=True)
class Storage:
    """``strides`` has one for each axis of extent above 1; None for those that pick a slot of ``tile``.

    ``home`` names the memory. Scratch memory has a margin, into which a vector may be read.
    """

    home: str
    kind: np.dtype
    strides: tuple[Dim | None, ...]
    tile: Dim
    slots: int = 1
    is_scratch: bool = False

    @property
    def bytes(self) -> Dim:
        return self.tile * self.slots * self.kind.itemsize

    def address(self, index: Sequence[Dim], slot: Dim | int = 0) -> Dim:
        terms = (item * stride for item, stride in zip(index, self.strides, strict=True) if stride)
        return access.flattened(sum(terms, self.tile * slot))


def lay_out(schedule: Schedule) -> dict[str, Storage]:
    """For each array, by its name."""
    graph = schedule.graph
    fusions = {step: fusion for nest in schedule.nests for step, fusion in nest.fused.items()}
    times = {s: at for at, n in enumerate(schedule.nests) for step in (*n.fused, n.root) for s in step.stages}
    homes = share_storage(graph, times)
    storages = {x.name: _dense(x, x.name, False) for x in (*graph.inputs, *graph.tables, *graph.outputs)}
    for step in schedule.steps:
        for stage in (stage for stage in step.stages if stage.name not in storages):
            if isinstance(stage, Map | Reduce | Scan) or step in fusions:
                storages[stage.name] = _scratch(schedule, step, stage, fusions.get(step), storages)
            else:
                storages[stage.name] = _dense(stage, homes.get(stage, stage).name, True)
    return storages


def _stored(dtype: np.dtype) -> np.dtype:
    return np.dtype("uint8") if dtype.kind == "b" else dtype


def _dense(buffer: Buffer, home: str, is_scratch: bool) -> Storage:
    extents = [extent for extent in buffer.shape if extent.constant != 1]
    strides = tuple(Dim.product(extents[at + 1 :]) for at in range(len(extents)))
    return Storage(home, _stored(buffer.dtype), strides, Dim.product(extents), 1, is_scratch)


def _scratch(
    schedule: Schedule, step: Step, stage: Stage, fusion: Fusion | None, others: dict[str, Storage]
) -> Storage:
    kind = (
        _stored(narrowest(stage.dtype, stage.range, schedule.target))
        if step.along is None or isinstance(stage, Scan)
        else stage.dtype
    )
    extents = [extent for extent in stage.shape if extent.constant != 1]
    order = [at for at, dim in enumerate(step.index) if not (fusion and dim.name in fusion.axes)]
    if step.vector in step.extents and not _is_interleaved(step, others):  # a plane for each channel
        order.sort(key=lambda at: step.index[at].name not in step.trailing)
    strides, size = dict[int, Dim](), Dim.of(1)
    for at in reversed(order):
        strides[at], size = size, size * extents[at]
    line = _LINE // kind.itemsize
    tile = (size + line - 1) // line * line if fusion and fusion.has_several else size
    return Storage(
        stage.name,
        kind,
        tuple(map(strides.get, range(len(extents)))),
        tile,
        fusion.slots if fusion else 1,
        True,
    )


def _is_interleaved(step: Step, storages: dict[str, Storage]) -> bool:
    """Whether the channels of a pixel stay together: they come so and are treated alike, or are gathered."""
    if not (channels := step.trailing) or any(isinstance(reader.lead, Sort) for reader in step.readers):
        return True
    if any(other.channel for other in (step, *step.readers)):
        return True
    if any(r.vector in arg.axes for r in step.readers for load in r.loads_of(step) for arg in load.args):
        return True
    count = Dim.product(step.extents[axis] for axis in channels).constant
    moving = [load for load in loads(*step.values) if step.vector in load.axes]
    is_dense = all(
        access.stride(x, str(step.vector)) == count and storages[x.value.name].strides[-1] == Dim.of(1)
        for x in moving
    )
    return is_dense and not any(
        expr.op == "holds" and expr.axes & set(channels) for expr in walk(step.values)
    )

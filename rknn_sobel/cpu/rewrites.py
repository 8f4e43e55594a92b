"""Rearranging a graph's stages for a CPU. No rewrite changes a result, or the bytes of an output."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Mapping

from rknn_sobel.cpu import access
from rknn_sobel.cpu.borders import find_interior
from rknn_sobel.graph import Buffer, Expr, Graph, Input, Stage, walk
from rknn_sobel.graph.ir import SMALL_AXIS
from rknn_sobel.spec import Dim

# What keeping a stage costs beyond its store, in instructions: its own loop, and its room in the cache.
_KEEPING_COST = 5


class Stages:
    """A copy of a graph's stages, free to change, in which the ``known`` sizes are numbers.

    ``all`` has each stage after those that it loads.
    """

    def __init__(self, graph: Graph, known: Mapping[str, int]) -> None:
        self.graph, self.builder = graph, graph.builder
        inputs: dict[Buffer, Buffer] = {
            x: dataclasses.replace(x, shape=tuple(n.substitute(known) for n in x.shape)) for x in graph.inputs
        }
        copies: dict[Buffer, Stage] = {}
        for stage in (*graph.stages, *graph.outputs):
            copies[stage] = self._copy(stage, known)
            copies[stage].body = self._redirected(copies[stage].body, {**inputs, **copies})
        self.all = list(copies.values())
        self.outputs = [copies[stage] for stage in graph.outputs]

    def _copy(self, stage: Stage, known: Mapping[str, int]) -> Stage:
        extents = self.builder.extents
        new = {
            axis: self.builder.axis(extents[axis].substitute(known)) for axis in (*stage.axes, *stage.reduced)
        }
        return dataclasses.replace(
            stage,
            shape=tuple(extent.substitute(known) for extent in stage.shape),
            axes=tuple(new[axis] for axis in stage.axes),
            reduced={new[axis]: extents[new[axis]] for axis in stage.reduced},
            body=self.graph.rewrite(
                stage.body, {**known, **{old: Dim.of(axis) for old, axis in new.items()}}
            ),
        )

    def readers(self, buffer: Buffer) -> list[Stage]:
        return [stage for stage in self.all if any(load.value is buffer for load in access.loads(stage.body))]

    def split_repeats(self) -> None:
        """An output that reads ``a[y // 2]`` gets an axis of 2, so that both rows share the work on ``a``."""
        for stage in self.outputs:
            for call in access.calls_in(stage.body):
                axis, times = (call.a - call.a.offset).name, call.b.constant
                if call.function != "floordiv" or axis not in stage.axes or not times or times > SMALL_AXIS:
                    continue
                at = stage.axes.index(axis)
                if (stage.shape[at] % times).constant == 0 and stage.shape[at].constant != times:
                    outer, inner = self._replace_axes(
                        stage, at, at + 1, stage.shape[at] // times, Dim.of(times)
                    )
                    stage.body = self.graph.rewrite(stage.body, {axis: outer * times + inner})

    def inline_cheap(self) -> None:
        """Drop each stage that costs less to compute again than to store and load."""
        for stage in reversed([stage for stage in self.all if stage not in self.outputs]):
            readers = self.readers(stage)
            if stage.kind != "map" or not all(self._reads_once(reader, stage) for reader in readers):
                continue
            bodies = [self._inlined(reader.body, stage) for reader in readers]
            kept = access.cost(stage.body) + _KEEPING_COST + sum(access.cost(r.body) for r in readers)
            if sum(map(access.cost, bodies)) <= kept:
                self.all.remove(stage)
                for reader, body in zip(readers, bodies, strict=True):
                    reader.body = body

    def write_scans_in_place(self) -> None:
        """A scan that an output only copies is that output."""
        for number, output in enumerate(self.outputs):
            scan = output.body.value
            if not isinstance(scan, Stage) or scan.kind != "cumsum" or self.readers(scan) != [output]:
                continue
            if scan.shape == output.shape and output.body is self._whole(scan, output):
                self.all.remove(output)
                self.outputs[number] = scan

    def merge_axes(self) -> None:
        """Axes that walk memory as one become one: long rows have few tails, and any shape fills vectors."""
        for stage in self.outputs:
            for at in reversed(range(len(stage.axes) - 1)):
                first, second = stage.axes[at : at + 2]
                scanned = stage.kind == "cumsum" and stage.scan_axis in (at, at + 1)
                if not scanned and self._walk_as_one(stage.body, first, second):
                    (merged,) = self._replace_axes(stage, at, at + 2, stage.shape[at] * stage.shape[at + 1])
                    stage.body = self.graph.rewrite(stage.body, {first: 0, second: merged})
                    stage.scan_axis -= stage.scan_axis > at
        for stage in self.all:
            while len(stage.reduced) > 1:
                *rest, (first, rows), (second, columns) = stage.reduced.items()
                if not self._walk_as_one(stage.body, first, second):
                    break
                axis = self.builder.axis(rows * columns)
                stage.reduced = {**dict(rest), axis: rows * columns}
                stage.body = self.graph.rewrite(stage.body, {first: 0, second: Dim.of(axis)})

    def stage_borders(self) -> None:
        """An output with borders is made in a row buffer: Halide fuses producers into one loop alone."""
        for stage in self.outputs:
            large = access.large_axes(stage)
            if stage.kind == "map" and large and find_interior(self.graph, [stage.body], large[-1]):
                self.stage_apart(stage)

    def stage_apart(self, stage: Stage) -> Stage:
        """Move a map's work into a new stage, which the map then copies."""
        work = self._new(
            f"{stage.name}_rows", stage, lambda new: self._at(stage, self._positions(new)), stage
        )
        stage.body = self._whole(work, stage)
        return work

    def copy_input(self, source: Input, reader: Stage) -> Stage:
        """Let a stage read an input through a copy, whose layout the schedule may choose."""
        copy = self._new(f"{source.name}_copy", source, lambda new: self._whole(source, new), reader)
        reader.body = self._redirected(reader.body, {source: copy})
        return copy

    def _new(self, name: str, like: Buffer, body: Callable[[Stage], Expr], before: Stage) -> Stage:
        axes = tuple(self.builder.axis(extent) for extent in like.shape)
        stage = Stage(name, like.dtype, like.shape, like.range, axes, before.body, before.origin)
        stage.body = body(stage)
        self.all.insert(self.all.index(before), stage)
        return stage

    def _positions(self, stage: Stage) -> list[Dim]:
        return [
            Dim.of(0 if n.constant == 1 else axis) for axis, n in zip(stage.axes, stage.shape, strict=True)
        ]

    def _whole(self, buffer: Buffer, reader: Stage) -> Expr:
        return self.builder.load(buffer, self._positions(reader))

    def _at(self, stage: Stage, index: list[Dim]) -> Expr:
        return self.graph.rewrite(stage.body, dict(zip(stage.axes, index, strict=True)))

    def _redirected(self, body: Expr, new: Mapping[Buffer, Buffer]) -> Expr:
        return self.graph.rewrite(body, {}, lambda e, at: self.builder.load(new.get(e.value, e.value), at))

    def _inlined(self, body: Expr, stage: Stage) -> Expr:
        def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
            if expr.value is stage:
                return self._at(stage, [item for item in index if isinstance(item, Dim)])
            return self.builder.load(expr.value, index)

        return self.graph.rewrite(body, {}, load)

    def _replace_axes(self, stage: Stage, start: int, stop: int, *extents: Dim) -> list[Dim]:
        axes = [self.builder.axis(extent) for extent in extents]
        stage.axes = (*stage.axes[:start], *axes, *stage.axes[stop:])
        stage.shape = (*stage.shape[:start], *extents, *stage.shape[stop:])
        return [Dim.of(axis) for axis in axes]

    def _reads_once(self, reader: Stage, stage: Stage) -> bool:
        """Whether each load of ``stage`` moves on with each of the reader's loops, and with plain indices."""
        loops = {*access.large_axes(reader), *reader.reduced}
        mine = [load for load in access.loads(reader.body) if load.value is stage]
        calls = itertools.chain.from_iterable(access.calls_in(load) for load in mine)
        return all(not load.args and loops <= load.axes for load in mine) and not any(
            call.a.names & loops for call in calls
        )

    def _walk_as_one(self, body: Expr, first: str, second: str) -> bool:
        """Inputs are addressed flat, so an index may run past its own axis; stages are not."""
        merged = {first: Dim.of(0), second: Dim.of(first) * self.builder.extents[second] + Dim.of(second)}
        unit = {axis: 0 for axis in (first, second) if self.builder.extents[axis].constant == 1}
        dims = [expr.value for expr in walk([body]) if isinstance(expr.value, Dim)]
        for load in access.loads(body):
            if isinstance(load.value, Stage):
                if any(isinstance(item, Dim) and item.names & {first, second} for item in load.index):
                    return False
            else:
                dims.append(access.address(load))
        return all(dim.substitute(merged).substitute(unit) == dim for dim in dims)

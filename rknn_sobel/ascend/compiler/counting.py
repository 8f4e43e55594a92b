"""Sorts and histograms as reductions, since no chip has a scatter that takes equal places in order.

A sort counts, for each element, those that come before it, and then picks the element of each rank. A small
scatter asks, for each of its elements, which updates go there.
"""

from __future__ import annotations

import math

from rknn_sobel.ascend.compiler.rewriting import rewritten
from rknn_sobel.graph import Buffer, Graph, Map, Range, Reduce, Scan, Scatter, Sort, Stage
from rknn_sobel.graph.intervals import LARGEST_SIZE
from rknn_sobel.graph.ir import INT32
from rknn_sobel.spec import Dim

MOST_BINS = 256  # beyond that, comparing each update with each bin takes longer than updating one by one


def as_reductions(graph: Graph) -> Graph:
    if not any(isinstance(stage, Sort | Scatter) for stage in graph.stages):
        return graph
    return rewritten(graph, _Counting(graph).expanded)


class _Counting:
    def __init__(self, graph: Graph) -> None:
        self._builder = graph.builder
        self._names = {buffer.name for buffer in (*graph.inputs, *graph.all_stages)}
        self._counts: set[Buffer] = set()  # whose elements together number fewer than 2**31

    def expanded(self, stage: Stage) -> list[Stage]:
        if isinstance(stage, Sort):
            return self._sort(stage)
        if isinstance(stage, Scatter) and stage.op and stage.dtype.kind != "b":
            size, points = (Dim.product(extents).constant for extents in (stage.shape, stage.over.values()))
            if (size or math.inf) <= MOST_BINS and points != 1:
                return self._histogram(stage)
        if isinstance(stage, Reduce | Scan) and stage.op == "add" and stage.dtype.itemsize >= INT32.itemsize:
            source = stage.body.args[0] if stage.body.op == "cast" else stage.body
            own = [Dim.of(axis) for axis, extent in stage.domain.items() if extent != Dim.of(1)]
            if (
                source.value in self._counts
                and all(axis in source.index for axis in own)
                and stage.dtype.kind != "f"
            ):
                stage.range = Range(0, LARGEST_SIZE)
        return [stage]

    def _helper(self, stage: Stage, word: str) -> str:
        name = f"{stage.name}_{word}"
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _sort(self, stage: Sort) -> list[Stage]:
        builder, origin, loops, length = self._builder, stage.origin, stage.loops, stage.shape[-1]
        body = builder.narrowed(stage.body)
        keys = Map(
            self._helper(stage, "keys"),
            body.dtype,
            stage.shape,
            body.range,
            stage.axes,
            body,
            origin,
            loops=loops,
        )
        other, rank, outer = builder.axis(length), builder.axis(stage.stop), stage.position[:-1]
        own, place = stage.position[-1], Dim.of(other)
        mine, theirs = (builder.load(keys, (*outer, at)) for at in (own, place))
        is_before = builder.make(
            "where",
            builder.holds(own - 1 - place),
            builder.make("le", theirs, mine),
            builder.make("lt", theirs, mine),
        )
        head = INT32, stage.shape, Range(0, (length.constant or LARGEST_SIZE) - 1), stage.axes
        ranks = Reduce(
            self._helper(stage, "ranks"),
            *head,
            builder.cast(is_before, INT32),
            origin,
            "add",
            {other: length},
            loops=loops,
        )
        found = builder.index(place) if stage.places else theirs
        is_found = builder.make("eq", builder.load(ranks, (*outer, place)), builder.index(Dim.of(rank)))
        picked = builder.cast(
            builder.make("where", is_found, found, builder.const(0, found.dtype)), stage.dtype
        )
        shape, axes = (*stage.shape[:-1], stage.stop), (*stage.axes[:-1], rank)
        return [
            keys,
            ranks,
            Reduce(
                stage.name,
                stage.dtype,
                shape,
                stage.range,
                axes,
                picked,
                origin,
                "add",
                {other: length},
                loops=loops,
            ),
        ]

    def _histogram(self, stage: Scatter) -> list[Stage]:
        builder, op, values = self._builder, stage.op or "", stage.value.range
        is_count = op == "add" and stage.dtype.kind != "f" and stage.dtype.itemsize >= INT32.itemsize
        is_count &= stage.body.range == Range(0, 0) and 0 <= values.low <= values.high <= 1
        ends = values.union(stage.range)
        neutral = builder.const({"add": 0, "mul": 1, "min": ends.high, "max": ends.low}[op], stage.dtype)
        is_here = builder.make("eq", stage.place, builder.index(stage.address(stage.position)))
        update = builder.make("where", is_here, stage.value, neutral)
        known = Range(0, LARGEST_SIZE) if is_count else stage.range
        name = stage.name if is_count else self._helper(stage, "updates")
        head = stage.dtype, stage.shape, known, stage.axes
        total = Reduce(name, *head, update, stage.origin, op, dict(stage.over), loops=stage.loops)
        if is_count:
            self._counts.add(total)
            return [total]
        body = builder.make(op, stage.body, builder.load(total, stage.position))
        return [total, Map(stage.name, *head, body, stage.origin, loops=stage.loops)]

"""Makes a graph of fixed sizes read and write NC1HWC2, with C2 innermost in each stage that has channels."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import INT32, Buffer, Expr, loads
from rknn_sobel.graph.stages import Map, Reduce, Scan, Stage
from rknn_sobel.spec import Dim
from rknn_sobel.spec.native import NativeTensor

# With fewer of its lanes in use, as for RGB, a stage is better computed along its rows.
_LEAST_FILL = 0.6
_CHANNEL_AXIS = -3  # a spec's shape may have leading 1s that the model's lacks


@dataclass(frozen=True)
class _Split:
    """A buffer whose axis number ``at``, of ``channels``, has become C1, with a new last axis C2."""

    at: int
    channels: int
    block: int


def with_layouts(graph: Graph, tensors: Sequence[NativeTensor]) -> Graph:
    """``tensors`` are the inputs, then the outputs.

    An NC1HWC2 input has its ``stored_shape``. Such an output is ``[N,C1,H,W,C2]``: the caller pads its planes
    and, if C1 is above 1, clears its spare lanes. No value depends on an input's spare lanes or padding.
    """
    rewriter = _Rewriter(graph)
    inputs = [rewriter.input(x, tensor) for x, tensor in zip(graph.inputs, tensors, strict=False)]
    stages = [rewriter.stage(stage, rewriter.channels_among(stage, stage.axes)) for stage in graph.stages]
    outputs = [
        rewriter.output(stage, tensor)
        for stage, tensor in zip(graph.outputs, tensors[len(inputs) :], strict=True)
    ]
    return replace(graph, inputs=inputs, stages=stages, outputs=outputs, params=graph.params)  # type: ignore[arg-type]


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.builder = graph, graph.builder
        self.new: dict[Buffer, Buffer] = {}
        self.splits: dict[Buffer, _Split] = {}

    def input(self, x: Buffer, tensor: NativeTensor) -> Buffer:
        if not tensor.block:
            return x
        self.splits[x] = _Split(len(x.shape) + _CHANNEL_AXIS, tensor.shape[1], tensor.block)
        self.new[x] = replace(x, shape=tuple(map(Dim.of, tensor.stored_shape)))
        return self.new[x]

    def channels_among(self, stage: Stage, axes: Sequence[str]) -> tuple[str, int] | None:
        """The one of these axes that most of the stage's loads take as channels, and its block."""
        if not isinstance(stage, Map | Reduce | Scan):
            return None
        votes: Counter[tuple[str, int]] = Counter()
        for load in loads(stage.body):
            if (split := self.splits.get(load.value)) and isinstance(item := load.index[split.at], Dim):
                axis = (item - item.offset).name
                if axis in axes and item.offset % split.block == 0 and axis != getattr(stage, "along", None):
                    votes[str(axis), split.block] += math.prod(size.offset for size in load.value.shape)
        for (axis, block), _ in votes.most_common(1):
            channels = stage.domain[axis].offset
            if channels >= _LEAST_FILL * math.ceil(channels / block) * block:
                return axis, block
        return None

    def output(self, stage: Stage, tensor: NativeTensor) -> Stage:
        if not tensor.block:
            return self.stage(stage, None)
        new = self.stage(stage, (stage.axes[_CHANNEL_AXIS], tensor.block))
        if (channels := tensor.shape[1]) < tensor.block:
            is_used = self.builder.holds(channels - 1 - Dim.of(new.axes[-1]))
            new.body = self.builder.make("where", is_used, new.body, self.builder.const(0, new.dtype))
            new.range = new.body.range
        return new

    def stage(self, stage: Stage, channels: tuple[str, int] | None) -> Stage:
        new = self.new[stage] = replace(stage)
        if channels:
            axis, block = channels
            at = stage.axes.index(axis)
            outer, inner = self._rewrite(new, axis, block)
            new.axes = (*stage.axes[:at], outer, *stage.axes[at + 1 :], inner)
            new.shape = (*stage.shape[:at], self._extent(outer), *stage.shape[at + 1 :], Dim.of(block))
            self.splits[stage] = _Split(at, stage.shape[at].offset, block)
        elif isinstance(new, Reduce) and (channels := self.channels_among(stage, list(new.reduced))):
            self._split_reduction(new, *channels)
        else:
            new.change(lambda root: self.graph.rewrite(root, {}, self._load))
        if isinstance(new, Map):
            new.range = new.body.range
        return new

    def _split_reduction(self, stage: Reduce, axis: str, block: int) -> None:
        channels = stage.reduced[axis]
        outer, inner = self._rewrite(stage, axis, block)
        is_used = self.builder.holds(channels - 1 - self._position(outer) * block - Dim.of(inner))
        neutral = self.builder.const(_neutral(stage.op, stage.body.dtype), stage.body.dtype)
        stage.body = self.builder.make("where", is_used, stage.body, neutral)
        axes = [*(outer if name == axis else name for name in stage.reduced), inner]
        extents = stage.reduced | {name: self._extent(name) for name in (outer, inner)}
        stage.reduced = {name: extents[name] for name in axes if extents[name].constant != 1}

    def _rewrite(self, stage: Stage, axis: str, block: int) -> tuple[str, str]:
        """Put two new axes for ``axis``. A spare lane reads a spare lane, or what the last channel reads."""
        channels = stage.domain[axis].offset
        outer, inner = (self.builder.axis(Dim.of(n)) for n in (math.ceil(channels / block), block))
        lane = self._position(outer) * block + Dim.of(inner)

        def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
            split = self.splits.get(expr.value)
            if split and (expr.index[split.at], split.channels, split.block) == (
                Dim.of(axis),
                channels,
                block,
            ):
                index[split.at] = lane
            return self._load(expr, index)

        channel = Dim.apply("min", lane, channels - 1) if channels % block else lane
        stage.body = self.graph.rewrite(stage.body, {axis: channel}, load)
        return outer, inner

    def _load(self, expr: Expr, index: list[Dim | Expr]) -> Expr:
        old = expr.value
        if split := self.splits.get(old):
            channel = index[split.at]
            index[split.at] = self._apply("floordiv", channel, split.block)
            if old in self.graph.inputs:
                row = self._apply("mul", index[-2], old.shape[-1].offset)
                index = [*index[-4:-2], self._apply("add", row, index[-1])]
            index.append(self._apply("mod", channel, split.block))
        return self.builder.load(self.new.get(old, old), index)

    def _apply(self, op: str, a: Dim | Expr, b: Dim | Expr | int) -> Dim | Expr:
        if not isinstance(a, Expr) and not isinstance(b, Expr):
            return Dim.apply(op, a, b)
        operands = (x if isinstance(x, Expr) else self.builder.index(Dim.of(x)) for x in (a, b))
        return self.builder.make(op, *(self.builder.cast(x, INT32) for x in operands))

    def _extent(self, axis: str) -> Dim:
        return self.builder.extents[axis]

    def _position(self, axis: str) -> Dim:
        return Dim.of(0 if self._extent(axis).constant == 1 else axis)


def _neutral(op: str, dtype: np.dtype) -> float:
    """What changes no result of the operation."""
    if op in ("add", "mul", "or", "and"):
        return {"add": -0.0, "mul": 1, "or": 0, "and": 1}[op]
    if dtype.kind in "fb":
        low, high = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return high if op == "min" else low

"""Which values a spec's tolerance lets be off by a few roundings.

Only float32 is relaxed, and only where that can add no more than a few roundings to a result that allows
them. A tolerance does not cover a cancellation, an overflow, or a step such as a floor.
"""

from __future__ import annotations

import collections
import enum
from collections.abc import Sequence
from dataclasses import dataclass

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import FLOAT32, Buffer, Expr
from rknn_sobel.graph.operations import APPROXIMATE
from rknn_sobel.graph.stages import Carry, Map, Reduce, Scan, Scatter, State

_ESTIMATE_ERROR = 5e-7  # relative, of one estimated quotient or root
SUMS, ESTIMATES, _SELECTIONS = ("add", "sub"), ("div", "sqrt"), ("where", "min", "max", "neg", "abs")


@dataclass(frozen=True)
class Group:
    """What a backend computes together: its expressions, and what each of its stages is made of."""

    exprs: Sequence[Expr]
    sources: Sequence[tuple[Buffer, Expr]]
    is_sorted: bool = False
    rounds: int = 1  # through the expressions, if one of its stages may read another


class _Need(enum.IntEnum):
    """What a value's readers need of it."""

    NEAR = 0  # a few roundings do no harm
    NO_WORSE = 1  # it may cancel, so they do no harm only if it has some already
    AMPLIFIED = 2  # a function, a pole or a recurrence may magnify them
    DECIDES = 3  # a floor, a comparison or an index comes of it


def loose_in(graph: Graph, groups: Sequence[Group]) -> tuple[set[Expr], set[Expr | Buffer]]:
    """The values that may be off, and those that differ from NumPy's in any case."""
    inexact, depth = _errors(groups)
    loose = {
        expr
        for expr, need in _needs(graph, groups, depth).items()
        if isinstance(expr, Expr) and (need == _Need.NEAR or (need == _Need.NO_WORSE and expr in inexact))
    }
    return loose, inexact


def _errors(groups: Sequence[Group]) -> tuple[set[Expr | Buffer], dict[Expr | Buffer, int]]:
    """What differs from NumPy's in any case, and how many estimates may lie on the way to each value."""
    inexact: set[Expr | Buffer] = set()
    depth: dict[Expr | Buffer, int] = collections.defaultdict(int)
    for group in groups:
        for _ in range(group.rounds):
            for expr in group.exprs:
                operands = [expr.value] if expr.op == "load" else expr.args
                depth[expr] = (expr.op in ESTIMATES) + max((depth[x] for x in operands), default=0)
                # A selection may pick its exact operand.
                picked = operands[expr.op == "where" :]
                if expr.op in APPROXIMATE or (all if expr.op in _SELECTIONS else any)(
                    x in inexact for x in picked
                ):
                    inexact.add(expr)
            for buffer, value in group.sources:
                depth[buffer] = max(depth[buffer], depth[value])
                is_sum = isinstance(buffer, Reduce) and buffer.op == "add"
                if value.dtype == FLOAT32 and (is_sum or (value in inexact and isinstance(buffer, Map))):
                    inexact.add(buffer)
    return inexact, depth


def _needs(
    graph: Graph, groups: Sequence[Group], depth: dict[Expr | Buffer, int]
) -> dict[Expr | Buffer, _Need]:
    needs: dict[Expr | Buffer, _Need] = {}
    for output in graph.outputs:
        error = _ESTIMATE_ERROR * (depth[output] + 1)
        covered = _Need.NO_WORSE if graph.op.atol >= error else _Need.AMPLIFIED
        needs[output] = _Need.NEAR if graph.op.rtol >= error else covered
    states = {stage.name: stage for stage in graph.stages if isinstance(stage, State)}
    loaded = {expr.value for group in groups for expr in group.exprs if expr.op == "load"}

    def raise_to(item: Expr | Buffer, need: _Need) -> None:
        needs[item] = max(needs.get(item, need), need if item.dtype == FLOAT32 else _Need.DECIDES)

    before = None
    while needs != before:  # a loop feeds what stands before it
        before = dict(needs)
        for stage in graph.stages:
            if isinstance(stage, Carry):
                pair = stage, states[stage.state]
                fed_back = _Need.AMPLIFIED if pair[1] in loaded else _Need.NEAR
                for item in pair:
                    raise_to(item, max(fed_back, *(needs.get(x, _Need.NEAR) for x in pair)))
            if isinstance(stage, Scatter | Carry) and stage.copied:  # in place, nothing copies it
                raise_to(stage.copied, needs.get(stage, _Need.NEAR))
        for group in reversed(groups):
            for buffer, value in group.sources:
                raise_to(value, _of_source(group, buffer, needs.get(buffer, _Need.NEAR)))
            for expr in reversed(group.exprs):
                need = needs.get(expr, _Need.NEAR)
                for arg in expr.args:
                    raise_to(arg, _of_operand(expr, arg, need))
                if expr.op == "load":
                    raise_to(expr.value, need)
    return needs


def _of_source(group: Group, buffer: Buffer, need: _Need) -> _Need:
    if need == _Need.DECIDES or buffer.dtype != FLOAT32 or group.is_sorted:
        return _Need.DECIDES
    if isinstance(buffer, Reduce) and buffer.op == "add":
        return _Need.NEAR  # its order is free, which costs each term a rounding already
    is_chain = isinstance(buffer, Reduce | Scan | Scatter) and buffer.op in ("add", "mul")
    return _Need.AMPLIFIED if is_chain else need


def _of_operand(reader: Expr, arg: Expr, need: _Need) -> _Need:
    if reader.op in SUMS:
        return max(need, _Need.NO_WORSE)
    is_pole = reader.op in ESTIMATES and arg is reader.args[-1] and arg.op != "sqrt"
    if is_pole or reader.op in APPROXIMATE or reader.op == "hypot":
        return max(need, _Need.AMPLIFIED)
    return need if reader.op in ("mul", *ESTIMATES, *_SELECTIONS) else _Need.DECIDES

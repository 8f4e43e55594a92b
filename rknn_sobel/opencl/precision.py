"""Which operations a spec's tolerance lets go without their fence, or without correct rounding.

Only float32 is relaxed, and only where the compiler's freedom can add no more than a few roundings to a
result that allows them. A tolerance does not cover a cancellation, an overflow, or a step such as a floor.
"""

from __future__ import annotations

import collections
import enum
from collections.abc import Iterable, Sequence

from rknn_sobel.graph import Buffer, Carry, Expr, Graph, Map, Reduce, Scan, Scatter, Sort, State
from rknn_sobel.graph.ir import FLOAT32
from rknn_sobel.graph.operations import APPROXIMATE
from rknn_sobel.opencl.fusion import Task

_ESTIMATE_ERROR = 5e-7  # relative, of one estimated quotient or root
_SUMS, _ESTIMATES, _SELECTIONS = ("add", "sub"), ("div", "sqrt"), ("where", "min", "max", "neg", "abs")


class _Need(enum.IntEnum):
    """What a value's readers need of it."""

    NEAR = 0  # a few roundings do no harm
    NO_WORSE = 1  # it may cancel, so they do no harm only if it has some already
    AMPLIFIED = 2  # a function, a pole or a recurrence may magnify them
    DECIDES = 3  # a floor, a comparison or an index comes of it


def relaxed_in(graph: Graph, tasks: Sequence[Task]) -> frozenset[Expr]:
    if not (graph.op.atol or graph.op.rtol):
        return frozenset()
    exprs = {task: task.exprs() for task in tasks}
    inexact, depth = _errors(exprs)
    needs = _needs(graph, exprs, depth)
    loose = {
        expr
        for expr, need in needs.items()
        if isinstance(expr, Expr) and (need == _Need.NEAR or (need == _Need.NO_WORSE and expr in inexact))
    }
    fenced = {window.newest for task in tasks for window in task.windows}
    for task in tasks:
        for reader in exprs[task]:
            fenced.update(arg for arg in reader.args if not _is_harmless(arg, reader, loose, inexact))
        for result in task.results if not isinstance(task.lead, Map) else ():
            is_sum = isinstance(task.lead, Reduce) and task.lead.op == "add"
            if not (is_sum and result.value.op == "mul" and result.value in loose):
                fenced.add(result.value)
    return frozenset(
        expr
        for found in exprs.values()
        for expr in found
        if expr.dtype == FLOAT32
        and (
            expr.op in APPROXIMATE
            or (expr.op in _ESTIMATES and expr in loose)
            or (expr.op in (*_SUMS, "mul") and expr not in fenced)
        )
    )


def _sources(task: Task) -> Iterable[tuple[Buffer, Expr]]:
    """What each stage of a task is made of, whether it is stored or kept in a window."""
    yield from ((window.loads[0].value, window.newest) for window in task.windows)
    yield from ((result.buffer, result.value) for result in task.results)


def _errors(exprs: dict[Task, list[Expr]]) -> tuple[set[Expr | Buffer], dict[Expr | Buffer, int]]:
    """What differs from NumPy's in any case, and how many estimates may lie on the way to each value."""
    inexact: set[Expr | Buffer] = set()
    depth: dict[Expr | Buffer, int] = collections.defaultdict(int)
    for task, found in exprs.items():
        for _ in range(1 + len(task.windows)):  # one window may read another
            for expr in found:
                operands = [expr.value] if expr.op == "load" else expr.args
                depth[expr] = (expr.op in _ESTIMATES) + max((depth[x] for x in operands), default=0)
                # A selection may pick its exact operand.
                picked = operands[expr.op == "where" :]
                if expr.op in APPROXIMATE or (all if expr.op in _SELECTIONS else any)(
                    x in inexact for x in picked
                ):
                    inexact.add(expr)
            for buffer, value in _sources(task):
                depth[buffer] = max(depth[buffer], depth[value])
                is_sum = isinstance(buffer, Reduce) and buffer.op == "add"
                if value.dtype == FLOAT32 and (is_sum or (value in inexact and isinstance(buffer, Map))):
                    inexact.add(buffer)
    return inexact, depth


def _needs(
    graph: Graph, exprs: dict[Task, list[Expr]], depth: dict[Expr | Buffer, int]
) -> dict[Expr | Buffer, _Need]:
    needs: dict[Expr | Buffer, _Need] = {}
    for output in graph.outputs:
        error = _ESTIMATE_ERROR * (depth[output] + 1)
        covered = _Need.NO_WORSE if graph.op.atol >= error else _Need.AMPLIFIED
        needs[output] = _Need.NEAR if graph.op.rtol >= error else covered
    states = {stage.name: stage for stage in graph.stages if isinstance(stage, State)}
    loaded = {expr.value for found in exprs.values() for expr in found if expr.op == "load"}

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
            if isinstance(stage, Scatter | Carry) and stage.copied:  # in place, no task copies it
                raise_to(stage.copied, needs.get(stage, _Need.NEAR))
        for task, found in reversed(exprs.items()):
            for buffer, value in _sources(task):
                raise_to(value, _of_source(task, buffer, needs.get(buffer, _Need.NEAR)))
            for expr in reversed(found):
                need = needs.get(expr, _Need.NEAR)
                for arg in expr.args:
                    raise_to(arg, _of_operand(expr, arg, need))
                if expr.op == "load":
                    raise_to(expr.value, need)
    return needs


def _of_source(task: Task, buffer: Buffer, need: _Need) -> _Need:
    if need == _Need.DECIDES or buffer.dtype != FLOAT32 or isinstance(task.lead, Sort):
        return _Need.DECIDES
    if isinstance(buffer, Reduce) and buffer.op == "add":
        return _Need.NEAR  # its order is free, which costs each term a rounding already
    is_chain = isinstance(buffer, Reduce | Scan | Scatter) and buffer.op in ("add", "mul")
    return _Need.AMPLIFIED if is_chain else need


def _of_operand(reader: Expr, arg: Expr, need: _Need) -> _Need:
    if reader.op in _SUMS:
        return max(need, _Need.NO_WORSE)
    is_pole = reader.op in _ESTIMATES and arg is reader.args[-1] and arg.op != "sqrt"
    if is_pole or reader.op in APPROXIMATE or reader.op == "hypot":
        return max(need, _Need.AMPLIFIED)
    return need if reader.op in ("mul", *_ESTIMATES, *_SELECTIONS) else _Need.DECIDES


def _is_harmless(x: Expr, reader: Expr, loose: set[Expr], inexact: set[Expr | Buffer]) -> bool:
    """Whether ``reader`` may see how the sum or product ``x`` is made."""
    if reader.op in (*_ESTIMATES, *APPROXIMATE, "min", "max"):
        return x.dtype == reader.dtype and reader.op != "pow"  # these look at its bits, or hand it on
    if x not in loose or reader not in loose or reader.op not in (*_SUMS, "mul"):
        return False
    a, b = reader.args
    if x.op == "mul":  # it may be fused into a sum; but a common factor may be taken out, and NaN lost
        factors = [{term, *term.args} if term.op == "mul" else {term} for term in (a, b)]
        return reader.op in _SUMS and factors[0].isdisjoint(factors[1])
    return reader.op == "mul" and x in inexact and all(arg.op != "const" for arg in (*x.args, a, b))

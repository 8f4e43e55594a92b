"""Which operations a spec's tolerance lets go without their fence, or without correct rounding."""

from __future__ import annotations

from collections.abc import Sequence

from rknn_sobel.graph import Buffer, Expr, Graph, Map, Reduce, Sort
from rknn_sobel.graph.ir import FLOAT32
from rknn_sobel.graph.operations import APPROXIMATE
from rknn_sobel.graph.precision import ESTIMATES, SUMS, Group, loose_in
from rknn_sobel.opencl.fusion import Task


def relaxed_in(graph: Graph, tasks: Sequence[Task]) -> frozenset[Expr]:
    if not (graph.op.atol or graph.op.rtol):
        return frozenset()
    exprs = {task: task.exprs() for task in tasks}
    loose, inexact = loose_in(graph, [_group(task, found) for task, found in exprs.items()])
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
            or (expr.op in ESTIMATES and expr in loose)
            or (expr.op in (*SUMS, "mul") and expr not in fenced)
        )
    )


def _group(task: Task, exprs: Sequence[Expr]) -> Group:
    """A task's stages are stored, or kept in a window."""
    sources = [(window.loads[0].value, window.newest) for window in task.windows]
    sources += [(result.buffer, result.value) for result in task.results]
    return Group(exprs, sources, isinstance(task.lead, Sort), 1 + len(task.windows))


def _is_harmless(x: Expr, reader: Expr, loose: set[Expr], inexact: set[Expr | Buffer]) -> bool:
    """Whether ``reader`` may see how the sum or product ``x`` is made."""
    if reader.op in (*ESTIMATES, *APPROXIMATE, "min", "max"):
        return x.dtype == reader.dtype and reader.op != "pow"  # these look at its bits, or hand it on
    if x not in loose or reader not in loose or reader.op not in (*SUMS, "mul"):
        return False
    a, b = reader.args
    if x.op == "mul":  # it may be fused into a sum; but a common factor may be taken out, and NaN lost
        factors = [{term, *term.args} if term.op == "mul" else {term} for term in (a, b)]
        return reader.op in SUMS and factors[0].isdisjoint(factors[1])
    return reader.op == "mul" and x in inexact and all(arg.op != "const" for arg in (*x.args, a, b))

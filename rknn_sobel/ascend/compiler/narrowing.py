"""Floats that become int64 indices, as in ``np.floor(x).astype(int)``, in 32 bits.

That is right where the float was clipped before, and where the integer is then only clipped or compared:
there it makes no difference if the float stops a little short of int32's ends. A NaN may become any integer.
"""

from __future__ import annotations

from rknn_sobel.ascend.compiler.rewriting import rewritten
from rknn_sobel.graph import Expr, Graph, Stage, walk
from rknn_sobel.graph.builder import is_wide
from rknn_sobel.graph.ir import FLOAT32, INT32
from rknn_sobel.graph.operations import COMPARISONS

_FAR = 2**31 - 2**16  # where a float stops
_MODEST = 2**30  # a bound that is surely nearer than that
_MOST_STEP = 2**10  # that may be added on the way


def narrow_indices(graph: Graph) -> Graph:
    if not any(_is_wide_of_float(expr) for expr in graph.exprs):
        return graph

    def narrowed(stage: Stage) -> list[Stage]:
        for find in (_clipped_before, _clipped_after):
            known: dict[Expr, Expr] = {}
            for expr in (
                expr for expr in walk(stage.roots) if any(is_wide(e.dtype) for e in (expr, *expr.args))
            ):
                if found := find(graph, graph.rewrite(expr, {}, known=known)):
                    known[expr] = found
            stage.change(lambda root: graph.rewrite(root, {}, known=known))  # noqa: B023
        return [stage]

    return rewritten(graph, narrowed)


def _is_wide_of_float(expr: Expr) -> bool:
    is_cast = expr.op == "cast" and expr.dtype == "int64" and expr.args[0].dtype.kind == "f"
    return is_cast and not expr.range.fits(INT32) and expr.args[0].dtype.itemsize <= FLOAT32.itemsize


def _clipped_before(graph: Graph, expr: Expr) -> Expr | None:
    return _stopped(graph, expr) if _is_wide_of_float(expr) and expr.args[0].range.magnitude <= _FAR else None


def _clipped_after(graph: Graph, expr: Expr) -> Expr | None:
    is_clipped = expr.op in ("min", "max") and expr.range.fits(INT32)
    if not (is_clipped or expr.op in COMPARISONS) or sum(not arg.range.fits(INT32) for arg in expr.args) != 1:
        return None
    return _with_stopped(graph, expr) if is_wide(expr.args[0].dtype) else None


def _stopped(graph: Graph, expr: Expr) -> Expr | None:
    """What equals ``expr`` if that is modest, and else is beyond all that is modest, on the same side."""
    builder = graph.builder
    if _is_wide_of_float(expr):
        builder.origin, x = expr.origin, builder.cast(expr.args[0], FLOAT32)
        x = builder.make("where", builder.make("ne", x, x), builder.const(0, FLOAT32), x)
        x = builder.make(
            "max", builder.make("min", x, builder.const(_FAR, FLOAT32)), builder.const(-_FAR, FLOAT32)
        )
        return builder.cast(x, expr.dtype)
    is_step = expr.op in ("add", "sub") and any(arg.range.magnitude <= _MOST_STEP for arg in expr.args)
    return _with_stopped(graph, expr) if is_step or expr.op in ("min", "max") else None


def _with_stopped(graph: Graph, expr: Expr) -> Expr | None:
    args = [arg if _is_modest(arg) else _stopped(graph, arg) for arg in expr.args]
    graph.builder.origin = expr.origin
    return None if None in args else graph.builder.make(expr.op, *filter(None, args))


def _is_modest(expr: Expr) -> bool:
    """An axis's length counts, since no chip has the memory for one that comes near ``_FAR``."""
    source = expr.args[0] if expr.op == "cast" else expr
    is_length = source.op == "param" and source.value.op == "size" and expr.range.fits(INT32)
    return is_length or expr.range.magnitude <= _MODEST

"""Python numbers that change from round to round of a loop. The kernel computes them, in int64 and double."""

from __future__ import annotations

import math

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import BOOL, FLOAT64, INT32
from rknn_sobel.graph.operations import COMPARISONS
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import Node, counters_in
from rknn_sobel.graph.tracer.state import NeedsValues, Refusal, current, node, require
from rknn_sobel.spec import Dim

DTYPES: dict[type, np.dtype] = {bool: BOOL, int: np.dtype("int64"), float: FLOAT64}

# Python's integers do not wrap around. One that is carried grows by at most a step in a round, so it stays
# below the limit for 2**32 rounds.
_LARGEST_STEP, _LARGEST_CARRIED = 2**16, 2**48
_INEXACT = ("pow", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh", "atan")


def as_node(formula: Scalar, dtype: np.dtype) -> Node:
    """A number that is taken into an operation of this dtype."""
    if not formula.varies:
        if formula.op == "size" and any(abs(factor) >= 2**63 for _, factor in formula.value.terms):
            raise Refusal("an integer past 64 bits that is made from a size (make it a float first)")
        return node("param", dtype, (), value=formula)
    if formula.op == "size" and dtype.kind in "iu" and dtype.itemsize < 4:
        limits = Range.of_dtype(dtype)
        for margin in (formula.value - int(limits.low), int(limits.high) - formula.value):
            require(margin, f"a loop's counter does not fit {dtype}")
    return cast(_computed(formula), dtype)


def is_bounded(formula: Scalar) -> bool:
    """Whether a loop may carry this integer on to its next round."""
    if _magnitude(formula) <= 2**32:
        return True
    if formula.op in ("add", "sub"):
        small, large = sorted(formula.args, key=_magnitude)
        return _magnitude(small) <= _LARGEST_STEP and is_bounded(large)
    return formula.op in ("node", "where", "neg", "abs", "min", "max") and all(map(is_bounded, formula.args))


def _magnitude(formula: Scalar) -> float:
    if formula.kind is not int:
        return 1 if formula.kind is bool else math.inf
    if formula.op in ("const", "size"):
        extents = {counter.name: counter.count for counter in current().loops}
        return max(map(abs, intervals.interval(Dim.of(formula.value), extents)))
    sizes = list(map(_magnitude, formula.args))
    match formula.op:
        case "node":
            return _LARGEST_CARRIED
        case "add" | "sub":
            return sum(sizes)
        case "mul":
            return math.prod(sizes)
        case "mod":
            return sizes[1]
        case "neg" | "abs" | "min" | "max" | "where" | "floordiv":
            return max(sizes)
    return math.inf


def cast(x: Node, dtype: np.dtype) -> Node:
    return x if x.dtype == dtype else node("cast", dtype, (), [x])


def _computed(formula: Scalar) -> Node:
    op, dtype = formula.op, DTYPES[formula.kind]
    if op == "const":
        return node("const", dtype, (), value=dtype.type(formula.value))
    if not formula.varies:
        return node("param", dtype, (), value=formula)
    if op == "node":
        return formula.value
    is_rounding = op in ("trunc", "floor", "ceil", "rint")
    if formula.kind is int and not is_rounding and _magnitude(formula) >= 2**63:
        if formula.attrs:
            raise NeedsValues(formula.attrs)
        raise Refusal(f"an integer that changes in a loop and may pass 64 bits ({formula})", peel=False)
    if op == "size":
        return _size(formula.value)
    args = list(map(_computed, formula.args))
    if op == "where":
        return node(op, dtype, (), args)
    common = FLOAT64 if float in (formula.kind, *(arg.kind for arg in formula.args)) else DTYPES[int]
    args = [cast(arg, common) for arg in args]
    if op in COMPARISONS:
        return node(op, BOOL, (), args)
    if op in ("min", "max"):  # of a NaN and a number, Python keeps the first
        is_second = node("lt", BOOL, (), args[::-1] if op == "min" else args)
        return node("where", dtype, (), [is_second, args[1], args[0]])
    if is_rounding or op == "float":
        return cast(args[0] if op in ("trunc", "float") else node(op, common, (), args), dtype)
    divisor = formula.args[-1]
    is_positive = divisor.op in ("const", "size") and intervals.interval(Dim.of(divisor.value))[0] > 0
    if (
        op in ("add", "sub", "mul", "div", "neg", "abs", "sqrt")
        or (op in ("floordiv", "mod") and formula.kind is int and is_positive)
        or (op in _INEXACT and not current().can_unroll)
    ):
        return node(op, dtype, (), args)
    raise Refusal(f"`{op}` of a number that changes in a loop", peel=False)


def _size(dim: Dim) -> Node:
    """An index is an int32, so a product of counters and sizes is taken in int64."""
    wide = DTYPES[int]
    if not counters_in([dim]):
        return _computed(Scalar("size", int, value=dim))
    if dim.name or _magnitude(Scalar("size", int, value=dim)) < 2**31:
        return cast(node("index", INT32, (), value=dim), wide)
    return dim.fold(
        lambda number: _computed(Scalar("const", int, value=number)),
        lambda name: _size(Dim.of(name)),
        lambda function, a, b: node(function, wide, (), [a, b]),
    )

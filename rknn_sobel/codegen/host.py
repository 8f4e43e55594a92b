"""Sizes and parameters as C for a host: a plugin's shim, or Ascend's tiling. It needs ``rs_arith.h``.

The text uses a variable ``int ok``, which it clears where Python would raise.
"""

from __future__ import annotations

from collections.abc import Callable

from rknn_sobel.codegen.dialects import HOST_FLOATS, HOST_INTEGERS, HOST_SIZES
from rknn_sobel.codegen.printer import Text, number
from rknn_sobel.graph.intervals import LARGEST_SIZE
from rknn_sobel.graph.ir import Check, Expr
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.spec import Dim

SizeText = Callable[[str], str]  # the C for a size, an int64_t
AttrText = Callable[[str, int | None], str]  # for an attribute or one of a tuple's elements: int64_t or float


def dim(value: Dim, size: SizeText) -> str:
    """An int64_t, safe as an operand."""
    return HOST_SIZES.index(value, size).within()


def check(assumed: Check, size: SizeText) -> str:
    """True if the check passes."""
    offset = assumed.dim.offset
    return f"{dim(assumed.dim - offset, size)} {'==' if assumed.equal else '>='} {number(-offset)}"


def computed_size(formula: Scalar, size: SizeText, attr: AttrText) -> str:
    """One of ``Graph.computed_sizes``: it fits int32, and is 0, which fails its check, if negative."""
    return f"rs_within(rs_max({_scalar(formula, size, attr)}, 0), 0, {LARGEST_SIZE}, &ok)"


def param(expr: Expr, size: SizeText, attr: AttrText) -> str:
    """A "param" expression's value: an int64_t that fits its dtype, or a double that its dtype holds."""
    text = _scalar(expr.value, size, attr).within()
    if expr.dtype.kind == "f":
        return {2: "rs_round_half({})", 4: "(float)(double){}", 8: "(double){}"}[expr.dtype.itemsize].format(
            text
        )
    if expr.dtype.kind == "b":
        return f"({text} != 0)"
    limits = Range.of_dtype(expr.dtype)
    return f"rs_within({text}, {number(limits.low)}, {number(min(limits.high, 2**63 - 1))}, &ok)"


def _scalar(formula: Scalar, size: SizeText, attr: AttrText) -> Text:
    if formula.op == "const":
        return number(formula.value)
    if formula.op == "size":
        return HOST_SIZES.index(formula.value, size)
    if formula.op == "attr":
        return Text(f"({'double' if formula.kind is float else 'int64_t'}){attr(*formula.value)}")
    dialect = HOST_FLOATS if formula.kind is float else HOST_INTEGERS
    return dialect.apply(formula.op, *(_scalar(arg, size, attr) for arg in formula.args))

"""Sizes and parameters as C for a host: a plugin's shim, or Ascend's tiling. It needs ``rs_arith.h``.

The text uses a variable ``int ok``, which it clears where Python would raise.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from rknn_sobel.graph.bounds import LARGEST_SIZE
from rknn_sobel.graph.ir import Check, Expr
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.spec import Dim

SizeText = Callable[[str], str]  # the C for a size, an int64_t
AttrText = Callable[[str, int | None], str]  # for an attribute or one of a tuple's elements: int64_t or float

_INFIX = {"add": "+", "sub": "-", "mul": "*", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}


def number(value: float) -> str:
    """An int64_t or a double, exactly."""
    if not isinstance(value, float):
        return "INT64_MIN" if value == -(2**63) else str(int(value)) if abs(value) < 2**31 else f"{value}LL"
    if math.isfinite(value):
        return repr(value)
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def dim(value: Dim, size: SizeText) -> str:
    """An int64_t."""

    def apply(function: str, a: str, b: str) -> str:
        if function in ("add", "sub"):
            return f"({a} {_INFIX[function]} {b})"
        return f"rs_{function}({a}, {b}{', &ok' if function in ('mul', 'floordiv', 'mod') else ''})"

    return value.fold(number, size, apply)


def check(assumed: Check, size: SizeText) -> str:
    """True if the check passes."""
    offset = assumed.dim.offset
    return f"{dim(assumed.dim - offset, size)} {'==' if assumed.equal else '>='} {number(-offset)}"


def computed_size(formula: Scalar, size: SizeText, attr: AttrText) -> str:
    """One of ``Graph.computed_sizes``: it fits int32, and is 0, which fails its check, if negative."""
    return f"rs_within(rs_max({_scalar(formula, size, attr)}, 0), 0, {LARGEST_SIZE}, &ok)"


def param(expr: Expr, size: SizeText, attr: AttrText) -> str:
    """A "param" expression's value: an int64_t that fits its dtype, or a double that its dtype holds."""
    text = _scalar(expr.value, size, attr)
    if expr.dtype.kind == "f":
        return {2: "rs_round_half({})", 4: "(float)(double){}", 8: "(double){}"}[expr.dtype.itemsize].format(
            text
        )
    if expr.dtype.kind == "b":
        return f"({text} != 0)"
    limits = Range.of_dtype(expr.dtype)
    return f"rs_within({text}, {number(limits.low)}, {number(min(limits.high, 2**63 - 1))}, &ok)"


def _scalar(formula: Scalar, size: SizeText, attr: AttrText) -> str:
    op = formula.op
    if op == "const":
        return number(formula.value)
    if op == "size":
        return dim(formula.value, size)
    if op == "attr":
        return f"({'double' if formula.kind is float else 'int64_t'}){attr(*formula.value)}"
    args = [_scalar(arg, size, attr) for arg in formula.args]
    if op in ("lt", "le", "eq", "ne") or (op in _INFIX and formula.kind is float):
        return f"({args[0]} {_INFIX[op]} {args[1]})"
    if formula.kind is float:
        forms = {"neg": "(-({}))", "abs": "fabs({})", "float": "(double){}", "div": "rs_divide({}, {}, &ok)"}
        forms |= {"min": "rs_fmin({}, {})", "max": "rs_fmax({}, {})", "sqrt": "rs_sqrt({}, &ok)"}
        return forms[op].format(*args)
    if op in ("floor", "ceil", "rint"):
        return f"rs_trunc({op}({args[0]}), &ok)"
    if op == "neg":
        return f"rs_sub(0, {args[0]}, &ok)"
    return f"rs_{op}({', '.join(args)}{'' if op in ('min', 'max') else ', &ok'})"

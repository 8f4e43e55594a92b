"""NumPy 2's element-wise functions, in terms of the graph's operations.

The promotion rules are written out here, since NumPy 1 would answer differently. Operands are nodes or
weak Python numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rknn_sobel.graph import scalars
from rknn_sobel.graph.ir import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32
from rknn_sobel.graph.operations import OPERATIONS
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.tensors import Node
from rknn_sobel.graph.tracer import numbers, varying
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.shapes import elementwise, view
from rknn_sobel.graph.tracer.state import Refusal, node

Operand = Any  # a Node, a Number, or a Python bool, int or float
INT8, INT64 = np.dtype("int8"), np.dtype("int64")


def result_type(*operands: Operand) -> np.dtype:
    dtypes = [operand.dtype for operand in operands if isinstance(operand, Node)]
    kinds = {numbers.formula_of(operand).kind for operand in operands if not isinstance(operand, Node)}
    dtype = np.result_type(BOOL, *dtypes)
    if float in kinds and dtype.kind != "f":
        return FLOAT64
    return INT64 if int in kinds and dtype == BOOL else dtype


def cast(x: Operand, dtype: Any) -> Node:
    """A node's ``astype``, or a weak number taken into an operation of this dtype."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or not dtype.isnative:
        raise Refusal(f"the dtype {dtype}")
    if isinstance(x, Node):
        return x if x.dtype == dtype else elementwise("cast", x, dtype=dtype)
    if numbers.formula_of(x).kind is float and dtype.kind in "iu":
        x = numbers.apply("trunc", x) if isinstance(x, Number) else int(x)
    if isinstance(x, Number):
        return varying.as_node(x.formula, dtype)
    return node("const", dtype, (), value=scalars.convert(x, dtype))


def wrapping(x: Operand, dtype: np.dtype) -> Node:
    """Like ``cast``, for the functions that let a Python integer wrap around instead of raising."""
    if isinstance(x, Node) or dtype.kind not in "iu" or dtype.itemsize == 8:
        return cast(x, dtype)
    return cast(cast(x, INT32 if isinstance(x, Number) else INT64), dtype)


def limited(op: str, x: Operand, limit: float) -> Operand:
    """The "min" or "max" of a weak integer and a limit."""
    return numbers.apply(op, x, limit) if isinstance(x, Number) else scalars.OPERATIONS[op](x, limit)


def promoted(*operands: Operand, for_bool: np.dtype = BOOL) -> list[Node]:
    dtype = result_type(*operands)
    return [cast(operand, for_bool if dtype == BOOL else dtype) for operand in operands]


def floating(*operands: Operand) -> list[Node]:
    """Integers go to the smallest float that holds them: uint8 to float16."""
    dtype = result_type(*operands)
    if dtype.kind != "f":
        strong = [operand.dtype for operand in operands if isinstance(operand, Node)]
        dtype = np.result_type(FLOAT16, *(strong if dtype != INT64 and strong else [dtype]))
    return [cast(operand, dtype) for operand in operands]


def apply(op: str, *operands: Operand) -> Node:
    """A row of the table, on operands that are promoted as its dtypes ask."""
    row = OPERATIONS[op]
    args = floating(*operands) if row.kinds == "f" else promoted(*operands)
    if args[0].dtype == BOOL and row.on_bool:
        return elementwise(row.on_bool, *args)
    if args[0].dtype.kind not in row.kinds:
        raise TypeError(f"np.{row.numpy.__name__} does not take {args[0].dtype}")
    return elementwise(op, *args)


def logical(op: str, *operands: Operand) -> Node:
    return elementwise(op, *(cast(operand, BOOL) for operand in operands))


def compare(op: str, a: Operand, b: Operand) -> Node:
    dtype = result_type(a, b)
    nodes = [operand for operand in (a, b) if isinstance(operand, Node)]
    if dtype.kind in "iu" and len(nodes) == 1:
        # Any Python integer may be compared with any integer array: one beyond its dtype stands for all such.
        weak, limits = (b if a is nodes[0] else a), Range.of_dtype(nodes[0].dtype)
        if isinstance(weak, Number) or not limits.low <= weak <= limits.high:
            if nodes[0].dtype.itemsize < 4:
                dtype, weak = INT32, limited("min", limited("max", weak, limits.low - 1), limits.high + 1)
            elif isinstance(weak, Number):
                dtype, weak = INT64, cast(weak, INT32 if nodes[0].dtype == INT32 else INT64)
            else:
                return _always(scalars.OPERATIONS[op](*((0, weak) if a is nodes[0] else (weak, 0))), nodes[0])
            a, b = (a, weak) if a is nodes[0] else (weak, b)
    dtype = np.dtype("uint8") if dtype == BOOL else dtype
    return elementwise(op, cast(a, dtype), cast(b, dtype), dtype=BOOL)


def _always(answer: bool, like: Node) -> Node:
    return elementwise("or" if answer else "and", cast(like, BOOL), cast(answer, BOOL))


def where(condition: Operand, a: Operand, b: Operand) -> Node:
    dtype = result_type(a, b)
    return elementwise("where", cast(condition, BOOL), wrapping(a, dtype), wrapping(b, dtype))


def true_divide(a: Operand, b: Operand) -> Node:
    dtype = result_type(a, b)
    return elementwise("div", *(cast(x, dtype if dtype.kind == "f" else FLOAT64) for x in (a, b)))


def _differ_in_sign(a: Node, b: Node) -> Node:
    return elementwise("xor", compare("lt", a, 0), compare("lt", b, 0))


def divmod_(a: Operand, b: Operand) -> tuple[Node, Node]:
    """Dividing integers by 0 gives 0, and the least integer by -1 wraps around."""
    a, b = promoted(a, b, for_bool=INT8)
    if a.dtype.kind == "f":
        wide = np.promote_types(a.dtype, FLOAT32)
        quotient, remainder = _float_divmod(cast(a, wide), cast(b, wide))
        return cast(quotient, a.dtype), cast(remainder, a.dtype)
    zero, minus_one = compare("eq", b, 0), compare("eq", b, -1)
    divisor = where(elementwise("or", zero, minus_one), 1, b)
    quotient = where(zero, 0, where(minus_one, elementwise("neg", a), elementwise("floordiv", a, divisor)))
    return quotient, elementwise("mod", a, divisor)


def _float_divmod(a: Node, b: Node) -> tuple[Node, Node]:
    """As Python defines it, from C's exact ``fmod``, with each rounding in the same place."""
    rest = elementwise("fmod", a, b)
    inexact = compare("ne", rest, 0)
    overshot = elementwise("and", inexact, _differ_in_sign(rest, b))
    remainder = where(overshot, elementwise("add", rest, b), rest)
    remainder = where(inexact, remainder, where(compare("lt", b, 0), cast(-0.0, a.dtype), 0))
    ratio = elementwise("div", elementwise("sub", a, rest), b)
    ratio = where(overshot, apply("sub", ratio, 1), ratio)
    whole = elementwise("floor", ratio)
    whole = where(compare("lt", 0.5, elementwise("sub", ratio, whole)), apply("add", whole, 1), whole)
    plain = elementwise("div", a, b)
    whole = where(compare("ne", ratio, 0), whole, apply("mul", plain, 0))
    return where(compare("eq", b, 0), plain, whole), remainder


def fmod(a: Operand, b: Operand) -> Node:
    a, b = promoted(a, b, for_bool=INT8)
    if a.dtype.kind == "f":
        return elementwise("fmod", a, b)
    remainder = divmod_(a, b)[1]
    overshot = elementwise("and", compare("ne", remainder, 0), _differ_in_sign(a, b))
    return where(overshot, elementwise("sub", remainder, b), remainder)


def shift(op: str, a: Operand, b: Operand) -> Node:
    """A count that is negative or too large shifts every bit out."""
    a, b = promoted(a, b, for_bool=INT8)
    last = 8 * a.dtype.itemsize - 1
    valid = elementwise("and", compare("le", 0, b), compare("le", b, last))
    emptied = where(compare("lt", a, 0), cast(-1, a.dtype), 0) if op == "shr" and a.dtype.kind == "i" else 0
    return where(valid, apply(op, a, apply("and", b, last)), emptied)


def rounding(op: str, x: Operand) -> Node:
    (x,) = promoted(x)
    if x.dtype.kind != "f":
        return x
    if op == "trunc":
        return where(compare("lt", x, 0), elementwise("ceil", x), elementwise("floor", x))
    return elementwise(op, x)


def absolute(x: Operand) -> Node:
    (x,) = promoted(x)
    return x if x.dtype.kind in "bu" else elementwise("abs", x)


def float_absolute(x: Operand) -> Node:
    return absolute(*floating(x))


def sign(x: Operand) -> Node:
    (x,) = promoted(x)
    positive = where(compare("lt", 0, x), 1, where(compare("eq", x, 0), 0, x))
    return positive if x.dtype.kind == "u" else where(compare("lt", x, 0), -1, positive)


def multiply(a: Operand, b: Operand) -> Node:
    return (a is b and isinstance(a, Node) and _known_square(a)) or apply("mul", a, b)


def _known_square(x: Node) -> Node | None:
    if x.square is None and x.op == "view" and (square := _known_square(x.args[0])):
        return view(square, x.shape, x.value)
    return x.square


def power(x: Operand, exponent: Operand) -> Node:
    dtype = result_type(x, exponent)
    if isinstance(exponent, Number) and dtype.kind != "f":
        exponent.need_value("an integer power")
    known = exponent.value.item() if isinstance(exponent, Node) and exponent.op == "const" else exponent
    base = cast(x, INT8 if dtype == BOOL else dtype)
    if isinstance(known, int | float) and known == 2:
        return multiply(base, base)
    if isinstance(known, int | float) and (known == 1 or (dtype.kind != "f" and 0 <= known <= 64)):
        return functools.reduce(functools.partial(elementwise, "mul"), [base] * int(known) or [_ones(base)])
    if dtype.kind != "f":
        raise Refusal("an integer power whose exponent is not a small constant")
    if isinstance(known, int | float) and known in (0.5, -1):
        return elementwise("sqrt", base) if known == 0.5 else true_divide(1, base)
    return elementwise("pow", base, cast(exponent, dtype))


def _ones(like: Node) -> Node:
    return cast(_always(True, like), like.dtype)


def reciprocal(x: Operand) -> Node:
    if result_type(x).kind != "f":
        raise Refusal("np.reciprocal of integers")
    return true_divide(1, x)


def ignoring_nan(op: str, a: Operand, b: Operand) -> Node:
    a, b = promoted(a, b)
    if a.dtype.kind == "f":
        a, b = where(compare("ne", a, a), b, a), where(compare("ne", b, b), a, b)
    return apply(op, a, b)


_with = functools.partial

# By the ufunc's __name__.
UFUNCS: dict[str, Callable[..., Any]] = {
    **{
        row.numpy.__name__: _with(apply, op)
        for op, row in OPERATIONS.items()
        if isinstance(row.numpy, np.ufunc)
    },
    # These differ from their rows on some operands, or have none.
    "fmin": _with(ignoring_nan, "min"),
    "fmax": _with(ignoring_nan, "max"),
    "positive": lambda x: promoted(x)[0],
    "multiply": multiply,
    "divide": true_divide,
    "floor_divide": lambda a, b: divmod_(a, b)[0],
    "remainder": lambda a, b: divmod_(a, b)[1],
    "divmod": divmod_,
    "fmod": fmod,
    "absolute": absolute,
    "fabs": float_absolute,
    "sign": sign,
    "square": lambda x: power(promoted(x, for_bool=INT8)[0], 2),
    "power": power,
    "reciprocal": reciprocal,
    "left_shift": _with(shift, "shl"),
    "right_shift": _with(shift, "shr"),
    "less": _with(compare, "lt"),
    "less_equal": _with(compare, "le"),
    "greater": lambda a, b: compare("lt", b, a),
    "greater_equal": lambda a, b: compare("le", b, a),
    "equal": _with(compare, "eq"),
    "not_equal": _with(compare, "ne"),
    "isnan": lambda x: compare("ne", x, x),
    "isinf": lambda x: compare("eq", float_absolute(x), np.inf),
    "isfinite": lambda x: compare("lt", float_absolute(x), np.inf),
    **{name: _with(rounding, name) for name in ("floor", "ceil", "trunc")},
    **{f"logical_{name}": _with(logical, name) for name in ("and", "or", "xor", "not")},
}

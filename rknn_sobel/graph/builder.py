"""Making expressions: each is simplified, given its range, and shared with its equals.

No rule here changes a result, down to the last bit.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.ir import BOOL, INT32, Buffer, Expr, Origin, Table
from rknn_sobel.graph.operations import COMPARISONS, OPERATIONS, ROUNDINGS, exact_range
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.spec import Dim


def is_wide(dtype: np.dtype) -> bool:
    """The integer types that give way to int32 wherever that is enough."""
    return dtype.name in ("uint16", "uint32", "int64", "uint64")


class Builder:
    """The expressions of one graph. New ones get ``origin`` as theirs."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.extents: dict[str, Dim] = {}
        self._made: dict[object, Expr] = {}

    def axis(self, extent: Dim) -> str:
        """A new axis, which runs from 0 to ``extent - 1``. Its name is a C identifier that no size has."""
        name = f"_i{len(self.extents)}"
        self.extents[name] = extent
        return name

    def const(self, value: Any, dtype: np.dtype) -> Expr:
        scalar = dtype.type(value)
        return self._intern("const", dtype, Range.of_values(scalar), value=scalar, key=scalar.tobytes())

    def param(self, formula: Scalar, dtype: np.dtype) -> Expr:
        if is_wide(dtype) and formula.range_as(dtype).fits(INT32) and dtype.kind == "i":
            return self.cast(self.param(formula, INT32), dtype)
        return self._intern("param", dtype, formula.range_as(dtype), value=formula, key=repr(formula))

    def index(self, dim: Dim) -> Expr:
        dim = intervals.simplify(dim, self.extents)
        low, high = intervals.interval(dim, self.extents)
        if low == high:
            return self.const(low, INT32)
        return self._intern("index", INT32, Range(low, high), value=dim, key=dim)

    def holds(self, dim: Dim) -> Expr:
        dim = intervals.simplify(dim, self.extents)
        low, high = intervals.interval(dim, self.extents)
        if low >= 0 or high < 0:
            return self.const(low >= 0, BOOL)
        return self._intern("holds", BOOL, Range(0, 1), value=dim, key=dim)

    def load(self, buffer: Buffer, index: Sequence[Dim | Expr]) -> Expr:
        where = tuple(self._simplify_index(item) for item in index)
        fixed = [item.constant if isinstance(item, Dim) else None for item in where]
        if isinstance(buffer, Table) and None not in fixed:
            return self.const(buffer.values[tuple(fixed)], buffer.dtype)
        args = tuple(item for item in where if isinstance(item, Expr))
        return self._intern("load", buffer.dtype, buffer.range, args, buffer, where, key=buffer)

    def _simplify_index(self, item: Dim | Expr) -> Dim | Expr:
        if isinstance(item, Dim):
            return intervals.simplify(item, self.extents)
        return Dim.of(item.value) if item.op in ("const", "index") else item

    def cast(self, x: Expr, dtype: np.dtype, op: str = "cast") -> Expr:
        """``op`` is one of the ``CONVERSIONS``."""
        if x.dtype == dtype:
            return x
        if dtype == BOOL:
            return self.make("ne", x, self.const(0, x.dtype))
        if x.op == "const":
            with np.errstate(all="ignore"):
                return self.const(OPERATIONS[op].evaluate(dtype, x.value), dtype)
        if op == "cast" and x.op == "cast" and _can_skip(x, dtype):
            return self.cast(x.args[0], dtype)
        exact = exact_range(op, dtype, [x.range])
        if (
            op == "cast"
            and is_wide(dtype)
            and x.dtype.kind == "f"
            and exact.fits(INT32)
            and exact.fits(dtype)
        ):
            return self.cast(self.cast(x, INT32), dtype)
        return self._intern(op, dtype, exact, (x,))

    def narrowed(self, x: Expr) -> Expr:
        """``x`` as an int32, if its type is wider than its values need."""
        return self.cast(x, INT32) if is_wide(x.dtype) and x.range.fits(INT32) else x

    def make(self, op: str, *args: Expr) -> Expr:
        """Any operation but a conversion."""
        if OPERATIONS[op].commutes and args[0].op == "const":
            args = args[::-1]
        dtype = BOOL if op in COMPARISONS else args[-1].dtype
        if all(arg.op == "const" for arg in args):
            with np.errstate(all="ignore"):
                return self.const(OPERATIONS[op].numpy(*(np.array([arg.value]) for arg in args))[0], dtype)
        ranges = [arg.range for arg in args]
        if op == "where" and args[0].op == "ne" and args[0].args == (args[2], args[2]):  # replaces NaN
            ranges[2] = dataclasses.replace(ranges[2], nan=False)
        exact = exact_range(op, dtype, ranges)
        if dtype.kind != "f" and exact.low == exact.high and exact.fits(dtype):
            return self.const(exact.low, dtype)
        if (simpler := self._simplify(op, dtype, args)) is not None:
            return simpler
        if is_wide(args[-1].dtype) and exact.fits(INT32) and exact.fits(dtype):
            short_count = op not in ("shl", "shr") or args[1].range.high < 32
            if short_count and op != "not" and all(arg.range.fits(INT32) for arg in args):
                return self.cast(self.make(op, *map(self.narrowed, args)), dtype)
        return self._intern(op, dtype, exact, args)

    def _simplify(self, op: str, dtype: np.dtype, args: Sequence[Expr]) -> Expr | None:
        a, b = args[0], args[-1]
        if op == "where":
            return (args[1] if a.value else b) if a.op == "const" else b if args[1] is b else None
        if op in ("min", "max"):
            for kept, other in ((a, b), (b, a)):
                below, above = (kept, other) if op == "min" else (other, kept)
                if kept is other or (below.range.high <= above.range.low and not other.range.nan):
                    return kept
        if op in ("eq", "ne") and a is b and not a.range.nan:
            return self.const(op == "eq", BOOL)
        if op in ROUNDINGS and a.range.step >= 0:
            return a
        if op == "abs" and (a.range.low > 0 or (a.range.low == 0 and dtype.kind != "f")):
            return a
        if op == "ne" and a.op == "cast" and a.args[0].dtype == BOOL and b.op == "const" and b.value == 0:
            return a.args[0]
        if len(args) == 2 and b.op == "const" and op not in COMPARISONS:
            simplify = self._with_float if dtype.kind == "f" else self._with_integer
            return simplify(op, a, b.value.item())
        return None

    def _with_float(self, op: str, a: Expr, number: float) -> Expr | None:
        if op in ("mul", "div") and number == 1:
            return a
        if abs(math.frexp(number)[0]) != 0.5:
            return None
        if op == "div" and abs(number) > 2.0**-1000 and Range.of_values(1 / number).fits(a.dtype):
            normal = abs(1 / number) >= float(np.finfo(a.dtype).tiny)  # a device may flush the others
            return self.make("mul", a, self.const(1 / number, a.dtype)) if normal else None
        if op == "fmod" and abs(number) >= 1:  # by a power of two, every step is exact
            divisor = self.const(abs(number), a.dtype)
            ratio = self.make("div", a, divisor)
            negative = self.make("lt", a, self.const(0, a.dtype))
            whole = self.make("where", negative, self.make("ceil", ratio), self.make("floor", ratio))
            return self.make("sub", a, self.make("mul", whole, divisor))
        return None

    def _with_integer(self, op: str, a: Expr, number: int) -> Expr | None:
        if number == 0 and op in ("add", "sub", "or", "xor", "shl", "shr"):
            return a
        if number == 1 and op in ("mul", "floordiv"):
            return a
        if number == 1 and op == "or" and a.dtype == BOOL:
            return self.const(True, BOOL)
        if op == "and" and number & (number + 1) == 0 and a.range.low >= 0 and a.range.high <= number:
            return a
        if number > 1 and number & (number - 1) == 0:
            if op == "floordiv":
                return self.make("shr", a, self.const(number.bit_length() - 1, a.dtype))
            if op == "mod":
                return self.make("and", a, self.const(number - 1, a.dtype))
        return None

    def _intern(
        self,
        op: str,
        dtype: np.dtype,
        exact: Range,
        args: Sequence[Expr] = (),
        value: Any = None,
        index: tuple[Dim | Expr, ...] = (),
        key: object = None,
    ) -> Expr:
        identity = (op, dtype.name, tuple(args), key, index)
        if identity not in self._made:
            dims = [item for item in (value, *index) if isinstance(item, Dim)]
            axes = {name for dim in dims for name in dim.names if name in self.extents}
            axes = axes.union(*(arg.axes for arg in args))
            self._made[identity] = Expr(
                op,
                dtype,
                tuple(args),
                value,
                index,
                exact.stored_as(dtype),
                exact,
                frozenset(axes),
                self.origin,
            )
        return self._made[identity]


def _can_skip(middle: Expr, dtype: np.dtype) -> bool:
    """Whether casting to ``middle.dtype`` on the way to ``dtype`` makes no difference."""
    source = middle.args[0]
    if source.dtype.kind == "f" and middle.dtype.kind != "f":
        return (
            is_wide(middle.dtype)
            and dtype == INT32
            and middle.exact.fits(middle.dtype)
            and (middle.exact.fits(INT32))
        )
    truncates = "f" not in (middle.dtype.kind, dtype.kind) and middle.dtype.itemsize >= dtype.itemsize
    widens = np.can_cast(source.dtype, middle.dtype) and source.dtype.kind == middle.dtype.kind
    return truncates or widens or source.range.fits(middle.dtype)

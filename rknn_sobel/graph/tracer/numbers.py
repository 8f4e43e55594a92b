"""Stand-ins for Python numbers: attributes, and the sizes in ``x.shape``."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn

import numpy as np

from rknn_sobel.graph import intervals, scalars
from rknn_sobel.graph.ir import BOOL
from rknn_sobel.graph.operations import COMPARISONS
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import Node, counters_in
from rknn_sobel.graph.tracer import frames, varying
from rknn_sobel.graph.tracer.state import (
    NeedsPlan,
    NeedsValues,
    Refusal,
    Symbolic,
    current,
    is_the_spec,
    require,
)
from rknn_sobel.spec import Dim

_ROUNDINGS = ("trunc", "floor", "ceil", "rint")
_MOST_PEELED = 4
_LONGEST = 400  # of a formula, which a host gets as one expression
_ON_SIZES = ("add", "sub", "mul", "floordiv", "mod", "min", "max")


def is_weak(value: Any) -> bool:
    """Whether NumPy 2 lets the other operand's dtype decide. ``np.float64`` is a float, but is not weak."""
    return type(value) in (bool, int, float) or isinstance(value, Number)


def formula_of(value: Any) -> Scalar:
    return value.formula if isinstance(value, Number) else Scalar("const", type(value), value=value)


def size(dim: Dim) -> Any:
    """What the spec sees of a size: a plain int if it is fixed."""
    return Number(Scalar("size", int, value=dim)) if dim.constant is None else dim.constant


def as_dim(value: Any) -> Dim:
    """A shape's entry, a slice's end or an index."""
    if isinstance(value, Number) and value.formula.op == "size":
        return value.formula.value
    if isinstance(value, Number) and value.formula.kind is int and not value.fixable_names:
        return _computed(value.formula)
    return Dim.of(operator.index(value))


def _computed(formula: Scalar) -> Dim:
    """An integer such as ``top + round(H * 0.8)``. Its sums stay symbolic, so that a slice's ends cancel."""
    if _is_size(formula):
        return Dim.of(formula.value)
    if formula.op in _ON_SIZES or formula.op == "neg":
        return as_dim(apply(formula.op, *(size(_computed(arg)) for arg in formula.args)))
    if formula.varies:
        Number(formula).need_value("a slice or a shape")
    return current().computed_size(formula)


def from_node(x: Node) -> Any:
    """The number that NumPy made of sizes alone, as with ``np.ceil(H / 32) * 32``; otherwise None."""
    if x.shape or x.dtype.name not in ("int64", "float64"):
        return None
    args = [from_node(arg) for arg in x.args]
    if x.op == "const":
        return x.value.item()
    if x.op == "param" and not x.value.attrs:
        number = Number(x.value)
    elif any(arg is None for arg in args):
        return None
    elif x.op == "cast":
        number = args[0]
    elif x.op in (*_ROUNDINGS, "add", "sub", "mul", "div", "sqrt", "min", "max"):
        number = apply(x.op, *args)
    else:
        return None
    return apply("float", number) if x.dtype.kind == "f" else math.trunc(number)


def from_data(x: Node, kind: type) -> Number | None:
    """``int(x)`` or ``float(x)`` in a loop, where the kernel computes Python's numbers anyway."""
    source = x.args[0] if x.op == "cast" and np.can_cast(x.args[0].dtype, x.dtype) else x
    if x.shape or (kind is int and (x.dtype.kind == "f" or source.dtype.itemsize > 4)):
        return None
    return Number(Scalar("node", kind, value=varying.cast(x, varying.DTYPES[kind])))


def apply(op: str, *operands: Any) -> Any:
    """One of ``scalars.OPERATIONS``, on weak numbers."""
    args = tuple(map(formula_of, operands))
    kinds = {arg.kind for arg in args}
    dims = [Dim.of(arg.value) for arg in args if _is_size(arg)]
    if len(dims) == len(args) and op in _ON_SIZES:
        if op in ("floordiv", "mod") and dims[1].constant is None:
            require(dims[1] - 1, "division by a size that is not positive")
        return size(Dim.apply(op, *dims))
    if len(dims) == len(args) and op == "neg":
        return size(-dims[0])
    is_float = op not in _ROUNDINGS and (float in kinds or op in ("div", "float", *scalars.MATH))
    if float in kinds and op not in COMPARISONS:  # as Python does, and the host has no such integer
        args = tuple(
            formula_of(float(arg.value)) if arg.op == "const" and _is_wide(arg) else arg for arg in args
        )
    result = Number(Scalar(op, bool if op in COMPARISONS else float if is_float else int, args))
    if any(map(_is_wide, args)) and not (op in COMPARISONS and len(dims) == 2):
        result.need_value("an integer past 64 bits")
    if result.formula.length > _LONGEST:
        if result.fixable_names:
            raise NeedsValues(result.fixable_names)
        raise Refusal(f"a Python number that takes more than {_LONGEST} steps to compute (make it an array)")
    return result


def _is_wide(formula: Scalar) -> bool:
    return _is_size(formula) and any(not -(2**63) <= n < 2**63 for _, n in Dim.of(formula.value).terms)


def _binary(op: str, swap: bool = False) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if is_weak(other):
            result = apply(op, *((other, self) if swap else (self, other)))
            is_tested = op in COMPARISONS and frames.identities(sys._getframe(1).f_code) & {True, False}
            return bool(result) if is_tested else result  # no stand-in "is True"
        if isinstance(other, list | tuple | str) and op == "mul":
            self.need_value("repeating a sequence")
        if type(other) is complex:
            self.need_value("arithmetic with a Python complex number")
        return NotImplemented

    return method


def _shift(op: str, swap: bool = False) -> Callable[[Number, Any], Any]:
    def method(self: Number, other: Any) -> Any:
        if type(other) is int and not swap:  # so that a size stays a size
            return apply("mul" if op == "shl" else "floordiv", self, 1 << other)
        return _binary(op, swap)(self, other)

    return method


def _rounding(op: str) -> Callable[..., Any]:
    def method(self: Number, digits: Any = None) -> Any:
        if digits is not None:
            self.need_value("round with digits")
        if self.formula.kind is int:
            return self
        if self.formula.op == "div" and op != "rint" and all(map(_is_size, self.formula.args)):
            a, b = (Dim.of(arg.value) for arg in self.formula.args)
            if intervals.interval(b)[0] > 0 and (op != "trunc" or intervals.interval(a)[0] >= 0):
                return size((a + b - 1 if op == "ceil" else a) // b)
        return apply(op, self)

    return method


def _power(base: Any, exponent: Any) -> Any:
    """Of two integers, it is the exponent's sign that decides the type."""
    if not (is_weak(base) and is_weak(exponent)):
        return NotImplemented
    args = formula_of(base), formula_of(exponent)
    if float in (args[0].kind, args[1].kind) or (type(exponent) is int and exponent < 0):
        return apply("pow", base, exponent)
    if type(base) is int and base == 2 and not args[1].attrs:  # the next power of two, say
        return apply("shl", 1, exponent)
    Number(Scalar("pow", int, args)).need_value("** of integers (make one a float)")


def _is_size(formula: Scalar) -> bool:
    return formula.op in ("size", "const") and formula.kind is not float


def _needing_value(what: str) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if others and not is_weak(others[0]):
            return NotImplemented
        attrs = frozenset[str]().union(*(formula_of(other).attrs for other in others))
        if attrs:
            raise NeedsValues(attrs)
        self.need_value(what)

    return method


def _in_this_round(comparison: Scalar) -> bool:
    """A condition on a counter may have one answer in all rounds, or in all but the first or the last few."""
    state = current()
    if all(map(_is_size, comparison.args)):
        gap = Dim.of(comparison.args[1].value) - Dim.of(comparison.args[0].value) - (comparison.op == "lt")
        if (answer := _in_all_rounds(comparison.op, gap)) is not None:
            return answer
        for loop in reversed(state.running):
            if loop.counter is None or (name := loop.counter.name) not in gap.names:
                continue
            count, spare = state.spans[name], _MOST_PEELED - loop.plan.first - loop.plan.last
            for first, last in (pair for n in range(1, spare + 1) for pair in ((n, 0), (0, n))):
                state.spans[name] = count - first - last
                answer = _in_all_rounds(comparison.op, gap.substitute({name: Dim.of(name) + first}))
                state.spans[name] = count
                if answer is not None:
                    loop.plan.peel(first, last)
                    raise NeedsPlan
    if (answer := state.branch(varying.as_node(comparison, BOOL))) is None:
        Number(comparison).need_value("a condition")
    return answer


def _in_all_rounds(op: str, gap: Dim) -> bool | None:
    low, high = current().interval(current().least(gap))[0], -current().interval(current().least(-gap))[0]
    if op in ("lt", "le"):
        return low >= 0 if low >= 0 or high < 0 else None
    return (low == high == 0) == (op == "eq") if low == high or low > 0 or high < 0 else None


class Number(Symbolic):
    """An int or a float whose value comes at each call. Asking for the value fixes the attributes in it."""

    def __init__(self, formula: Scalar) -> None:
        self.formula = formula

    @property
    def real_class(self) -> type:
        return self.formula.kind

    def __getattribute__(self, name: str) -> Any:
        """``hasattr`` finds no protocol that the real number lacks."""
        if name in ("__array__", "__array_ufunc__", "__index__") and not hasattr(self.formula.kind, name):
            asker = sys._getframe(1)
            if is_the_spec(asker.f_code.co_filename) and {"hasattr", "getattr"} & set(asker.f_code.co_names):
                raise AttributeError(name)
        return object.__getattribute__(self, name)

    def __copy__(self) -> Number:
        return self

    def __deepcopy__(self, memo: Any) -> Number:
        return self

    @property
    def fixable_names(self) -> frozenset[str]:
        """The attributes, or else the sizes, to fix for the value; none if that cannot be done."""
        if self.formula.varies:
            return self.formula.attrs
        sizes = {name for leaf in self.formula.leaves() if leaf.op == "size" for name in leaf.value.names}
        return self.formula.attrs or frozenset(sizes if sizes <= current().fixable else ())

    def need_value(self, what: str) -> NoReturn:
        if names := self.fixable_names:
            raise NeedsValues(names)
        raise self._refusal(what)

    def _refusal(self, what: str) -> Refusal:
        if self.formula.varies:
            counters = counters_in(leaf.value for leaf in self.formula.leaves() if leaf.op == "size")
            return Refusal(f"{what}, with a number that changes in a loop,", peel=False, counters=counters)
        return Refusal(f"{what}, with a size that is known only at run time ({self.formula}),")

    def __bool__(self) -> bool:
        formula = self.formula if self.formula.op in COMPARISONS else apply("ne", self, 0).formula
        if formula.varies:
            return _in_this_round(formula)
        if not all(map(_is_size, formula.args)):
            self.need_value("a condition")
        gap = Dim.of(formula.args[1].value) - Dim.of(formula.args[0].value) - (formula.op == "lt")
        low, high = current().interval(gap)
        if formula.op in ("lt", "le") and (low >= 0 or high < 0):
            return low >= 0
        if formula.op in ("eq", "ne") and (low == high or low > 0 or high < 0):
            return (low == high == 0) == (formula.op == "eq")
        if any(loop.is_ending for loop in current().running):
            return _in_this_round(formula)
        answer = current().answer(self._refusal("a condition"))
        if formula.op in ("lt", "le"):
            require(gap if answer else -gap - 1, "a condition cannot hold")
        elif answer == (formula.op == "eq"):
            require(gap, "a condition cannot hold", equal=True)
        else:
            require((gap if low >= 0 else Dim.apply("max", gap, -gap)) - 1, "a condition cannot hold")
        return answer

    def __and__(self, mask: Any) -> Any:
        if type(mask) is int and mask >= 0 and mask & (mask + 1) == 0:  # H & 1
            return self % (mask + 1)
        if type(mask) is int and mask < 0 and ~mask & -mask == 0:  # H & ~7
            return self // -mask * -mask
        return _needing_value("a bitwise operator")(self, mask)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and 1 <= exponent <= (2 if self.formula.kind is float else 8):
            return self if exponent == 1 else self * self ** (exponent - 1)
        return _power(self, exponent)

    def __rpow__(self, base: Any) -> Any:
        return _power(base, self)

    __array_ufunc__: ClassVar[Callable[..., Any]]  # the module "array" gives it that of arrays

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __pos__(self) -> Number:
        return self

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __repr__(self) -> str:
        return self.as_text(repr(self.formula))

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __lt__, __gt__, __le__, __ge__ = _binary("lt"), _binary("lt", True), _binary("le"), _binary("le", True)
    __eq__, __ne__ = _binary("eq"), _binary("ne")
    __index__ = __int__ = _needing_value("a Python loop or list index")
    __trunc__, __floor__, __ceil__, __round__ = map(_rounding, _ROUNDINGS)
    __lshift__, __rlshift__ = _shift("shl"), _shift("shl", True)
    __rshift__, __rrshift__ = _shift("shr"), _shift("shr", True)
    __float__ = _needing_value("a Python function")
    __hash__ = _needing_value("a dictionary key")
    __rdivmod__ = __invert__ = _needing_value("this operator")
    __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _needing_value("a bitwise operator")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.need_value("code outside NumPy's namespace")

    def __format__(self, spec: str = "") -> str:
        if self.formula.attrs:
            raise NeedsValues(self.formula.attrs)
        return self.as_text(repr(self.formula))

    __str__ = __format__

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(self.formula.kind, name):
            self.need_value(f".{name}")
        raise AttributeError(f"{self.formula.kind.__name__!r} object has no attribute {name!r}")

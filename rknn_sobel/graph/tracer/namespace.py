"""A copy of the spec's function whose ``np`` is a proxy.

NumPy's dispatch protocols do not see ``np.arange(H)``, ``np.float32(attr)`` or ``lut[x]``. The copy has
globals of its own, so nothing is patched, and other threads see no change.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import operator
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from rknn_sobel.graph import scalars
from rknn_sobel.graph.tracer import composites, frames, iterables, numbers, rewriting, vocabulary
from rknn_sobel.graph.tracer.array import Array, Constant, as_node, call, is_symbolic, new_constant
from rknn_sobel.graph.tracer.frames import is_library, names_in
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.state import Proxy, Refusal, Symbolic, current
from rknn_sobel.spec import Op

__all__ = ["vocabulary", "with_proxies"]  # importing the first fills the table that "call" reads


class _Type(Proxy):
    """``np.float32`` or ``float``: a dtype to NumPy, a class to ``isinstance``, and a call that is traced."""

    def __init__(self, real: type) -> None:
        self._real, self.dtype = real, np.dtype(real)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not is_symbolic(args):
            return _wrap(self._real(*args, **kwargs))
        if self._real not in (int, float):
            array = call("asarray", args[0], self.dtype)
            return array if array.ndim else array[()]
        if isinstance(args[0], Array) and (number := numbers.from_node(args[0].node)) is not None:
            return self(number)
        if isinstance(args[0], Array) and (current().running or current().unrolling):
            number = numbers.from_data(args[0].node, self._real)
            return self._real(*args) if number is None else number
        if not isinstance(args[0], Number):
            return self._real(*args)
        if args[0].formula.kind is self._real:
            return args[0]
        return numbers.apply("float", args[0]) if self._real is float else math.trunc(args[0])

    def __instancecheck__(self, value: Any) -> bool:
        return issubclass(_class_of(value), self._real)

    def __eq__(self, other: object) -> bool:
        return bool(other == self._real)

    def __hash__(self) -> int:
        return hash(self._real)

    def __or__(self, other: Any) -> Any:
        return self._real | _unwrap(other)

    __ror__ = __or__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__name__":
            raise AttributeError(name)
        return getattr(self._real, name)


class _Ufunc(Proxy):
    """NumPy's dispatch does not look inside a list, as in ``np.maximum.reduce([a, b])``."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        stacked = (Array(as_node(x)) if isinstance(x, list | tuple) and is_symbolic(x) else x for x in args)
        return self._real(*stacked, **kwargs)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._real, name)
        if name == "at":  # whose tuple of indices is no array
            return lambda *args: (
                call(f"{self._real.__name__}.at", *args) if is_symbolic(args) else value(*args)
            )
        return _Ufunc(value) if callable(value) else value


class _Grid:
    """``np.mgrid`` or ``np.ogrid``."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __getitem__(self, key: Any) -> Any:
        if is_symbolic(key):
            return composites.grid(key, sparse=self.name == "ogrid")
        return _wrap(getattr(np, self.name)[key])


class _Numpy(Proxy):
    _real = np

    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        if isinstance(value, type) and issubclass(value, np.generic) and value in np.sctypeDict.values():
            # No proxy can pass the test in "x.dtype.type is np.float32".
            if current().lessons.tests_identity and not _is_called(sys._getframe(1), name):
                return value
            return _Type(value)
        if isinstance(value, np.ufunc):
            return _Ufunc(value)
        if name in ("mgrid", "ogrid"):
            return _Grid(name)
        if name == "fft":
            return _Fourier()
        if isinstance(value, type) or not callable(value):
            return value
        return functools.partial(_call_numpy, name)


class _Fourier(Proxy):
    _real = np.fft

    def __getattr__(self, name: str) -> Any:
        return functools.partial(_call_numpy, f"fft.{getattr(np.fft, name).__name__}")


def _is_called(frame: types.FrameType, name: str) -> bool:
    """Whether the attribute that the frame is loading is surely about to be called."""
    line = current().origin().text
    is_always = re.search(rf"\.{name}\(", line) and not re.search(rf"\.{name}\b(?!\()", line)
    return bool(is_always) or frames.upcoming(frame, 1) == ["LOAD_METHOD"]


def _call_numpy(name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "isscalar" and args and isinstance(args[0], Symbolic):
        return _class_of(args[0]) not in (np.ndarray, list)
    args, kwargs = tuple(map(_unwrap, args)), {key: _unwrap(value) for key, value in kwargs.items()}
    if is_symbolic([args, list(kwargs.values())]):
        return call(name, *args, **kwargs)
    name = {"empty": "zeros", "empty_like": "zeros_like"}.get(name, name)  # one graph, and one cache entry
    result = operator.attrgetter(name)(np)(*args, **kwargs)
    for source in (*args, *kwargs.values()) if isinstance(result, np.ndarray) else ():
        if isinstance(source, np.ndarray) and np.may_share_memory(result, source):
            # To write traced values to a view, it is the source that must be traced.
            view = result if type(result) is Constant else result.view(Constant)
            view.origin = getattr(source, "origin", None)
            return view
    return _wrap(result)


def _unwrap(value: Any) -> Any:
    return value._real if isinstance(value, _Type) else value


def _wrap(value: Any) -> Any:
    return new_constant(value) if isinstance(value, np.ndarray) else value


def _extreme(name: str) -> Callable[..., Any]:
    """Python's ``min`` or ``max``, without asking for an attribute's value where the type is certain."""

    def function(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        numeric = not kwargs and is_symbolic(items) and all(map(numbers.is_weak, items))
        if numeric and {numbers.formula_of(item).kind for item in items} in ({int}, {float}):
            return functools.reduce(functools.partial(numbers.apply, name), items)
        try:
            return getattr(builtins, name)(*args, **kwargs)
        except Refusal as refusal:
            if any(isinstance(item, Array) for item in args):
                array_form = f"np.{name}imum" if len(args) > 1 else f"np.{name}"
                refusal.construct = f"Python's {name} of an array (write {array_form})"
            elif numeric:
                refusal.construct = f"{name} of an int and a float (write 1.0 for 1)"
            raise

    return function


def _math(name: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if not is_symbolic(args) or not all(map(numbers.is_weak, args)):
            return getattr(math, name)(*args)
        if name in _FORMULAS:
            return _FORMULAS[name](*args)
        if name == "log" and len(args) == 2:
            return function(args[0]) / function(args[1])
        return numbers.apply(name, *args)

    return function


_FORMULAS: dict[str, Callable[..., Any]] = {
    "fabs": lambda x: abs(x * 1.0),
    "radians": lambda x: x * (math.pi / 180),
    "degrees": lambda x: x * (180 / math.pi),
}
_MATH = {id(getattr(math, name)): _math(name) for name in (*scalars.MATH, *_FORMULAS)}


def _class_of(value: Any) -> type:
    kind = value.real_class if isinstance(value, Symbolic) else type(value)
    return np.ndarray if kind is Constant else kind


def _type(value: Any, *rest: Any) -> Any:
    if rest:
        return type(value, *rest)
    kind = _class_of(value)
    return _PYTHON_TYPES.get(kind, kind)


def _import(name: str, *args: Any, **kwargs: Any) -> Any:
    module = builtins.__import__(name, *args, **kwargs)
    is_users = not is_library(module.__name__) and module.__name__.partition(".")[0] != "rknn_sobel"
    return _Copier().convert(module) if is_users or module in (np, math) else module


_PYTHON_TYPES: dict[type, _Type] = {int: _Type(int), float: _Type(float)}
_BUILTINS = {
    **vars(builtins),
    **{kind.__name__: proxy for kind, proxy in _PYTHON_TYPES.items()},
    "type": _type,
    "min": _extreme("min"),
    "max": _extreme("max"),
    **iterables.BUILTINS,
    **rewriting.BUILTINS,
    "__import__": _import,
}


def with_proxies(function: Callable[..., Any]) -> Callable[..., Any]:
    """The copy. The functions, modules and arrays that it names are replaced likewise."""
    return _Copier().convert(function)


class _Copier:
    def __init__(self) -> None:
        self.copies: dict[int, tuple[Any, Any]] = {}  # by id; holding the original keeps that id its own
        # The functions of a module share their globals. With each scope are the names converted so far.
        self.scopes: dict[int, tuple[dict[str, Any], set[str]]] = {}

    def convert(self, value: Any) -> Any:
        if id(value) not in self.copies:
            self.copies[id(value)] = value, self._convert(value)
        return self.copies[id(value)][1]

    def _convert(self, value: Any) -> Any:
        if value is np:
            return _Numpy()
        if isinstance(value, Op):
            return self._inner_op(value)
        if type(value) is np.ndarray:
            return value.view(Constant)
        if type(value) in (tuple, list) and len(value) <= 64:
            self.copies[id(value)] = value, value  # in case it holds itself
            return type(value)(self.convert(item) for item in value)
        if type(value) is dict and len(value) <= 64:
            entries: dict[Any, Any] = {}
            self.copies[id(value)] = value, entries  # likewise
            entries.update((key, self.convert(item)) for key, item in value.items())
            return entries
        if id(value) in _MATH:
            return _MATH[id(value)]
        if isinstance(value, types.ModuleType):
            return value if value is not math and is_library(value.__name__) else _Module(value, self.convert)
        if isinstance(value, functools.partial):
            return functools.partial(*self.convert([value.func, *value.args]), **self.convert(value.keywords))
        if hasattr(type(value), "cache_info"):  # a cache must not keep what is traced
            return self.convert(value.__wrapped__)
        if callable(value) and vars(np).get(name := getattr(value, "__name__", "")) is value:
            return getattr(_Numpy(), name)
        if isinstance(value, types.FunctionType) and not is_library(value.__globals__.get("__name__") or ""):
            return self._function(value)
        return value

    def _inner_op(self, op: Op) -> Callable[..., Any]:
        def function(*arrays: Any, **attrs: Any) -> Any:
            traced = {name: value for name, value in attrs.items() if is_symbolic(value)}
            values = op.coerce_attrs({name: attrs[name] for name in attrs.keys() - traced.keys()})
            return self.convert(op.function)(*(array.copy() for array in arrays), **values | traced)

        return function

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        if id(function.__globals__) not in self.scopes:
            self.scopes[id(function.__globals__)] = {**function.__globals__, "__builtins__": _BUILTINS}, set()
        scope, converted = self.scopes[id(function.__globals__)]
        cells = tuple(types.CellType() for _ in function.__closure__ or ())
        code = rewriting.rewritten(function.__code__, current().lessons.rewritten)
        copy = types.FunctionType(code, scope, function.__name__, None, cells)
        self.copies[id(function)] = function, copy
        copy.__defaults__ = self.convert(function.__defaults__)
        copy.__kwdefaults__ = function.__kwdefaults__
        for name in names_in(function.__code__) & function.__globals__.keys():
            if name not in converted:
                converted.add(name)
                scope[name] = self.convert(scope[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a cell may be empty
                cell.cell_contents = self.convert(original.cell_contents)
        return copy


class _Module(Proxy):
    """A user's module of helpers, or ``math``."""

    def __init__(self, module: types.ModuleType, convert: Callable[[Any], Any]) -> None:
        self._real, self._convert = module, convert

    def __getattr__(self, name: str) -> Any:
        return self._convert(getattr(self._real, name))

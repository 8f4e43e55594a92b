"""A hash of a function, with all that it can reach: helpers, classes, tables, closures."""

from __future__ import annotations

import hashlib
import pickle
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_MOST_OBJECTS = 20_000
_UNHASHED = ("__builtins__", "__dict__", "__weakref__", "__loader__", "__spec__", "__cached__", "_abc_impl")


def fingerprint(function: Any) -> str | None:
    """The same in every process. None if the function reaches what cannot be read, such as an open file."""
    digest = hashlib.sha256()
    try:
        _Pickler(types.SimpleNamespace(write=digest.update), getattr(function, "__module__", "")).dump(
            function
        )
    except Exception:  # pickling runs the user's own __reduce__
        return None
    return digest.hexdigest()


class _Pickler(pickle.Pickler):
    """Writes the user's code by value. Nothing ever loads the result."""

    def __init__(self, stream: Any, home: str | None) -> None:
        super().__init__(stream, 4)
        self._home, self._count = (home or "").partition(".")[0], 0

    def reducer_override(self, value: Any) -> Any:
        self._count += 1
        if self._count > _MOST_OBJECTS:
            raise pickle.PicklingError
        parts = None if value is list else self._parts(value)
        # As state, the parts are written after the value itself, so they may lead back to it.
        return NotImplemented if parts is None else (list, (), parts)

    def _parts(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            constants = [sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in value.co_consts]
            arguments = value.co_varnames, value.co_argcount, value.co_kwonlyargcount, value.co_flags
            return value.co_code, constants, value.co_names, arguments, getattr(value, "co_exceptiontable", 0)
        if isinstance(value, types.ModuleType):
            is_users = self._is_users(value.__name__)
            return _contents(value) if is_users else (value.__name__, vars(value).get("__version__"))
        if isinstance(value, type):
            name = value.__module__, value.__qualname__
            return (value.__bases__, _contents(value)) if self._is_users(value.__module__) else name
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, staticmethod | classmethod):
            return (value.__func__,)
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        if isinstance(value, types.MappingProxyType):
            return list(value.items())
        if hasattr(type(value), "cache_info"):
            return (value.__wrapped__,)
        return None

    def _function(self, function: types.FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        if not self._is_users(function.__globals__.get("__name__", "")):
            # A library's decorator holds the user's functions, as singledispatch does in its registry.
            held = [cell for cell in cells if isinstance(cell, types.FunctionType)]
            kept = [vars(function).get(name) for name in ("__wrapped__", "registry")]
            return function.__module__, function.__qualname__, held, kept
        names = sorted(set(_names(function.__code__)))
        used = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
        homes = ("", f"{function.__globals__.get('__package__')}.")
        imported = [sys.modules.get(home + name) for name in names for home in homes]
        modules = [module for module in imported if module and self._is_users(module.__name__)]
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, used, modules, cells, defaults, vars(function)

    def _is_users(self, module: str) -> bool:
        top = module.partition(".")[0]
        if top == "rknn_sobel":
            return module.startswith("rknn_sobel.ops.")
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        return top == self._home or not (top in sys.stdlib_module_names or file.startswith(_LIBRARIES))


def _contents(value: Any) -> list[tuple[str, Any]]:
    return [(name, item) for name, item in vars(value).items() if name not in _UNHASHED]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)

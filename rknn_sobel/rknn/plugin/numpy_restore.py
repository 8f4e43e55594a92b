"""Makes an op again from what ``numpy_snapshot`` took of it. This module runs inside the plugin."""

from __future__ import annotations

import contextvars
import io
import pickle
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from rknn_sobel.spec import Op

_carried: contextvars.ContextVar[Any] = contextvars.ContextVar("carried")


def loads(data: bytes, carried: Any) -> tuple[Op, dict[str, Any]]:
    """The op and its attributes. ``data`` is part of the plugin's own code, and trusted as that is."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module_name: str, name: str) -> Any:
            return getattr(module(module_name), name)

    _carried.set(carried)
    return Unpickler(io.BytesIO(data)).load()


def module(name: str) -> types.ModuleType:
    return _carried.get().import_(name, fromlist=["__name__"])


def array(npy: bytes) -> np.ndarray:
    return np.load(io.BytesIO(npy), allow_pickle=False)


def scalar(npy: bytes) -> Any:
    return array(npy)[()]


def source_file(name: str, package: str, file: str, source: str) -> tuple[types.CodeType, dict[str, Any]]:
    """A file's code, compiled but not run, and empty globals for its functions."""
    carried = _carried.get()
    name, package = f"{carried.prefix}.{name}", f"{carried.prefix}.{package}".rstrip(".")
    variables = {"__name__": name, "__package__": package, "__builtins__": carried.builtins}
    return carried.compile(name, file, source), variables


def function(file: tuple[types.CodeType, dict[str, Any]], name: str, line: int, rank: int) -> Any:
    """The ``rank``-th function of that name at that line. ``fill`` completes it, which lets it recurse."""
    code = functions_at(file[0], name, line)[rank]
    return types.FunctionType(code, file[1], closure=tuple(types.CellType() for _ in code.co_freevars))


def fill(target: Any, state: dict[str, Any]) -> None:
    target.__globals__.update(state["globals"])
    target.__defaults__, target.__kwdefaults__ = state["defaults"], state["kwdefaults"]
    vars(target).update(state["attributes"])
    for name, cell in zip(target.__code__.co_freevars, target.__closure__ or (), strict=True):
        if name in state["closure"]:
            cell.cell_contents = state["closure"][name]


def functions_at(file: types.CodeType, name: str, line: int) -> list[types.CodeType]:
    return [code for code in all_code(file) if (code.co_name, code.co_firstlineno) == (name, line)]


def all_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """``code``, and all the code that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from all_code(constant)

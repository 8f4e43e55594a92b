"""A snapshot of all that a loop's body can reach, by which a round's changes are found, made and undone."""

from __future__ import annotations

import contextlib
import functools
import gc
import random
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rknn_sobel.graph.tensors import Node
from rknn_sobel.graph.tracer import frames
from rknn_sobel.graph.tracer.array import Array
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.plans import Path
from rknn_sobel.graph.tracer.state import Proxy, Refusal, Symbolic
from rknn_sobel.spec import Dim

Put = Callable[[Any], None]

HIDDEN = ""  # the step to a copy of an object's inner state, which shows a change but cannot make one
UNBOUND = type("Unbound", (), {})()
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, type(...), Dim)


@dataclass
class Slot:
    """A variable, an item or an attribute. It changes with its ``mark``, or by holding another array."""

    value: Any
    mark: Any
    put: Put | None
    contents: Any = None  # an array's node, or why it has none; a copy of a list or a dict

    def is_like(self, other: Slot) -> bool:
        if isinstance(self.value, Array) or isinstance(other.value, Array):
            return self.value is other.value
        return bool(self.mark == other.mark)

    @property
    def node(self) -> Node:
        if isinstance(self.contents, Refusal):
            raise self.contents
        return self.contents


class Root(NamedTuple):
    array: Array
    path: Path
    node: Node
    stale: Refusal | None


def describe(path: Path) -> str:
    path = path[: path.index(HIDDEN)] if HIDDEN in path else path
    return "`" + "".join(step if isinstance(step, str) else f"[{step[0]!r}]" for step in path) + "`"


class Variables:
    """``slots`` has each container before what it holds. ``roots`` are the arrays that own their memory."""

    def __init__(self, frame: types.FrameType, live: Iterable[str]) -> None:
        self.slots: dict[Path, Slot] = {}
        self.roots: dict[int, Root] = {}  # by id
        self._seen: dict[int, Path] = {}
        self._names = frames.names_in(frame.f_code)
        values = dict(frame.f_locals)
        for name in live:
            self._visit((name,), values.get(name, UNBOUND), functools.partial(frames.assign, frame, name))
        self._entries((), frame.f_globals, sorted(self._names - values.keys()))
        generators = random.getstate(), repr(np.random.get_state()[2:]), np.random.get_state()[1].tobytes()  # type: ignore[index]
        self.slots["random",] = Slot(None, generators, None)

    def put(self, path: Path, value: Any) -> None:
        if (put := self.slots[path].put) is None:
            raise Refusal(f"a loop that changes {describe(path)} (keep it in a variable, as an array)")
        put(value)

    def restore(self, now: Variables) -> None:
        """Undo what has happened between this snapshot and that one."""
        for path, slot in self.slots.items():
            later = now.slots.get(path)
            if type(slot.value) in (list, dict) and slot.contents is not None:
                slot.value.clear()
                (slot.value.extend if type(slot.value) is list else slot.value.update)(slot.contents)
            if later is None or slot.value is UNBOUND:
                continue
            if later.value is slot.value and not slot.is_like(later) and slot.contents is None:
                raise Refusal(f"changing {describe(path)} under a condition on the data")
            if later.value is not slot.value and (slot.put or not slot.is_like(later)):
                self.put(path, slot.value)
        for root, _, x, stale in self.roots.values():
            root.reset(x, stale)

    def _visit(self, path: Path, value: Any, put: Put | None) -> None:
        self.slots[path] = slot = Slot(value, type(value), None if HIDDEN in path else put)
        kind = type(value)
        if issubclass(kind, Array):
            self.roots.setdefault(id(value.root), Root(value.root, path, *value.root.contents))
            try:
                slot.contents = value.node
            except Refusal as refusal:
                slot.contents = refusal
        elif kind is Number:
            slot.mark = repr(value.formula)
        elif issubclass(kind, _PLAIN):
            slot.mark = kind, value if kind is int else repr(value)  # 0.0 is not -0.0, and NaN is NaN
        elif issubclass(kind, np.ndarray):
            slot.mark = value.dtype, value.shape, value.tobytes()
        elif issubclass(kind, tuple):
            slot.mark = kind, len(value)
            items = list(value)
            for at, item in enumerate(value):
                self._visit(
                    (*path, (at,)), item, put and functools.partial(_put_in_tuple, put, kind, items, at)
                )
        elif issubclass(kind, types.ModuleType | Proxy):
            self._module(path, slot)
        elif id(value) in self._seen:
            slot.mark = self._seen[id(value)]
        else:
            self._seen[id(value)] = path
            self._object(path, slot)

    def _module(self, path: Path, slot: Slot) -> None:
        module = slot.value._real if isinstance(slot.value, Proxy) else slot.value
        slot.mark = module
        if isinstance(module, types.ModuleType) and not _is_fixed(module.__name__):
            for name in sorted(self._names & vars(module).keys()):
                if f".{name}" not in path:  # modules may import each other
                    self._visit((*path, f".{name}"), getattr(slot.value, name), None)

    def _object(self, path: Path, slot: Slot) -> None:
        value, kind = slot.value, type(slot.value)
        if kind in (list, dict):
            keys = range(len(value)) if kind is list else list(value)
            slot.mark, slot.contents = (kind, keys), value.copy()
            for key in keys:
                self._visit((*path, (key,)), value[key], functools.partial(value.__setitem__, key))
        elif kind is types.FunctionType:
            slot.mark = value.__code__
            if not _is_fixed(value.__globals__.get("__name__") or "") or value.__closure__:
                self._function(path, value)
        elif issubclass(kind, type):
            slot.mark = value
            for base in value.__mro__:
                for name, member in vars(base).items() if not _is_fixed(base.__module__) else ():
                    if not name.startswith("_abc") and (callable(member) or not name.startswith("__")):
                        self._visit((*path, f".{base.__name__}.{name}"), member, None)
        elif kind is types.GeneratorType:
            slot.mark = object() if value.gi_frame else None  # its place cannot be seen, so it may have moved
        else:
            attributes = getattr(value, "__dict__", {})
            if attributes:
                self._seen.setdefault(id(attributes), path)
            self._visit((*path, ".__class__"), kind, None)
            self._entries(path, attributes, list(attributes))
            if not issubclass(kind, Symbolic) and not all(map(_is_plain_class, kind.__mro__)):
                self._visit((*path, HIDDEN), _state_of(value), None)

    def _function(self, path: Path, function: types.FunctionType) -> None:
        outer, self._names = self._names, frames.names_in(function.__code__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a cell may be empty
                put = functools.partial(setattr, cell, "cell_contents")
                self._visit((*path, f".{name}"), cell.cell_contents, put)
        self._visit(
            (*path, ".defaults"), (function.__defaults__, function.__kwdefaults__, vars(function)), None
        )
        if not _is_fixed(function.__globals__.get("__name__") or ""):
            self._entries((*path, ".__globals__"), function.__globals__, sorted(self._names))
        self._names = outer

    def _entries(self, path: Path, scope: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            if name in scope:
                step = f".{name}" if path else name
                self._visit((*path, step), scope[name], functools.partial(scope.__setitem__, name))


def _is_plain_class(kind: type) -> bool:
    """Whether it adds nothing to an instance but entries of its ``__dict__``."""
    is_python = "__module__" in vars(kind) and not frames.is_library(kind.__module__)
    return kind in (object, types.SimpleNamespace) or (
        is_python and not {"__slots__", "__new__"} & vars(kind).keys()
    )


def _is_fixed(module: str) -> bool:
    """Whether a module keeps nothing from call to call that a spec's result could depend on."""
    return frames.is_library(module) or module.startswith(("rknn_sobel.graph.", "rknn_sobel.spec."))


def _state_of(value: Any) -> tuple[Any, ...]:
    """What pickling would keep, which shows an iterator's place too. Failing that, what the object holds."""
    if isinstance(value, types.MethodType):
        return value.__self__, value.__func__
    if isinstance(value, np.ufunc | types.CodeType | types.GetSetDescriptorType | types.MemberDescriptorType):
        return (repr(value),)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        is_iterator = hasattr(value, "__next__") and not hasattr(value, "write")
        return ((item for item in range(0)),) if is_iterator else tuple(gc.get_referents(value))
    if isinstance(reduced, str):
        return (reduced,)
    return (*reduced[1:3], *(tuple(items or ()) for items in reduced[3:5]))


def _put_in_tuple(put: Put, kind: type, items: list[Any], at: int, value: Any) -> None:
    items[at] = value
    put(tuple.__new__(kind, items))

"""``range``, ``reversed``, ``enumerate`` and ``zip``, as a count of rounds and an item for each."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from rknn_sobel.graph.tracer import frames, loops, numbers
from rknn_sobel.graph.tracer.array import Array, Constant, Rows, is_symbolic
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.state import Proxy, Refusal, Symbolic, current
from rknn_sobel.spec import Dim


class _Items(Symbolic):
    """``count`` may be negative. Only a range may be iterated over twice."""

    def __init__(self, count: Dim, item: Callable[[Any], Any], is_range: bool = False) -> None:
        self.count, self.item, self.is_range, self.is_used = count, item, is_range, False
        self.kind: type = range

    @property
    def real_class(self) -> type:
        return self.kind

    def use(self) -> _Items:
        if self.is_used:
            raise Refusal("using an iterator over a named size twice")
        self.is_used = not self.is_range
        return self

    def __iter__(self) -> Iterator[Any]:
        return self.use().iterate(sys._getframe(1))

    def iterate(self, frame: FrameType) -> Iterator[Any]:
        count = numbers.size(self.count)
        if isinstance(count, Number) and count.fixable_names:
            count.need_value("a loop")
        if frames.starts_loop(frame):
            return loops.rounds(frame, self.count, self.item)
        if isinstance(count, Number):
            current().rewrite((frame.f_code.co_filename, frame.f_lineno))
            count.need_value("iterating other than by a `for` statement or a plain comprehension")
        return map(self.item, range(count))

    @property
    def length(self) -> Any:
        return numbers.size(Dim.apply("max", self.count, 0))

    def __len__(self) -> int:
        return operator.index(self.length)

    def __contains__(self, value: Any) -> bool:
        return value in list(self)

    def __getitem__(self, key: Any) -> Any:
        if key == slice(None, None, -1) and self.is_range:
            return _backwards(self, is_range=True)
        return list(self)[key]

    def __eq__(self, other: object) -> bool:
        raise Refusal("comparing a range of a named size")


def _items(value: Any) -> _Items | None:
    if type(value) is _Items:
        return value.use()
    if type(value) is range:
        return _Items(Dim.of(len(value)), lambda at: value.start + at * value.step)
    if isinstance(value, Rows):
        return _Items(numbers.as_dim(value.length), value.__getitem__)
    if isinstance(value, Array | Constant) and value.ndim:
        return _Items(numbers.as_dim(value.shape[0]), value.__getitem__)
    return _items(value.view(Constant)) if type(value) is np.ndarray else None


def _range(*args: Any) -> _Items | None:
    if not is_symbolic(args):
        return _items(range(*args))
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    step, first, last = operator.index(step), numbers.as_dim(start), numbers.as_dim(stop)
    count = ((last - first) * (1 if step > 0 else -1) + abs(step) - 1) // abs(step)
    return _Items(count, lambda at: numbers.size(first) + at * step, is_range=True)


def _backwards(items: _Items, is_range: bool = False) -> _Items:
    return _Items(items.count, lambda at: items.item(numbers.size(items.count - 1) - at), is_range)


def _reversed(sequence: Any) -> _Items | None:
    items = _items(sequence)
    return None if items is None else _backwards(items)


def _enumerate(iterable: Any, start: Any = 0) -> _Items | None:
    items = _items(iterable)
    return None if items is None else _Items(items.count, lambda at: (start + at, items.item(at)))


def _zip(*iterables: Any, strict: bool = False) -> _Items | None:
    if not iterables or not all(isinstance(each, _KINDS) for each in iterables):
        return None
    columns = [items for each in iterables if (items := _items(each)) is not None]
    if len(columns) < len(iterables):
        return None
    if strict and any(numbers.size(items.count) != numbers.size(columns[0].count) for items in columns):
        raise ValueError("zip() arguments have different lengths")
    count = functools.reduce(functools.partial(Dim.apply, "min"), (items.count for items in columns))
    return _Items(count, lambda at: tuple(items.item(at) for items in columns))


_KINDS = (_Items, range, Rows, Array, np.ndarray)


class _Builtin(Proxy):
    """Gives Python's own object, unless that cannot be made or a ``for`` statement is about to take it."""

    def __init__(self, real: type, make: Callable[..., _Items | None]) -> None:
        self._real, self._make = real, make

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_taken = frames.starts_loop(sys._getframe(1), after=1)
        if is_taken or any(map(_is_named, args)) or (self._real is range and is_symbolic(args)):
            items = self._make(*args, **kwargs)
            if items is not None:
                items.kind = self._real
                return items
        return self._real(*args, **kwargs)

    def __instancecheck__(self, value: Any) -> bool:
        return value.kind is self._real if type(value) is _Items else isinstance(value, self._real)


def _is_named(value: Any) -> bool:
    if isinstance(value, Array):
        return bool(value.ndim) and isinstance(value.shape[0], Number)
    return type(value) is _Items or isinstance(value, Rows)


def _iterate(value: Any) -> Iterator[Any]:
    if (items := _items(value)) is None:
        raise TypeError("iteration over a 0-d array")
    return items.iterate(sys._getframe(2))


def length(value: Any) -> Any:
    """``len``, which Python would not let return a symbol."""
    if isinstance(value, Rows) or (type(value) is _Items and value.is_range):
        return value.length
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


Array.iterate = Rows.iterate = _iterate
BUILTINS = {
    "range": _Builtin(range, _range),
    "reversed": _Builtin(reversed, _reversed),
    "enumerate": _Builtin(enumerate, _enumerate),
    "zip": _Builtin(zip, _zip),
    "len": length,
}

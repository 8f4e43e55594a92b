"""One C function that is being written: its statements, its variables, and what it takes from the frame."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rknn_sobel.codegen.dialects import CPU
from rknn_sobel.codegen.names import Names
from rknn_sobel.codegen.printer import Operand, Text, call, infix
from rknn_sobel.codegen.statements import Code
from rknn_sobel.cpu.values import Value, element_type
from rknn_sobel.graph import intervals
from rknn_sobel.spec import Dim


@dataclass(frozen=True)
class Field:
    """A member of the frame, which holds one call's sizes, parameters, counters and arrays."""

    c_type: str
    name: str


class Function:
    """``known`` has what is in a variable of the current block: by its expression, or by any other key."""

    def __init__(self, fields: Mapping[object, Field], extents: Mapping[str, Dim], *taken: str) -> None:
        self._fields, self._extents = fields, extents
        self._used: dict[Field, None] = {}
        self.code = Code(Names(CPU, "frame", *taken, *(field.name for field in fields.values())))
        self.known: ChainMap[Any, Any] = ChainMap()

    def text(self, head: str) -> str:
        fields = [f"    {field.c_type} const {field.name} = frame->{field.name};" for field in self._used]
        return "\n".join([f"{head} {{", *fields, *self.code.lines, "}"])

    def field(self, key: object) -> Text:
        self._used[self._fields[key]] = None
        return Text(self._fields[key].name)

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.known = self.known.new_child()
        with self.code.block(head):
            yield
        self.known = self.known.parents

    def new_axis(self, axis: str) -> str:
        """A name for its variable, which the caller declares."""
        sizes = sorted(self._extents[axis].names)
        self.known[axis] = self.code.names.new(sizes[0].lower() if len(sizes) == 1 else "i")
        return self.known[axis]

    @contextlib.contextmanager
    def loop(self, axis: str, start: object = 0, stop: object = None) -> Iterator[None]:
        stop, name = self.index(self._extents[axis]) if stop is None else stop, self.new_axis(axis)
        with self.block(f"for (long {name} = {start}; {name} < {stop}; {name}++)"):
            yield

    def name(self, value: Value, wanted: str | None = None) -> Value:
        """The value in a variable."""
        if not value.lanes or value.code.text.isidentifier():
            return value
        if (text := value.code.text) not in self.known:
            self.known[text] = self.code.define(value.c_type, wanted or "t", text)
        return value.written(self.known[text])

    def variable(self, value: Value, wanted: str) -> Value:
        """One that may be assigned to."""
        return value.written(self.code.define(value.c_type, wanted, value.code.text, const=False))

    def spill(self, value: Value, wanted: str) -> str:
        """An array of its lanes."""
        name, value = self.code.names.new(wanted), self.name(value)
        self.code.add(f"{call('RS_SPILL', element_type(value.kind), name, value.lanes, value)};")
        return name

    def number(self, text: Text, wanted: str = "at") -> Text:
        """An index that does not change, in a variable."""
        if text.text.isidentifier() or text.text.isdigit():
            return text
        if text.text not in self.known:
            self.known[text.text] = self.code.define("long", wanted, text.text)
        return Text(self.known[text.text])

    def index(self, dim: Dim) -> Text:
        """Each function in it gets a variable, which blocks inside this one then use."""

        def special(function: str, a: Operand, b: Operand) -> Text | None:
            if function in ("add", "sub", "mul"):
                return None
            if (
                function in ("floordiv", "mod")
                and a[0].names <= self._extents.keys() | self._fields.keys()
                and intervals.interval(a[0], self._extents)[0] >= 0
            ):
                return self.number(infix(a[1], "/" if function == "floordiv" else "%", b[1]))
            return self.number(CPU.apply(function, a[1], b[1]))

        return CPU.index(dim, lambda name: self.known.get(name) or self.field(name).text, special)

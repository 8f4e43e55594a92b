"""Expressions and indices as text, with only the parentheses that a careful person would write."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from rknn_sobel.spec import Dim


class Binds(enum.IntEnum):
    """How tightly a text holds together. Beyond sums and products, parentheses always say it."""

    LOOSELY = 0
    SUM = 1
    PRODUCT = 2
    WHOLLY = 3


@dataclass(frozen=True)
class Text:
    text: str
    binds: Binds = Binds.WHOLLY

    def __str__(self) -> str:
        return self.text

    def within(self, binds: int = Binds.WHOLLY) -> str:
        return self.text if self.binds >= binds else f"({self.text})"

    def __add__(self, other: Text | int) -> Text:
        """This and ``*`` are for indices: they drop what does nothing, and may regroup."""
        if isinstance(other, int):
            return infix(self, "-", number(-other)) if other < 0 else self + number(other)
        if "0" in (self.text, other.text):
            return other if self.text == "0" else self
        return Text(f"{self.within(Binds.SUM)} + {other.within(Binds.SUM)}", Binds.SUM)

    def __mul__(self, other: Text | int) -> Text:
        other = number(other) if isinstance(other, int) else other
        return (
            self
            if self.text == "0" or other.text == "1"
            else other
            if self.text == "1"
            else infix(self, "*", other)
        )


def number(value: float) -> Text:
    """An int64_t or a double, exactly."""
    if not isinstance(value, float):
        return Text("INT64_MIN" if value == -(2**63) else str(int(value)) + "LL" * (abs(value) >= 2**31))
    if math.isfinite(value):
        return Text(repr(value))
    return Text("NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY")


def infix(a: Text, symbol: str, b: Text) -> Text:
    binds = Binds.SUM if symbol in ("+", "-") else Binds.PRODUCT if symbol in ("*", "/", "%") else None
    if binds is None:
        least = Binds.SUM if symbol in ("<", "<=", ">=", "==", "!=") else Binds.WHOLLY
        return Text(f"{a.within(least)} {symbol} {b.within(least)}", Binds.LOOSELY)
    return Text(f"{a.within(binds)} {symbol} {b.within(binds + 1)}", binds)


def negated(a: Text) -> Text:
    return Text(f"-({a})" if a.text[0] == "-" else f"-{a.within()}", Binds.PRODUCT)


def choice(condition: Text, a: Text, b: Text) -> Text:
    return Text(f"{condition.within()} ? {a.within(Binds.SUM)} : {b.within(Binds.SUM)}", Binds.LOOSELY)


def call(function: str, *args: object) -> Text:
    return Text(f"{function}({', '.join(map(str, args))})")


def offset(index: Iterable[Text], shape: Iterable[Text]) -> Text:
    """An element's place in a row-major array."""
    total = number(0)
    for item, extent in zip(index, shape, strict=True):
        total = total * extent + item
    return total


Operand = tuple[Dim, Text]


@dataclass(frozen=True)
class Dialect:
    """``forms`` has, for each operation, an infix symbol, a call with ``{}`` for its operands, or a function.

    No variable gets a name that matches ``reserved``: it is put into ``escape`` instead.
    """

    forms: Mapping[str, str | Callable[..., Text]]
    reserved: re.Pattern[str] | None = None
    escape: str = "my_{}"

    def reserves(self, name: str) -> bool:
        return bool(self.reserved and self.reserved.fullmatch(name))

    def apply(self, op: str, *operands: Text) -> Text:
        form = self.forms[op]
        if callable(form):
            return form(*operands)
        if "{}" in form:
            return Text(form.format(", ".join(map(str, operands))))
        if form == "*" and operands[0].text == "-1":
            return negated(operands[1])
        return infix(operands[0], form, operands[1])

    def index(
        self,
        dim: Dim,
        name: Callable[[str], str],
        special: Callable[[str, Operand, Operand], Text | None] = lambda *_: None,
    ) -> Text:
        """``special`` may write a function in its own way, knowing what the operands are."""

        def apply(function: str, a: Operand, b: Operand) -> Operand:
            return Dim.apply(function, a[0], b[0]), special(function, a, b) or self.apply(
                function, a[1], b[1]
            )

        return dim.fold(lambda n: (Dim.of(n), number(n)), lambda n: (Dim.of(n), Text(name(n))), apply)[1]

"""Symbolic integers, for sizes (``H-2``) and for indices (``2*i+1``).

A ``Dim`` is a polynomial over names and a few functions, kept in one canonical form, so that most
equalities are proved by ``==``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

T = TypeVar("T")
_REMEMBERED = 1 << 13  # results of each operation: tracing a loop repeats the same few


def _reflect(index: int, size: int) -> int:
    period = max(2 * size - 2, 1)
    return min(index % period, period - index % period)


FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": lambda a, b: a // b,
    "mod": lambda a, b: a % b,
    "min": min,
    "max": max,
    "clamp": lambda index, size: max(min(index, size - 1), 0),  # np.pad's "edge"
    "reflect": _reflect,  # np.pad's "reflect"
}


@dataclass(frozen=True)
class Call:
    """One of ``FUNCTIONS``, applied. The second argument of ``floordiv`` and ``mod`` is positive."""

    function: str
    a: Dim
    b: Dim

    def __str__(self) -> str:
        if self.function in ("floordiv", "mod"):
            return f"({_grouped(self.a)}{'%' if self.function == 'mod' else '//'}{_grouped(self.b)})"
        return f"{self.function}({self.a},{self.b})"


Atom = str | Call
Monomial = tuple[Atom, ...]


@dataclass(frozen=True)
class Dim:
    """A sum of ``coefficient * monomial`` terms. The constant term has the empty monomial and comes last."""

    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def of(value: Dim | Atom | int) -> Dim:
        if isinstance(value, Dim):
            return value
        return _single(value if isinstance(value, str | Call) else int(value))

    @staticmethod
    def product(factors: Iterable[Dim]) -> Dim:
        return math.prod(factors, start=Dim.of(1))

    @property
    def constant(self) -> int | None:
        """The value, if it depends on no name."""
        return None if self.terms and self.terms[0][0] else self.offset

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms[-1][1] if self.terms and not self.terms[-1][0] else 0

    @property
    def atom(self) -> Atom | None:
        """The name or call, if this is nothing else."""
        if len(self.terms) == 1 and len(self.terms[0][0]) == 1 and self.terms[0][1] == 1:
            return self.terms[0][0][0]
        return None

    @property
    def name(self) -> str | None:
        return self.atom if isinstance(self.atom, str) else None

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(atom for atom in self.atoms() if isinstance(atom, str))

    def atoms(self) -> Iterator[Atom]:
        """Every name and call in here, nested ones too."""
        for monomial, _ in self.terms:
            for atom in monomial:
                yield atom
                if isinstance(atom, Call):
                    yield from atom.a.atoms()
                    yield from atom.b.atoms()

    def stride(self, name: str) -> int | None:
        """``k`` if this is ``k*name + rest`` with no ``name`` in the rest; otherwise None."""
        step = dict(self.terms).get((name,), 0)
        return None if name in (self - Dim.of(name) * step).names else step

    def fold(
        self, number: Callable[[int], T], name: Callable[[str], T], apply: Callable[[str, T, T], T]
    ) -> T:
        """Rebuild this in another language. ``apply`` gets "add", "sub", "mul" and each of ``FUNCTIONS``."""

        def visit(atom: Atom) -> T:
            if isinstance(atom, str):
                return name(atom)
            return apply(atom.function, atom.a.fold(number, name, apply), atom.b.fold(number, name, apply))

        total: T | None = None
        for monomial, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            size = coefficient if total is None else abs(coefficient)
            factors = ([] if size == 1 and monomial else [number(size)]) + [visit(atom) for atom in monomial]
            term = factors[0]
            for factor in factors[1:]:
                term = apply("mul", term, factor)
            total = term if total is None else apply("sub" if coefficient < 0 else "add", total, term)
        return number(0) if total is None else total

    def evaluate(self, values: Mapping[str, int]) -> int:
        def visit(atom: Atom) -> int:
            if isinstance(atom, str):
                return values[atom]
            return FUNCTIONS[atom.function](atom.a.evaluate(values), atom.b.evaluate(values))

        return sum(coefficient * math.prod(map(visit, monomial)) for monomial, coefficient in self.terms)

    def substitute(self, values: Mapping[str, Dim | int]) -> Dim:
        if self.names.isdisjoint(values):
            return self
        return self.fold(Dim.of, lambda name: Dim.of(values.get(name, name)), Dim.apply)

    @staticmethod
    def apply(function: str, a: Dim | int, b: Dim | int) -> Dim:
        """Any function that ``fold`` names, simplified."""
        a, b = Dim.of(a), Dim.of(b)
        if function in ("add", "sub", "mul"):
            return a + b if function == "add" else a - b if function == "sub" else a * b
        if a.constant is not None and b.constant is not None:
            return Dim.of(FUNCTIONS[function](a.constant, b.constant))
        if function in ("floordiv", "mod"):
            return _divide(function, a, b)
        if function in ("min", "max") and (gap := (a - b).constant) is not None:
            return a if (gap < 0) == (function == "min") else b
        if function in ("clamp", "reflect") and (b.constant == 1 or a.constant == 0):
            return Dim.of(0)
        return Dim.of(Call(function, a, b))

    def __add__(self, other: Dim | int) -> Dim:
        return _sum(self, Dim.of(other), 1)

    def __mul__(self, other: Dim | int) -> Dim:
        return _product(self, Dim.of(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim | int) -> Dim:
        return _sum(self, Dim.of(other), -1)

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim | int) -> Dim:
        return Dim.apply("floordiv", self, other)

    def __mod__(self, other: Dim | int) -> Dim:
        return Dim.apply("mod", self, other)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        text = ""
        for monomial, coefficient in self.terms:
            factors = [] if abs(coefficient) == 1 and monomial else [abs(coefficient)]
            text += ("-" if coefficient < 0 else "+") + "*".join(map(str, [*factors, *monomial]))
        if isinstance(self.atom, Call) and text.startswith("+("):
            return text[2:-1]
        return text.removeprefix("+") or "0"


def _grouped(dim: Dim) -> str:
    return str(dim) if dim.name or dim.constant is not None else f"({dim})"


def _collect(terms: Mapping[Monomial, int]) -> Dim:
    kept = [term for term in terms.items() if term[1]]
    if len(kept) < 2:
        return Dim(tuple(kept))
    return Dim(tuple(sorted(kept, key=lambda term: (not term[0], [str(atom) for atom in term[0]]))))


@lru_cache(_REMEMBERED)
def _single(value: Atom | int) -> Dim:
    return _collect({(): value} if isinstance(value, int) else {(value,): 1})


@lru_cache(_REMEMBERED)
def _sum(a: Dim, b: Dim, sign: int) -> Dim:
    terms = dict(a.terms)
    for monomial, coefficient in b.terms:
        terms[monomial] = terms.get(monomial, 0) + sign * coefficient
    return _collect(terms)


@lru_cache(_REMEMBERED)
def _product(a: Dim, b: Dim) -> Dim:
    terms: dict[Monomial, int] = {}
    for left, first in a.terms:
        for right, second in b.terms:
            monomial = tuple(sorted(left + right, key=str))
            terms[monomial] = terms.get(monomial, 0) + first * second
    return _collect(terms)


@lru_cache(_REMEMBERED)
def _divide(function: str, a: Dim, b: Dim) -> Dim:
    """Take whole multiples of the divisor out: ``(2*i + 3) // 2`` is ``i + 1``."""
    if b.constant is not None and b.constant < 0:
        return (-a) // -b if function == "floordiv" else -((-a) % -b)
    if b.constant == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    quotient = Dim.of(0)
    if len(b.terms) == 1:
        divisor, step = b.terms[0]
        for monomial, coefficient in a.terms:
            rest = list(monomial)
            for atom in divisor:
                if atom in rest:
                    rest.remove(atom)
            if len(rest) == len(monomial) - len(divisor) and (coefficient % step == 0 or not monomial):
                quotient += _collect({tuple(rest): coefficient // step})
    remainder = a - quotient * b
    if remainder.constant is not None and (b.constant is not None or remainder.constant == 0):
        return quotient if function == "floordiv" else remainder
    if function == "mod":
        return Dim.of(Call("mod", remainder, b))
    inner = (remainder - remainder.offset).atom
    if isinstance(inner, Call) and inner.function == "floordiv":
        return quotient + (inner.a + inner.b * remainder.offset) // (inner.b * b)
    return quotient + Dim.of(Call("floordiv", remainder, b))

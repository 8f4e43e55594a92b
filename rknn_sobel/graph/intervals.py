"""Interval arithmetic on sizes and indices."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import Call

# Tensors have fewer than 2**31 elements (Graph.bind sees to it), so an index is an int32.
LARGEST_SIZE = 2**31 - 1

COUNTER = "_t"  # starts the name of a loop's counter, which unlike a size may be 0

Extents = Mapping[str, Dim]  # of the axes; every other name is a size
Interval = tuple[int, int]


def interval(dim: Dim, extents: Extents | None = None) -> Interval:
    """Bounds on a value, given that each axis is within its extent and each size is at least 1."""
    return _interval(dim, extents) if extents else _interval_of_size(dim)


@functools.lru_cache(1 << 13)
def _interval_of_size(dim: Dim) -> Interval:
    return _interval(dim, {})


def _interval(dim: Dim, axes: Extents) -> Interval:
    def plain(value: Dim) -> Interval:
        return value.fold(lambda number: (number, number), of_name, _apply)

    def of_name(name: str) -> Interval:
        if name in axes:
            return 0, max(plain(axes[name])[1] - 1, 0)
        return (0, LARGEST_SIZE - 1) if name.startswith(COUNTER) else (1, LARGEST_SIZE)

    return plain(extreme(dim, axes, -1))[0], plain(extreme(dim, axes, +1))[1]


def extreme(dim: Dim, extents: Extents, direction: int) -> Dim:
    """``dim`` with each axis that it is linear in at the end that makes it least (-1) or greatest (+1)."""
    for axis in sorted(dim.names & extents.keys()):
        if stride := dim.stride(axis):
            dim = dim.substitute({axis: extents[axis] - 1 if stride * direction > 0 else 0})
    return dim


def bound(dim: Dim, axis: str, last: Dim, direction: int) -> Dim | None:
    """A lower (-1) or upper (+1) bound on ``dim`` while ``axis`` runs from 0 to ``last``, if one is found."""

    def of_atom(atom: str | Call, direction: int) -> Dim | None:
        if axis not in Dim.of(atom).names:
            return Dim.of(atom)
        if isinstance(atom, str):
            return last if direction > 0 else Dim.of(0)
        a, b = (bound(part, axis, last, direction) for part in (atom.a, atom.b))
        if a is None or b is None or (atom.function == "floordiv" and axis in atom.b.names):
            return None
        if atom.function in ("floordiv", "min", "max"):
            return Dim.apply(atom.function, a, b)
        return b - 1 if direction > 0 else Dim.of(0)

    total = Dim.of(0)
    for monomial, coefficient in dim.terms:
        factors = [of_atom(atom, direction if coefficient > 0 else -direction) for atom in monomial]
        is_moving = any(axis in Dim.of(atom).names for atom in monomial)
        has_signs = len(monomial) > 1 and any(interval(Dim.of(atom))[0] < 0 for atom in monomial)
        if None in factors or (is_moving and has_signs):
            return None
        total += Dim.product(factor for factor in factors if factor is not None) * coefficient
    return total


def is_within(index: Dim, size: Dim, extents: Extents) -> bool:
    """Whether ``0 <= index < size`` is provable."""
    return interval(index, extents)[0] >= 0 and interval(size - 1 - index, extents)[0] >= 0


def simplify(dim: Dim, extents: Extents) -> Dim:
    """Drop the clamps, reflections and divisions that provably do nothing."""
    if not any(isinstance(atom, Call) for atom in dim.atoms()):
        return dim

    def apply(function: str, a: Dim, b: Dim) -> Dim:
        if function in ("floordiv", "mod") and b.constant and (parts := _digits(a, b.constant, extents)):
            high, base, low = parts
            coarse = apply(function, high, b // base)
            return coarse if function == "floordiv" else coarse * base + low
        result = Dim.apply(function, a, b)
        if function not in ("floordiv", "mod", "clamp", "reflect"):
            return result
        for atom in {atom for monomial, _ in result.terms for atom in monomial if isinstance(atom, Call)}:
            if atom.function == function and atom.b == b and is_within(atom.a, b, extents):
                return result - Dim.of(atom) + (0 if function == "floordiv" else atom.a)
        return result

    return dim.fold(Dim.of, Dim.of, apply)


def _digits(dim: Dim, divisor: int, extents: Extents) -> tuple[Dim, int, Dim] | None:
    """``dim`` as ``high * base + low``, where ``base`` divides the divisor and ``low`` stays below it."""
    for base in sorted({abs(step) for monomial, step in dim.terms if monomial}, reverse=True):
        low = Dim(tuple(term for term in dim.terms if term[1] % base))
        if 1 < base < divisor and divisor % base == 0 and is_within(low, Dim.of(base), extents):
            return (dim - low) // base, base, low
    return None


def spread(dim: Dim, reach: Mapping[str, Dim]) -> Dim | None:
    """The most that ``dim`` can change while each axis moves by its ``reach``; None if there is no limit."""
    total = Dim.of(0)
    for monomial, coefficient in dim.terms:
        moving = [atom for atom in monomial if not Dim.of(atom).names.isdisjoint(reach)]
        if not moving:
            continue
        part = _spread_of_atom(moving[0], reach) if len(monomial) == 1 else None
        if part is None:
            return None
        total += part * abs(coefficient)
    return total


def _spread_of_atom(atom: str | Call, reach: Mapping[str, Dim]) -> Dim | None:
    if isinstance(atom, str):
        return reach[atom]
    a, b = spread(atom.a, reach), spread(atom.b, reach)
    if a is None or b is None or (b.constant != 0 and atom.function not in ("min", "max")):
        return None
    if atom.function == "mod":
        return None if atom.b.constant is None else atom.b - 1
    if atom.function == "floordiv" and atom.b.constant is not None:
        return (a + atom.b - 1) // atom.b
    return a + b


def is_monotonic(dim: Dim, axis: str) -> bool:
    """Whether ``dim`` moves one way only as ``axis`` grows."""
    if dim.stride(axis):
        return True
    calls = [atom for monomial, _ in dim.terms for atom in monomial if isinstance(atom, Call)]
    moving = [call for call in calls if axis in call.a.names | call.b.names]
    if len(moving) != 1 or axis in (dim - Dim.of(moving[0])).names:
        return False
    call = moving[0]
    simple = call.function == "clamp" or (call.function == "floordiv" and call.b.constant is not None)
    return simple and axis not in call.b.names and is_monotonic(call.a, axis)


def _apply(function: str, a: Interval, b: Interval) -> Interval:
    match function:
        case "add":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "mul":
            corners = [x * y for x in a for y in b]
        case "floordiv":
            corners = [x // max(y, 1) for x in a for y in b]
        case "min":
            return min(a[0], b[0]), min(a[1], b[1])
        case "max":
            return max(a[0], b[0]), max(a[1], b[1])
        case _:  # mod, clamp and reflect
            return 0, max(b[1] - 1, 0)
    return min(corners), max(corners)

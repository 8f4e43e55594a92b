"""Keeps a graph within its integers: a kernel's indices are int32, and the host's numbers int64."""

from __future__ import annotations

from collections.abc import Iterator

from rknn_sobel.graph import intervals
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Check, Origin
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tracer.state import NeedsValues, Refusal
from rknn_sobel.spec import Attrs, Dim
from rknn_sobel.spec.dims import Call

# An index that fits while its sizes multiply to this much gets no check, unless its offset is far.
_LARGE, _FAR = 2**28, 2**16


def index_checks(graph: Graph) -> list[Check]:
    """That no step on the way to an index overflows. One that always does is refused."""
    checks: dict[Check, None] = {}
    for dim, origin in dict(_indices(graph)).items():
        reach = _reach(dim, graph.builder.extents)
        degree = max((len(monomial) for monomial, _ in reach.terms), default=0)
        large = round(_LARGE ** (1 / max(degree, 1)))
        if _at(reach, large) <= intervals.LARGEST_SIZE and (reach.offset < _FAR or not degree):
            continue
        if _at(reach, 1) > intervals.LARGEST_SIZE:
            refusal = Refusal("an index that passes 32 bits")
            refusal.origin = origin
            raise refusal
        checks.setdefault(Check(intervals.LARGEST_SIZE - reach, False, origin))
    return list(checks)


def _indices(graph: Graph) -> Iterator[tuple[Dim, Origin]]:
    """A load's index is in bounds, and so is a shape. The operands of a function in them need not be."""
    wholes = [(extent, stage.origin) for stage in graph.all_stages for extent in stage.domain.values()]
    wholes += [
        (graph.builder.extents[counter], stage.origin) for stage in graph.stages for counter in stage.loops
    ]
    for expr in graph.exprs:
        wholes += [(dim, expr.origin) for dim in expr.dims]
        if expr.op in ("index", "holds"):
            yield expr.value, expr.origin
    for dim, origin in dict(wholes).items():
        for call in (atom for atom in dim.atoms() if isinstance(atom, Call)):
            yield from ((call.a, origin), (call.b, origin))


def _reach(dim: Dim, extents: intervals.Extents) -> Dim:
    """A bound, in sizes, on the magnitude of any sum of the terms."""

    def of_atom(atom: str | Call) -> Dim:
        if isinstance(atom, str):
            return (
                _reach(extents[atom] - 1 if extents[atom].offset > 0 else extents[atom], extents)
                if atom in extents
                else Dim.of(atom)
            )
        a, b = _reach(atom.a, extents), _reach(atom.b, extents)
        if atom.function == "floordiv":
            return a if atom.b.constant is None else a // atom.b + 1
        return Dim.apply("max", a, b) if atom.function in ("min", "max") else b

    return sum((Dim.product(map(of_atom, atoms)) * abs(factor) for atoms, factor in dim.terms), Dim.of(0))


def _at(reach: Dim, size: int) -> int:
    return reach.evaluate(dict.fromkeys(reach.names, size))


def fix_wide_attributes(graph: Graph, attrs: Attrs) -> None:
    """Where a plugin's int64 would not do for these values, Python computes with them instead."""
    waiting: list[Scalar] = [param.value for param in graph.params]
    while waiting:
        formula = waiting.pop()
        waiting += formula.args
        if formula.kind is int and formula.attrs and all(leaf.op != "size" for leaf in formula.leaves()):
            try:
                value = formula.evaluate({}, attrs)
            except (ArithmeticError, ValueError):
                continue  # each call reports it
            if not -(2**63) <= value < 2**63:
                raise NeedsValues(formula.attrs)

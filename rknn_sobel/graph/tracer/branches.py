"""An ``if`` on the data, inside a loop. Each way through the round is traced, and those are merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import Node
from rknn_sobel.graph.tracer import numbers, slices
from rknn_sobel.graph.tracer.array import Array, as_node
from rknn_sobel.graph.tracer.lists import kind_of
from rknn_sobel.graph.tracer.plans import Path, Way
from rknn_sobel.graph.tracer.state import Refusal
from rknn_sobel.graph.tracer.variables import Slot, Variables, describe


def merge(start: Variables, ends: Sequence[tuple[Way, Variables]]) -> None:
    """Give each variable the value that it has at the end of the way that the data takes."""
    ways, last = [way for way, _ in ends], ends[-1][1]
    for root, *_ in start.roots.values():
        nodes, doubts = zip(*(way.contents[id(root)] for way in ways), strict=True)
        root.reset(_chosen(ways, nodes, slices.choose), next(filter(None, doubts), None))
    for path in dict.fromkeys(path for _, end in ends for path in end.slots):
        if any(path not in end.slots for _, end in ends):
            raise _unlike(path)
        slots = [end.slots[path] for _, end in ends]
        if not all(slot.is_like(slots[0]) for slot in slots):
            last.put(path, _merged(path, ways, slots))


def _merged(path: Path, ways: Sequence[Way], slots: Sequence[Slot]) -> Any:
    values = [slot.value for slot in slots]
    if all(map(numbers.is_weak, values)):
        formulas = list(map(numbers.formula_of, values))
        if len({formula.kind for formula in formulas}) == 1:
            return numbers.Number(_chosen(ways, formulas, _choose_number))
    kind = kind_of(values[0])
    if kind is None or any(kind_of(value) != kind for value in values):
        raise _unlike(path)
    nodes = [slot.node if isinstance(slot.value, Array) else as_node(slot.value) for slot in slots]
    merged = Array(_chosen(ways, nodes, slices.choose), kind[2])
    for value in values:
        if isinstance(value, Array):
            merged.may_share(value, *value.sharers)
    return merged


def _unlike(path: Path) -> Refusal:
    return Refusal(
        f"a condition on the data that decides the type or the length of {describe(path)} "
        "(start it with its final dtype and shape, as np.float32(0) and not 0.0)"
    )


def _choose_number(condition: Node, a: Scalar, b: Scalar) -> Scalar:
    return a if a is b else Scalar("where", a.kind, (Scalar("node", bool, value=condition), a, b))


def _chosen(ways: Sequence[Way], values: Sequence[Any], choose: Any, depth: int = 0) -> Any:
    """The ways agree in their first ``depth`` answers."""
    if len(ways) == 1:
        return values[0]
    sides = [[at for at, way in enumerate(ways) if way.answers[depth] is answer] for answer in (True, False)]
    a, b = (
        _chosen([ways[at] for at in side], [values[at] for at in side], choose, depth + 1) for side in sides
    )
    return choose(ways[0].conditions[depth], a, b)

"""Sizes that a graph serves, and what a call with them costs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Check, Graph, Sort
from rknn_sobel.spec import Attrs, Shape
from rknn_sobel.spec.signature import bind_sizes, evaluate_shape

_STEP_COST = 2000  # starting a stage, or a NumPy call, takes about as long as this many elements
_LARGEST = 1 << 20


def work(graph: Graph, shapes: Sequence[Shape], attrs: Attrs) -> int:
    """About how many elements a call computes."""
    return _work(graph, dict(graph.bind(shapes, attrs).sizes))


def rough_work(graph: Graph, shapes: Sequence[Shape], *, slow_sorts: bool = False) -> int | None:
    """``work``, also for shapes that fail the graph's checks. None if they do not fit its inputs.

    With ``slow_sorts``, a sort compares every pair.
    """
    if len(shapes) != len(graph.inputs):
        return None
    names, misfit = bind_sizes([buffer.shape for buffer in graph.inputs], shapes, {})
    try:
        return _work(graph, graph.with_computed(names), slow_sorts) if misfit is None else None
    except (InputError, ArithmeticError, ValueError):
        return None


def _work(graph: Graph, names: dict[str, int], slow_sorts: bool = False) -> int:
    total = 0
    for stage in graph.all_stages:
        for counter in stage.loops:
            names[counter] = max(graph.builder.extents[counter].evaluate(names), 0)
        elements = math.prod(max(extent.evaluate(names), 0) for extent in stage.domain.values())
        if slow_sorts and isinstance(stage, Sort):
            elements *= max(stage.shape[-1].evaluate(names), 0)
        total += (elements + _STEP_COST) * math.prod(names[counter] for counter in stage.loops)
    return total


def served_near(graph: Graph, wanted: Mapping[str, int]) -> dict[str, int] | None:
    """These sizes, changed one at a time until they pass all the graph's checks."""
    sizes = dict(wanted)
    while (passed := _checks_passed(graph, sizes)) < len(graph.checks):
        changes = _changes(graph.checks[max(passed, 0)], sizes)
        better = next((each for each in changes if _checks_passed(graph, each) > passed), None)
        if better is None:
            return None
        sizes = better
    return sizes


def _checks_passed(graph: Graph, sizes: Mapping[str, int]) -> int:
    try:
        failed = graph.failed_check(sizes)
    except InputError:  # a division by zero
        return -1
    return len(graph.checks) if failed is None else graph.checks.index(failed)


def _changes(check: Check, sizes: dict[str, int]) -> Iterator[dict[str, int]]:
    names = sorted(sizes if check.dim.names - sizes.keys() else check.dim.names, key=lambda n: (sizes[n], n))
    if not check.equal:  # well past the least, where a window has more than one place
        for factor in (3**power for power in range(1, 11)):
            yield from (sizes | {n: sizes[n] * factor} for n in names if sizes[n] * factor <= _LARGEST)
    for name in names:
        if (root := _root(check, sizes, name)) is not None:
            yield sizes | {name: root}
    for step in (sign * size for size in range(1, 257) for sign in (1, -1)):
        yield from (sizes | {name: sizes[name] + step} for name in names if sizes[name] + step > 0)
    for multiple in range(2, 65):
        yield sizes | {name: sizes[name] + -sizes[name] % multiple for name in names}


def _root(check: Check, sizes: dict[str, int], name: str) -> int | None:
    """The size at which the check's dimension would be 0, if it were linear."""
    far = 5040  # a multiple of every likely stride
    try:
        here, there = (evaluate_shape([check.dim], sizes | {name: sizes[name] + n})[0] for n in (0, far))
        root = sizes[name] - here * far // (there - here)
    except (InputError, KeyError, ZeroDivisionError):
        return None
    return root if 0 < root <= _LARGEST else None

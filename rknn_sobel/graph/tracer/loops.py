"""A Python ``for`` as a loop in the graph.

The body is traced once, for any round: the counter is a symbol, and whatever the loop's plan says is carried
is a state. If nothing else has changed at the end of that round, then by induction the graph's loop equals
Python's. If something has, the plan learns of it and tracing starts again. What cannot be carried may settle
once the first rounds are peeled off; failing that, the loop is unrolled or refused (``State.replan``).
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from rknn_sobel.graph import intervals
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.tensors import Counter, Node, counters_in
from rknn_sobel.graph.tracer import branches, frames, numbers, varying
from rknn_sobel.graph.tracer.array import Array, as_node
from rknn_sobel.graph.tracer.lists import GrowingList, kind_of
from rknn_sobel.graph.tracer.numbers import Number
from rknn_sobel.graph.tracer.plans import Path, Running, Way
from rknn_sobel.graph.tracer.state import (
    NeedsPlan,
    NeedsValues,
    Refusal,
    current,
    node,
    require,
    stored,
)
from rknn_sobel.graph.tracer.variables import UNBOUND, Slot, Variables, describe
from rknn_sobel.spec import Dim

# A fixed loop is unrolled, so that its rounds fuse, up to this many rounds and nodes.
_MOST_ROUNDS, _MOST_NODES = 32, 2000
_MOST_WAYS = 32


def rounds(frame: FrameType, count: Dim, item: Callable[[Any], Any]) -> Iterator[Any]:
    """What the ``for`` statement that ``frame`` is starting iterates over. ``count`` may be negative."""
    return _Loop(frame, count, item).run()


class _Loop:
    def __init__(self, frame: FrameType, count: Dim, item: Callable[[Any], Any]) -> None:
        self.frame, self.count, self.item, self.state = frame, count, item, current()
        self.plan, self.offset = self.state.plan_for(frame), frame.f_lasti
        self.running = Running(
            self.plan, count, self.state.origin(), (frame.f_code.co_filename, frame.f_lineno)
        )

    def run(self) -> Iterator[Any]:
        plan, fixed = self.plan, self.count.constant
        peeled = plan.first + plan.last
        if fixed is not None and (plan.is_unrolled or not plan.is_rolled or fixed <= peeled):
            yield from self._unrolled(fixed)
            return
        self.state.running.append(self.running)
        if peeled:
            require(self.count - peeled, "the loop is too short")
        self._replace_lists()
        for at in range(plan.first):
            yield from self._round(Dim.of(at))
        yield from self._rolled(self.count - peeled)
        self.running.is_ending = True
        for back in range(plan.last, 0, -1):
            yield from self._round(self.count - back)
        self.state.running.pop()
        self.state.finished.append(self.running)

    def _unrolled(self, count: int) -> Iterator[Any]:
        before = self.state.made
        may_roll = not self.plan.is_unrolled and not self.plan.is_rolled and count > 1
        self.state.unrolling.append(self.running)
        try:
            for at in range(count):
                yield self.item(at)
                # A loop that makes no node only prepares constants.
                made = (self.state.made - before) * count // (at + 1)
                if may_roll and made and self.state.rolls and (count > _MOST_ROUNDS or made > _MOST_NODES):
                    self.plan.is_rolled = True
                    raise NeedsPlan
        finally:
            self.state.unrolling.remove(self.running)

    def _variables(self) -> Variables:
        return Variables(self.frame, frames.live_variables(self.frame.f_code, self.offset))

    def _round(self, at: Dim) -> Iterator[Any]:
        """Runs the body once for each way through its conditions on the data."""
        start, ends = self._variables(), list[tuple[Way, Variables]]()
        self.running.lists = {id(s.value): path for path, s in start.slots.items() if type(s.value) is list}
        waiting: list[list[bool]] = [[]]
        while waiting:
            if ends:
                start.restore(ends[-1][1])
            given = waiting.pop()
            self.running.way = way = Way(list(given), next(Array.serials))
            try:
                yield self.item(numbers.size(at))
            except GeneratorExit:
                self.running.is_left = True
                raise
            self.state.check_innermost(self.running)
            self.running.way = None
            if any(id(root) not in start.roots for root in way.written):
                raise Refusal("a loop that writes to an array which none of its variables holds")
            way.contents = {key: root.array.contents for key, root in start.roots.items()}
            waiting += [[*way.answers[:depth], False] for depth in range(len(given), len(way.answers))]
            if len(ends) + len(waiting) >= _MOST_WAYS:
                raise Refusal("a loop with so many conditions on the data (np.where has none)", peel=False)
            if way.answers:
                ends.append((way, self._variables()))
        if ends:
            branches.merge(start, ends)

    def _rolled(self, count: Dim) -> Iterator[Any]:
        state, plan = self.state, self.plan
        extent = count if intervals.interval(state.least(count))[0] >= 0 else Dim.apply("max", count, 0)
        self.counter = counter = Counter(f"_t{next(state.counters)}", extent)
        self._replace_lists()
        reserved = self._reserve_lists(extent)
        before = self._variables()
        self._enter(before)
        state.loops += (counter,)
        state.spans[counter.name], self.running.counter = count, counter
        for path in self.moving:
            before.put(path, self._view(path, Dim.of(counter.name)))
        start = self._variables()
        self.shared = self._sharing(start)
        yield from self._round(Dim.of(counter.name) + plan.first)
        end = self._variables()
        self._compare(start, end)
        self._leave(before, end)
        for each in reserved:
            each.is_reserved = False

    # Before the loop

    def _replace_lists(self) -> None:
        for path, kind in self.plan.lists.items():
            variables = self._variables()
            if path in variables.slots and type(items := variables.slots[path].value) is list:
                for outer in self.state.running[:-1]:
                    if id(items) in outer.lists and outer.lists[id(items)] not in outer.plan.lists:
                        outer.plan.lists[outer.lists[id(items)]] = kind
                        raise NeedsPlan
                variables.put(path, GrowingList(kind, items))
                del variables
                self.frame.f_locals  # noqa: B018  (before Python 3.13, this refreshes a copy)
                if sys.getrefcount(items) > 2:
                    raise Refusal(
                        f"a loop that appends to {describe(path)}, which has another name too,", peel=False
                    )

    def _reserve_lists(self, count: Dim) -> list[GrowingList]:
        reserved = []
        for path, slot in self._variables().slots.items():
            step = self.plan.steps.get((*path, ".length"))
            if type(slot.value) is GrowingList and step is not None and not slot.value.is_reserved:
                slot.value.reserve(step * count)
                reserved.append(slot.value)
        return reserved

    def _enter(self, before: Variables) -> None:
        """Put a state in the place of all that is carried."""
        self.written: dict[int, tuple[Array, Node]] = {}  # by id
        self.rebound: dict[Path, tuple[Node, Any]] = {}
        self.counted: dict[Path, Dim] = {}
        self.moving: dict[Path, tuple[Array, list[Any]]] = {}
        values = {path: slot.value for path, slot in before.slots.items()}
        for path, value in values.items():
            if path in self.plan.steps and _as_size(value) is not None:
                self.counted[path] = first = numbers.as_dim(value)
                before.put(path, numbers.size(first + self.plan.steps[path] * Dim.of(self.counter.name)))
            elif (
                path in self.plan.views
                and (found := _indexing(value))
                and len(found[1]) == len(self.plan.views[path])
            ):
                self.moving[path] = found
            elif path in self.plan.rebound and _type_of(value) is not None:
                x = self._state(_node_of(path, before.slots[path]), path)
                self.rebound[path] = x, _like(value, x)
                before.put(path, self.rebound[path][1])
        kept = {id(value.root): path for path, value in reversed(values.items()) if self._stays(path, value)}
        for root, *_ in before.roots.values():
            if (path := kept.get(id(root), ())) in self.plan.written:
                self.written[id(root)] = root, self._state(root.node, path)
                root.reset(self.written[id(root)][1])
        current_values = values | {path: value for path, (_, value) in self.rebound.items()}
        for a, b in [*self._sharing(before), *self.plan.shared]:
            if isinstance(current_values.get(a), Array) and isinstance(current_values.get(b), Array):
                current_values[a].may_share(current_values[b])
        for path, (_, value) in self.rebound.items():
            if isinstance(first := values[path], Array):
                value.may_share(first, *first.sharers)

    def _key(self, path: Path, rounds: Dim) -> list[Any]:
        pairs = zip(self.moving[path][1], self.plan.views[path], strict=True)
        return [item if step is None else item + step * rounds for item, step in pairs]

    def _view(self, path: Path, rounds: Dim) -> Array:
        """A view such as ``previous = y[t]`` needs no state: it is the same view, of an earlier round."""
        return self.moving[path][0][tuple(self._key(path, rounds))]

    def _stays(self, path: Path, value: Any) -> bool:
        return isinstance(value, Array) and path not in self.rebound

    def _state(self, first: Node, path: Path) -> Node:
        x = node("state", first.dtype, first.shape, [first], self.counter)
        x.name = str(path[0])
        return x

    def _sharing(self, variables: Variables) -> set[tuple[Path, Path]]:
        """The pairs of arrays that may have memory in common, and where the graph would not show it."""
        arrays = {path: slot.value for path, slot in variables.slots.items() if isinstance(slot.value, Array)}
        return {
            (a, b)
            for a in arrays
            if a in self.rebound or id(arrays[a].root) in self.written
            for b in arrays
            if a != b and not arrays[a].is_scalar
            if any(arrays[b].root is other for other in arrays[a].sharers)
            or (a in self.rebound and arrays[a].root is arrays[b].root)
        }

    # After one round

    def _compare(self, start: Variables, end: Variables) -> None:
        """Return only if the round has changed nothing but what is carried."""
        plan, known = self.plan, self.plan.size
        faults: list[Refusal] = []
        grown: list[Path] = []
        for path in {**start.slots, **end.slots}:
            a, b = start.slots.get(path), end.slots.get(path)
            if any(path[: len(parent)] == parent for parent in grown):
                continue
            if a is not None and b is not None and self._learn_list(path, a, b):
                grown.append(path)
            elif a is None or b is None or not self._follows(path, a, b):
                faults.append(_fault(path, a, b))
        for root, path, x, stale in start.roots.values():
            if root.contents[0] is not x and id(root) not in self.written and not self._is_state(root):
                plan.written.add(path)
                faults.append(Refusal(f"a loop that writes to {describe(path)} under changing names"))
            if (doubt := root.contents[1]) is not None and doubt is not stale and id(root) in end.roots:
                faults.append(doubt)
        for pair in sorted(self._sharing(end) - self.shared, key=repr):
            plan.shared.add(pair)
            faults.append(Refusal(f"a loop in which {' and '.join(map(describe, pair))} may share memory"))
        if plan.size != known:
            raise NeedsPlan
        if faults:
            raise faults[0]

    def _is_state(self, root: Array) -> bool:
        return any(value is root for _, value in self.rebound.values())

    def _learn_list(self, path: Path, a: Slot, b: Slot) -> bool:
        if type(a.value) is not list or a.contents is None or path in self.plan.lists:
            return False
        if type(b.value) is GrowingList:
            self.plan.lists[path] = b.value.kind()
        elif a.value is b.value and len(b.value) > len(a.contents) and (kind := kind_of(b.value[-1])):
            self.plan.lists[path] = kind
            self.plan.steps[(*path, ".length")] = Dim.of(len(b.value) - len(a.contents))
        return path in self.plan.lists

    def _follows(self, path: Path, a: Slot, b: Slot) -> bool:
        """Whether the round ends with the value that the next one was taken to start with."""
        plan, name = self.plan, self.counter.name
        if path in self.rebound:
            is_unbounded = _type_of(b.value) is int and not varying.is_bounded(numbers.formula_of(b.value))
            return _type_of(a.value) == _type_of(b.value) and not is_unbounded
        if path in self.moving:
            base, key = _indexing(b.value) or (None, None)
            if base is self.moving[path][0] and repr(key) == repr(self._key(path, Dim.of(name) + 1)):
                return True
            del plan.views[path]
            plan.rebound.add(path)
        elif (
            path not in plan.rebound and path not in plan.views and (steps := _steps(a.value, b.value, name))
        ):
            plan.views[path] = steps
            return False
        first, second = _as_size(a.value), _as_size(b.value)
        if path in self.counted:
            if first is not None and second == first + plan.steps[path]:
                return True
            del plan.steps[path]
            plan.rebound.add(path)
        elif (
            path not in self.moving
            and a.is_like(b)
            and (a.value is b.value or not isinstance(a.value, np.ndarray) or plan.first)
        ):
            return True
        elif first is not None and second is not None and path not in plan.rebound:
            step = second.substitute({name: 0}) - first
            if not counters_in([step]) and path not in plan.steps:
                plan.steps[path] = step
                return False
        origin = getattr(a.value, "origin", None) if isinstance(a.value, np.ndarray) else None
        if origin is not None and origin not in self.state.traced_constants:
            plan.constants.add(origin)
        elif _type_of(a.value) == _type_of(b.value) is not None and not isinstance(a.value, np.ndarray):
            plan.rebound.add(path)
        return False

    # After the loop

    def _leave(self, before: Variables, end: Variables) -> None:
        state, counter = self.state, self.counter
        pairs = [(x, stored(root.node)) for root, x in self.written.values()]
        pairs += [(x, stored(_node_of(path, end.slots[path]))) for path, (x, _) in self.rebound.items()]
        for x, following in pairs:
            x.value = node("carry", x.dtype, x.shape, [x, following])
            x.value.name = x.name
        state.loops, self.running.counter = state.loops[:-1], None
        for root, x in self.written.values():
            root.reset(x.value)
        for path, first in self.counted.items():
            end.put(path, numbers.size(first + self.plan.steps[path] * counter.count))
        for path in self.moving:
            end.put(path, self._view(path, counter.count))
        results = {path: _like(value, x.value) for path, (x, value) in self.rebound.items()}
        for path, result in results.items():
            end.put(path, result)
            if isinstance(result, Array):
                first, last = before.slots[path].value, end.slots[path].value
                others = [first] if intervals.interval(counter.count)[0] < 1 else []
                if self._is_state(last.root):  # it may have come down from any array that the loop began with
                    others = [before.slots[each].value for each in results]
                for other in (last, *others):
                    if isinstance(other, Array):
                        result.may_share(other, *other.sharers)
        for a, b in itertools.chain(self._sharing(end), self._sharing(before)):
            if a in results and isinstance(results.get(b), Array):
                results[a].may_share(results[b])


def _as_size(value: Any) -> Dim | None:
    is_size = type(value) is int or (type(value) is Number and value.formula.op == "size")
    return numbers.as_dim(value) if is_size else None


def _indexing(value: Any) -> tuple[Array, list[Any]] | None:
    found = value.indexing if isinstance(value, Array) else None
    return None if found is None or any(isinstance(item, Node) for item in found[1]) else found


def _steps(before: Any, after: Any, counter: str) -> list[Dim | None] | None:
    """How far each index moves, if both are views of one array. The next attempt tests this guess."""
    a, b = _indexing(before), _indexing(after)
    if (
        before is after
        or a is None
        or b is None
        or a[0] is not b[0]
        or list(map(type, a[1])) != list(map(type, b[1]))
    ):
        return None
    pairs = zip(a[1], b[1], strict=True)
    steps = [y.substitute({counter: 0}) - x if isinstance(x, Dim) else None for x, y in pairs]
    return steps if all(step is None or step.constant is not None for step in steps) else None


def _type_of(value: Any) -> Any:
    """What stays the same while a value is carried; None if it cannot be."""
    return numbers.formula_of(value).kind if numbers.is_weak(value) else kind_of(value)


def _node_of(path: Path, slot: Slot) -> Node:
    if not numbers.is_weak(slot.value):
        return slot.node if isinstance(slot.value, Array) else as_node(slot.value)
    formula = numbers.formula_of(slot.value)
    if formula.kind is int and not varying.is_bounded(formula):
        if formula.attrs:
            raise NeedsValues(formula.attrs)
        raise _fault(path, slot, slot)
    return as_node(slot.value, varying.DTYPES[formula.kind])


def _like(value: Any, x: Node) -> Any:
    if numbers.is_weak(value):
        return Number(Scalar("node", numbers.formula_of(value).kind, value=x))
    return Array(x, _type_of(value)[2])


def _fault(path: Path, a: Slot | None, b: Slot | None) -> Refusal:
    name = describe(path)
    if a is None or b is None or a.value is UNBOUND or _type_of(a.value) is None or a.put is None:
        return Refusal(f"a loop that changes {name} (only arrays and numbers can be carried)")
    if _type_of(a.value) is int is _type_of(b.value):
        return Refusal(f"a loop in which the integer {name} may pass 64 bits (start it as np.int64)")
    return Refusal(f"a loop that changes the type or the shape of {name} from round to round")

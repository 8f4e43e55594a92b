"""Choosing the CPU islands that pay: neighbours that cost less as one plugin than as a layer each."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import onnx_ir as ir

from rknn_sobel.errors import Error
from rknn_sobel.graph import Wire, trace_for
from rknn_sobel.model import cpu_cost, graphs, inference, islands, rewriting, support, translation, vendor
from rknn_sobel.model.cpu_cost import Place, size_of
from rknn_sobel.model.draft import Draft
from rknn_sobel.model.dtypes import MOVERS
from rknn_sobel.model.graphs import dtype_of, shape_of
from rknn_sobel.model.layout import is_wide_integer

Island = set[ir.Node]

# Each island takes seconds to trace and to build.
_MOST_ISLANDS, _MOST_NODES = 24, 48
# How many NPU nodes and changes of shape may lie in a row between two CPU nodes.
_LONGEST_BRIDGE = 4
# The costs are estimates, so only a clear gain counts. A plugin where there was none must be worth shipping.
_MOST_COST_LEFT, _LEAST_SAVING, _LEAST_SAVING_OF_A_NEW_PLUGIN = 0.8, 10_000, 50_000
_EXACT_IN_FLOAT32 = 2**24
# Of a larger picture, deploy says what float16 does to the coordinates, and knows the node by its type.
_LARGEST_SAMPLED_SIDE = 400
_ON_CPU = (Place.PLUGIN, Place.RUNTIME)


def fuse_islands(draft: Draft, is_named: Callable[[ir.Node], bool]) -> list[str]:
    """Gives the names of the new ops. ``is_named`` tells the nodes for which the user has chosen a spec."""
    if draft.refused or any(node.op_type in vendor.QUANTISERS for node in draft.graph):
        return []
    finder, before = _Finder(draft, is_named), set(draft.sources)
    for members in itertools.islice(finder.islands(), _MOST_ISLANDS):
        if not _traces(members):
            continue
        apart, together = (round(cost, -3) for cost in finder.costs(set(members)))
        reason = f"as one plugin, {len(members)} nodes take about {apart - together:,} fewer CPU instructions"
        for node in members:
            draft.blame(node, f"{fault}; {reason}" if (fault := draft.fault(node)) else reason)
        islands.fuse(draft, members, reason)
    return [name for name in draft.sources if name not in before]


class _Finder:
    def __init__(self, draft: Draft, is_named: Callable[[ir.Node], bool]) -> None:
        self.graph = draft.graph
        #: The nodes that are free to join an island.
        self.places: dict[ir.Node, Place] = {}
        #: By name, which outlasts fusing: the wide integers that a plugin's float32 might change.
        self.inexact = {value.name for value in self.graph.inputs if is_wide_integer(dtype_of(value))}
        self.positions: dict[ir.Node, int] = {}
        for node in self.graph:
            if inference.is_folded(node):
                continue
            has_spec = graphs.schema_of(node) is None or is_named(node)
            is_plugin = has_spec or draft.fault(node) is not None
            if not is_plugin and not self._gives_small_integers(node):
                self.inexact.update(y.name for y in node.outputs if is_wide_integer(dtype_of(y)))
            place = None if has_spec else Place.PLUGIN if is_plugin else cpu_cost.place_of(node)
            if place and self._may_join(node, place):
                self.places[node] = place

    def islands(self) -> Iterator[list[ir.Node]]:
        """Each is found in the graph as it is by then, so that no two come to depend on each other."""
        for seed in [node for node, place in self.places.items() if place in _ON_CPU]:
            if seed not in self.places:
                continue
            self.positions = self.positions or {node: at for at, node in enumerate(self.graph)}
            if island := next(filter(self._pays, reversed(list(self._grow(seed)))), None):
                yield sorted(island, key=self.positions.__getitem__)
                self.places = {node: place for node, place in self.places.items() if node not in island}
                self.positions = {}

    def costs(self, island: Island) -> tuple[int, int]:
        return cpu_cost.apart(island, self.places), cpu_cost.together(island, self.places)

    def _saving(self, island: Island) -> int:
        apart, together = self.costs(island)
        return apart - together

    def _grow(self, seed: ir.Node) -> Iterator[Island]:
        """Ever larger islands, each of which saves more than the last."""
        island, waiting = {seed}, [seed]
        for member in waiting:  # it grows
            for neighbour in self._neighbours(member):
                if neighbour in island:
                    continue
                larger = self._with_nodes_between({*island, neighbour})
                is_allowed = len(larger) <= _MOST_NODES and all(node in self.places for node in larger)
                if is_allowed and self._saving(larger) > self._saving(island):
                    waiting += sorted(larger - island, key=self.positions.__getitem__)
                    yield (island := larger)

    def _neighbours(self, node: ir.Node) -> list[ir.Node]:
        """The CPU nodes that share an input or a Split with it, or that are at most a bridge away."""
        read = [value for value in graphs.inputs_of(node) if not inference.is_constant(value)]
        found = {reader for value in read for reader in value.consumers()}
        found.update(
            each
            for writer in node.predecessors()
            if writer.op_type == "Split"
            for each in writer.successors()
        )
        for step in (ir.Node.predecessors, ir.Node.successors):
            front = {node}
            for _ in range(_LONGEST_BRIDGE + 1):
                reached = {other for each in front for other in step(each) if other in self.places}
                found |= reached
                front = {each for each in reached if self.places[each] not in _ON_CPU}
        return sorted((n for n in found if self.places.get(n) in _ON_CPU), key=self.positions.__getitem__)

    def _with_nodes_between(self, nodes: Island) -> Island:
        """With them, no path leaves the island and comes back."""
        positions = [self.positions[node] for node in nodes]
        span = range(min(positions), max(positions) + 1)

        def reach(step: Callable[[ir.Node], Iterable[ir.Node]]) -> Island:
            found, front = set(nodes), nodes
            while (
                front := {n for each in front for n in step(each) if self.positions.get(n, -1) in span}
                - found
            ):
                found |= front
            return found

        return reach(ir.Node.predecessors) & reach(ir.Node.successors)

    def _pays(self, island: Island) -> bool:
        apart, together = self.costs(island)
        has_plugin = any(self.places[node] is Place.PLUGIN for node in island)
        least = _LEAST_SAVING if has_plugin else _LEAST_SAVING_OF_A_NEW_PLUGIN
        return together <= min(_MOST_COST_LEFT * apart, apart - least) and self._keeps_integers(island)

    def _keeps_integers(self, island: Island) -> bool:
        """Whether no integer that may be large passes through float32 where it did not before."""
        moved = [node for node in island if self.places[node] is not Place.PLUGIN]
        read = cpu_cost.inputs_of(island).intersection(x for node in moved for x in node.inputs)
        return all(map(self._is_exact, read | cpu_cost.outputs_of(island)))

    def _is_exact(self, value: ir.Value) -> bool:
        if is_wide_integer(dtype_of(value)) and inference.is_constant(value):
            array = inference.small_constant(value)
            return array is not None and (
                array.size <= translation.MOST_INLINED
                or np.abs(array.astype(float)).max() <= _EXACT_IN_FLOAT32
            )
        return value.name not in self.inexact

    def _gives_small_integers(self, node: ir.Node) -> bool:
        """Or, from a float, ones that float32 holds."""
        if not rewriting.has_shapes(node):
            return False
        read = graphs.inputs_of(node)
        if node.op_type in ("ArgMax", "ArgMin", "TopK"):
            return size_of(read[0]) <= _EXACT_IN_FLOAT32
        if node.op_type not in {"Cast", *MOVERS}:
            return False
        data = read if node.op_type in ("Clip", "Concat", "Max", "Min", "Pad", "Where") else read[:1]
        for value in filter(inference.is_constant, data):
            array = inference.small_constant(value)
            if array is None or np.abs(array.astype(float)).max(initial=0) > _EXACT_IN_FLOAT32:
                return False
        return all(value.name not in self.inexact for value in data)

    def _may_join(self, node: ir.Node, place: Place) -> bool:
        if not rewriting.has_shapes(node) or node.version != vendor.HIGHEST_OPSET:
            return False
        if node.op_type in ("Pad", "Split") and not support.is_plain(node):
            return False
        read = graphs.inputs_of(node)
        if node.op_type in vendor.COORDINATES and max(shape_of(read[0])[2:]) > _LARGEST_SAMPLED_SIDE:
            return False
        for value in () if place is Place.PLUGIN else read:
            if inference.is_constant(value) and size_of(value) > inference.SMALL:  # a weight
                return False
            if value.name in self.inexact and value.producer() not in self.places:
                return False
        return translation.obstacle(node) is None


def _traces(members: list[ir.Node]) -> bool:
    try:
        made = translation.generate(members)
        trace_for(made.op, {}, made.op.example_shapes({}), wire=Wire())
    except (Error, translation.UntranslatableError):
        return False
    return True

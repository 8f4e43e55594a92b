"""Which graphs a compiled plugin holds.

A graph has one layout for each tensor, one rank for each input, and one value for each attribute that
shapes the code.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.graph import Graph, Wire, trace, trace_for
from rknn_sobel.spec import Attrs, Op, Shape, wire
from rknn_sobel.spec.layout import Arrangement
from rknn_sobel.spec.signature import evaluate_shape

# The runtime's tensors have up to 6 dimensions.
_MOST_DIMS = 6
# Stands for a dimension under `...`: not 1, which would broadcast, and small, since a spec may be run on it.
_SOME_SIZE = 3
# Each graph takes a second or so to compile, so tiny sizes get theirs only where they need few.
_MOST_TINY_GRAPHS = 8
_TINY_SIZES = range(1, _MOST_TINY_GRAPHS + 2)


class Node(Protocol):
    """A model's use of the op. It has no ``input_shapes`` where the model leaves them open."""

    @property
    def attrs(self) -> Attrs: ...

    @property
    def input_shapes(self) -> Sequence[Shape] | None: ...


@dataclass(frozen=True)
class Variant:
    wire: Wire | None  # None: the tensors are as the spec declares them
    graph: Graph
    attrs: Attrs  # of the first use that needs it
    shapes: Sequence[Shape] | None  # likewise, in the spec's layout

    @property
    def arrangement(self) -> Arrangement:
        return self.wire.arrangement if self.wire else Arrangement()


def choose(
    op: Op, backend: str, attrs: Attrs, nodes: Sequence[Node], shapes: Sequence[Shape] | None
) -> list[Variant]:
    """The variants for ``build_plugin``'s arguments, in the order of ``wire.arrangements``."""
    if shapes is not None:
        graph = trace_for(op, attrs, shapes, wire=Wire(), backend=backend)
        return [Variant(Wire(), graph, attrs, shapes)]
    uses = [(op.coerce_attrs(node.attrs), node.input_shapes) for node in nodes] or [(dict(attrs), None)]
    variants: dict[object, Variant] = {}
    for arrangement, (values, node_shapes) in itertools.product(wire.arrangements(op), uses):
        tracer = _Tracer(op, values, Wire(arrangement=arrangement), backend)
        given = None if node_shapes is None else wire.fit(op, node_shapes, None, values).input_shapes
        for graph in tracer.for_any_node() if given is None else tracer.for_node(given):
            key = arrangement, str(graph), str(graph.runtime_attrs)
            variants.setdefault(key, Variant(tracer.wire, graph, values, given))
    return list(variants.values())


def on_own_dtypes(op: Op, attrs: Attrs, shapes: Sequence[Shape] | None) -> list[Variant]:
    """The variants of a standalone kernel."""
    tracer = _Tracer(op, attrs, None, "cpu")
    graphs = tracer.for_any_node() if shapes is None else tracer.for_node(shapes)
    return list({str(graph): Variant(None, graph, attrs, shapes) for graph in graphs}.values())


@dataclass(frozen=True)
class _Tracer:
    op: Op
    attrs: Attrs
    wire: Wire | None
    backend: str

    def for_node(self, shapes: Sequence[Shape]) -> list[Graph]:
        graphs = [trace_for(self.op, self.attrs, shapes, wire=self.wire, backend=self.backend)]
        with contextlib.suppress(InputError):  # the node's own graph may be all that can be traced
            graphs = self._for_all_sizes(shapes) + graphs
        return graphs

    def for_any_node(self) -> list[Graph]:
        """A spec need not work at every rank (``axis=2``), but it must at one."""
        graphs, failures = [], []
        for shapes, broadcast in _likely_shapes(self.op, self.attrs):
            try:
                graphs += self._for_all_sizes(shapes, broadcast)
            except InputError as error:
                failures.append(error)
        if not graphs:
            raise failures[0]
        return graphs

    def _for_all_sizes(self, shapes: Sequence[Shape], fix: frozenset[str] = frozenset()) -> list[Graph]:
        """The general graph, then those for sizes that are valid but too small for it: ``x[1:]`` of one."""
        general, sizes = self._trace(shapes, fix), self.op.bind(shapes, self.attrs)
        declared = [t.with_rank(len(shape)) or () for t, shape in zip(self.op.inputs, shapes, strict=False)]
        found: list[tuple[dict[str, int], Graph]] = [({}, general)]
        for pinned, graph in found:  # it grows
            for tiny in ({**pinned, name: size} for name, size in _too_small(graph)):
                if all(tiny != known for known, _ in found):
                    with contextlib.suppress(InputError):  # too small for the spec as well
                        tiny_shapes = [evaluate_shape(dims, sizes | tiny) for dims in declared]
                        zeros = map(np.zeros, tiny_shapes, (tensor.dtype for tensor in self.op.inputs))
                        self.op.evaluate(list(zeros), self.attrs)  # which says so sooner than tracing
                        found.append((tiny, self._trace(tiny_shapes, fix.union(tiny))))
                if len(found) > 1 + _MOST_TINY_GRAPHS:
                    return [general]
        return [graph for _, graph in found]

    def _trace(self, shapes: Sequence[Shape], fix: frozenset[str]) -> Graph:
        return trace(self.op, self.attrs, shapes=shapes, wire=self.wire, backend=self.backend, fix=fix)


def _too_small(graph: Graph) -> Iterator[tuple[str, int]]:
    for check in graph.checks:
        if not check.equal and len(check.dim.names) == 1 and check.dim.names.isdisjoint(graph.computed_sizes):
            (name,) = check.dim.names
            yield from ((name, size) for size in _TINY_SIZES if check.dim.evaluate({name: size}) < 0)


def _likely_shapes(op: Op, attrs: Attrs) -> Iterator[tuple[list[Shape], frozenset[str]]]:
    """Input shapes for each number of inputs and each rank, with the sizes among them that are broadcast."""
    example = op.example_shapes(attrs)
    sizes = op.bind(example, attrs)
    for count in range(len(op.inputs), 0, -1):
        if not all(tensor.optional for tensor in op.inputs[count:]):
            return
        yield example[:count], frozenset()
        tensors = op.inputs[:count]
        groups = [tensor for tensor in tensors if tensor.group]
        # Beside a first input of any rank, a later `[...]` is often one number, which arrives as [1].
        scalars = {tensor.group for tensor in groups if not tensor.dims and tensor.group != groups[0].group}
        for length, ones in itertools.product(range(_MOST_DIMS + 1) if groups else (), (set(), scalars)):
            declared = [tensor.expanded(1 if tensor.group in ones else length) for tensor in tensors]
            if not all(
                1 <= len(dims) <= _MOST_DIMS for t, dims in zip(tensors, declared, strict=True) if t.group
            ):
                continue
            broadcast = frozenset(f"{group}_0" for group in ones)
            values = {name: _SOME_SIZE for dims in declared for dim in dims for name in dim.names}
            values |= sizes | dict.fromkeys(broadcast, 1)
            yield [evaluate_shape(dims, values) for dims in declared], broadcast

"""Lengths that the data may make longer, as that of ``np.bincount(labels, minlength=K)``.

A spec is first traced with a name for each such length. It may then be traced with the least lengths if that
changes no result: either NumPy would raise, or miss a declared shape, at any other length, or the elements
beyond the least are never read.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from rknn_sobel.graph import intervals
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Origin
from rknn_sobel.graph.stages import Reduce, Scatter, Sort
from rknn_sobel.spec import Dim


@dataclass
class OpenLengths:
    """Kept from one attempt at tracing to the next."""

    are_harmless: bool = False
    origins: dict[str, Origin] = field(default_factory=dict)  # of this attempt's names

    def at_least(self, length: Dim, origin: Origin) -> Dim:
        if self.are_harmless:
            return length
        self.origins[name := f"rs_open{len(self.origins)}"] = origin
        return length + Dim.of(name) - 1

    def first_harmful(self, graph: Graph) -> Origin | None:
        """The line that made a length on which some result depends."""
        free, least = set(self.origins), dict.fromkeys(self.origins, 1)
        # Tracing again must take the same way: where these fail, a slice would be cut or a length broadcast.
        unmet = [check.dim for check in graph.checks if check.equal and check.dim.substitute(least).constant]
        bounds = [check.dim for check in graph.checks if not check.equal]
        for _ in self.origins:
            for check in graph.checks:
                names = check.dim.names & free
                if check.equal and len(names) == 1 and check.dim.stride(min(names)):
                    free -= names
        unmet += [dim for dim in bounds if intervals.interval(dim.substitute(least))[1] < 0]
        harmful = {name for dim in (*_deciding(graph), *bounds) for name in dim.names} & free
        harmful.update(name for dim in unmet for name in dim.names)
        return next((origin for name, origin in self.origins.items() if name in harmful), None)


def _deciding(graph: Graph) -> Iterator[Dim]:
    """The sizes and indices that have a say in the results."""
    formulas = [*graph.computed_sizes.values(), *(param.value for param in graph.params)]
    yield from (leaf.value for formula in formulas for leaf in formula.leaves() if leaf.op == "size")
    yield from (dim for expr in graph.exprs for dim in expr.dims)
    yield from (size for output in graph.outputs for size in output.shape)
    for stage in graph.stages:
        yield from (graph.builder.extents[counter] for counter in stage.loops)
        if isinstance(stage, Reduce | Scatter):
            yield from (stage.reduced if isinstance(stage, Reduce) else stage.over).values()
        elif isinstance(stage, Sort):
            yield stage.shape[-1]

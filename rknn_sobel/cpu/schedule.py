"""Where each step is computed. A schedule comes from the graph's shape, and prints as its loops."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from rknn_sobel.cpu import staging
from rknn_sobel.cpu.arithmetic import NATIVE
from rknn_sobel.cpu.byte_tables import tabulate_bytes
from rknn_sobel.cpu.fusion import Nest, place_steps
from rknn_sobel.cpu.relaxing import relax
from rknn_sobel.cpu.steps import Step, make_steps, tile
from rknn_sobel.cpu.targets import Target
from rknn_sobel.graph import Graph, Reduce, Scan, Scatter
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.graph.passes.elide_copies import elide_copies
from rknn_sobel.graph.passes.inline import inline
from rknn_sobel.graph.passes.merge_axes import merge_axes
from rknn_sobel.graph.passes.specialize import specialize
from rknn_sobel.graph.passes.split_repeats import split_repeats
from rknn_sobel.graph.passes.split_reshapes import split_reshapes
from rknn_sobel.spec import Dim
from rknn_sobel.spec.layout import CHANNEL_NAMES

_RGB = 3  # a last axis named C mostly has this size, which is far too short for vectors


@dataclass(eq=False)
class Schedule:
    """It serves the sizes at which no requirement is negative. With ``any_size``, it is plain and short."""

    graph: Graph
    target: Target
    any_size: bool
    steps: list[Step]
    nests: list[Nest]
    requirements: list[Dim]

    def __str__(self) -> str:
        condition = " and ".join(f"{dim} >= 0" for dim in self.requirements)
        lines = [f"{self.target.name}, {f'if {condition}' if condition else 'for any size'}:"]
        for nest in self.nests:
            loops, rounds = nest.root.loops, nest.root.lead.loops
            for depth, axis in enumerate(loops, 1):
                shared = ", shared by threads" if axis in nest.shared_loops else ""
                lines.append(f"{'  ' * depth}for {nest.root.extents[axis]}{shared}:")
                here = [
                    (s, fusion) for s, fusion in reversed(nest.fused.items()) if len(fusion.axes) == depth
                ]
                lines += [f"{'  ' * (depth + 1)}{_describe(s)}{', sliding' * f.slides}" for s, f in here]
            repeated = "".join(f", {self.graph.builder.extents[counter]} times" for counter in rounds)
            lines.append(f"{'  ' * (len(loops) + 1)}{_describe(nest.root)}{repeated}")
        return "\n".join(lines)


def _describe(step: Step) -> str:
    kind = "updates" if step.updates else type(step.lead).__name__.lower()
    return f"{step.name}: {kind}, {step.lanes} lanes{', tiled' * step.is_tiled}"


def schedules(graph: Graph, fast: list[Target], fallback: Target) -> list[Schedule]:
    """A call runs the first that its CPU and its sizes allow."""
    plans = []
    for target in fast:
        tiled = _plan(graph, target, tiles=True)
        rows = {graph.builder.extents[step.vector].name for step in tiled.steps if step.vector}
        for known in ({name: _RGB} for name in CHANNEL_NAMES if name in rows):
            plans.append(_plan(graph, target, known))
        plans += [tiled, _plan(graph, target)] if tiled.requirements else [tiled]
    possible = [plan for plan in plans if all(dim.constant is None for dim in plan.requirements)]
    return possible if fallback in fast else [*possible, _plan(graph, fallback, any_size=True)]


def _plan(
    graph: Graph,
    target: Target,
    known: Mapping[str, int] = {},
    *,
    any_size: bool = False,
    tiles: bool = False,
) -> Schedule:
    graph = decompose(graph, NATIVE | {"fma"} if target.has_fma else NATIVE, "cpu")
    graph = split_repeats(split_reshapes(specialize(graph, known)), lambda times: times.bit_count() > 1)
    graph = inline(graph, staging.is_cheap)
    graph = staging.pack_sorts(graph if any_size else tabulate_bytes(graph, target))
    graph = elide_copies(staging.transpose_operands(graph) if tiles else graph, Reduce, Scan, Scatter)
    requirements = [sign * (Dim.of(name) - size) for name, size in known.items() for sign in (1, -1)]
    blocked = staging.block_gathers(graph := graph.copy(), requirements) if tiles else {}
    graph = staging.tabulate_columns(merge_axes(graph))  # after which an index may run past its own axis
    graph = relax(graph, target)
    steps = make_steps(graph, target, any_size)
    for step in steps if tiles else ():
        requirements += tile(graph, step, target, blocked)
    needed = [dim for dim in dict.fromkeys(requirements) if dim.constant is None or dim.constant < 0]
    return Schedule(graph, target, any_size, steps, place_steps(steps), needed)

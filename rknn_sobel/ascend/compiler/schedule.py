"""A kernel as sweeps, one after another and in loops. They pass results on through the workspace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rknn_sobel.ascend.chips import Chip
from rknn_sobel.ascend.compiler.arithmetic import NATIVE
from rknn_sobel.ascend.compiler.counting import as_reductions
from rknn_sobel.ascend.compiler.flatten import Flattener, without_reshapes
from rknn_sobel.ascend.compiler.functions import DECOMPOSITIONS
from rknn_sobel.ascend.compiler.layouts import looped_axes
from rknn_sobel.ascend.compiler.narrowing import narrow_indices
from rknn_sobel.ascend.compiler.pieces import Piece, pieces_of
from rknn_sobel.ascend.compiler.plan import TilePlan, plan_sweep
from rknn_sobel.ascend.compiler.sweep import may_fuse
from rknn_sobel.graph import Buffer, Carry, Graph, Input, Map, Reduce, Scan, Scatter, Stage, State
from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.passes.decompose import decompose
from rknn_sobel.graph.passes.elide_copies import elide_copies
from rknn_sobel.graph.passes.share_storage import share_storage
from rknn_sobel.spec import Dim

_MOST_OUTPUTS = 4  # in one sweep: each one makes the tile smaller


@dataclass(frozen=True)
class Route:
    """``stored`` has each stage in the workspace, with the one whose bytes it uses."""

    plans: list[TilePlan]
    stored: Mapping[Stage, Stage]

    @property
    def limits(self) -> dict[Dim, int]:
        """The route serves only while each of these lengths is at most so long."""
        elastic = sorted((plan for plan in self.plans if plan.is_elastic), key=lambda plan: -plan.pitch)
        return {plan.sweep.extents[plan.sweep.column]: plan.pitch for plan in elastic}


@dataclass(frozen=True)
class Schedule:
    """A call takes the first route within whose limits it is. The last has none."""

    chip: Chip
    routes: list[Route]

    @property
    def plans(self) -> list[TilePlan]:
        return [plan for route in self.routes for plan in route.plans]

    def __str__(self) -> str:
        if len(self.routes) == 1:
            return "\n".join(map(str, self.plans))
        limits = " and ".join(f"{length} <= {most}" for length, most in self.routes[0].limits.items())
        short, long = ("\n".join(map(str, route.plans)) for route in self.routes)
        return f"If {limits}:\n{short}\nOtherwise:\n{long}"


def schedule(graph: Graph, chip: Chip) -> Schedule:
    """Raises ``UnsupportedError`` for what the chip cannot compute."""
    graph = decompose(graph, NATIVE, "ascend", DECOMPOSITIONS)
    graph = without_reshapes(narrow_indices(graph))
    graph = elide_copies(as_reductions(graph), Reduce, Scan)
    routes = [_Planner(graph, chip, is_elastic=True).route()]
    if routes[0].limits:
        routes.append(_Planner(graph, chip, is_elastic=False).route())
    return Schedule(chip, routes)


class _Planner:
    """Goes from the outputs back. Each sweep says which stages it needs to find stored."""

    def __init__(self, graph: Graph, chip: Chip, is_elastic: bool) -> None:
        self._graph, self._chip, self._is_elastic = graph, chip, is_elastic
        self._by_name = {stage.name: stage for stage in graph.stages}
        self._stored: set[Buffer] = {stage for stage in graph.stages if isinstance(stage, State | Carry)}
        self._flattener = Flattener(graph)
        self._times = {stage: at for at, stage in enumerate(graph.all_stages)}

    def route(self) -> Route:
        graph = self._graph
        last = [plan for group in _groups(map(self._flattened, graph.outputs)) for plan in self._plans(group)]
        steps: dict[Stage, list[TilePlan]] = {}
        for stage in reversed(graph.stages):
            if stage in self._stored:
                steps[stage] = self._plans([self._flattened(_start_of(stage))])
                steps[stage] += self._plans([stage]) if isinstance(stage, Scatter) else []
        homes, plans = share_storage(graph, self._times), []
        stored = {stage: homes.get(stage, stage) for stage in reversed(steps)}
        for stage, home in stored.items():
            source = stage.copied
            is_in_place = source is not None and homes.get(source, source) is home
            plans += steps[stage][is_in_place:]
        return Route([*plans, *last], stored)

    def _flattened(self, stage: Stage) -> Stage:
        def is_stored(buffer: Buffer) -> bool:
            if not isinstance(buffer, Stage):
                return isinstance(buffer, Input)
            return buffer in self._stored or not may_fuse(buffer, stage) or isinstance(buffer, Reduce)

        return self._flattener.flattened(stage, is_stored)

    def _plans(self, stages: Sequence[Stage]) -> list[TilePlan]:
        if (
            len(stages) == 1
            and not isinstance(stages[0], Piece)
            and (pieces := pieces_of(self._graph, stages[0]))[1:]
        ):
            return [plan for piece in pieces for plan in self._plans([piece])]
        plan = plan_sweep(self._graph, stages, self._chip, frozenset(self._stored), self._is_elastic)
        if plan is None and len(stages) > 1:
            return [plan for stage in stages for plan in self._plans([stage])]
        if plan is None:
            what = (
                f"{stages[0].name}, whose smallest tile does not fit the Unified Buffer of {self._chip.soc},"
            )
            raise stages[0].origin.refusal(what, "ascend", "Split the op in two")
        self._stored |= {self._by_name[name] for name in plan.lowering.reads if name in self._by_name}
        time = self._times[self._by_name.get(stages[0].name, self._graph.outputs[-1])]
        for stage in self._times.keys() & plan.sweep.computed:
            self._times[stage] = max(self._times[stage], time)
        return [plan]


def _start_of(stage: Stage) -> Stage:
    """What fills a scatter before its updates. Any other stage is itself."""
    if not isinstance(stage, Scatter):
        return stage
    head = stage.name, stage.dtype, stage.shape, stage.range, stage.axes, stage.body, stage.origin
    return Map(*head, loops=stage.loops)


def _groups(outputs: Iterable[Stage]) -> list[list[Stage]]:
    """Outputs of one size that read the same input are computed together, so that they share work."""
    groups: list[list[Stage]] = []
    for output in outputs:
        fitting = (
            group
            for group in groups
            if len(group) < _MOST_OUTPUTS
            and all(isinstance(stage, Map) for stage in (group[0], output))
            and list(looped_axes(group[0]).values()) == list(looped_axes(output).values())
            and _inputs_of(group[0]) & _inputs_of(output)
        )
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(output)
    return groups


def _inputs_of(stage: Stage) -> set[Input]:
    found, seen = set(), {stage}
    pending = [stage]
    while pending:
        for buffer in (load.value for load in loads(*pending.pop().roots)):
            if isinstance(buffer, Input):
                found.add(buffer)
            elif isinstance(buffer, Stage) and buffer not in seen:
                seen.add(buffer)
                pending.append(buffer)
    return found

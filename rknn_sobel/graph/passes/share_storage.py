"""Finds the stages that overwrite another, so that ``y[t] = row`` in a loop costs a row and not an array."""

from __future__ import annotations

from collections.abc import Mapping

from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import Buffer, loads
from rknn_sobel.graph.stages import Carry, Scatter, Stage, State


def share_storage(graph: Graph, times: Mapping[Stage, int] | None = None) -> dict[Buffer, Stage]:
    """The stage in whose memory each of some others lies. All these are stored densely, in their own dtype.

    A stage whose ``copied`` array has the same home has nothing to copy. ``times`` says when each stage is
    computed, if not in the graph's order.
    """
    time = times or {stage: at for at, stage in enumerate(graph.all_stages)}
    states = {stage.name: stage for stage in graph.stages if isinstance(stage, State)}
    homes: dict[Buffer, Stage] = {s: states[s.state] for s in graph.stages if isinstance(s, Carry)}
    # The loops in whose every round an array has new contents.
    scopes = {stage: stage.loops[: -1 if stage in homes else None] for stage in graph.stages}
    scopes |= {states[stage.state]: stage.loops for stage in graph.stages if isinstance(stage, Carry)}
    carries = {states[s.state]: s for s in graph.stages if isinstance(s, Carry)}
    for stage in graph.stages:
        base = stage.copied
        is_inner_state = isinstance(stage, State) and bool(stage.loops)
        if not (isinstance(stage, Scatter) or is_inner_state) or not isinstance(
            base, Scatter | State | Carry
        ):
            continue
        home = homes.get(base, base)
        is_last = all(time[reader] < time[stage] for reader in graph.readers(base) if reader is not stage)
        is_read = any(load.value is base for load in loads(*stage.roots[1:]))
        result = carries[stage] if isinstance(stage, State) else stage
        is_swapped = any(isinstance(r, Carry) and homes[r] is not home for r in graph.readers(result))
        if (
            scopes[base] == stage.loops
            and is_last
            and not is_read
            and not (is_swapped and isinstance(home, State))
        ):
            homes[stage] = homes[result] = home
    return homes

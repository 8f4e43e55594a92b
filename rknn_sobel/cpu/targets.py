"""Which of an architecture's instruction sets a graph is built for."""

from __future__ import annotations

import functools
from pathlib import Path

from rknn_sobel.graph import Graph, Map
from rknn_sobel.graph.ir import FLOAT16, FLOAT32
from rknn_sobel.targets import ARCHES, InstructionSet

Target = InstructionSet
TARGETS = {name: arch.instruction_sets for name, arch in ARCHES.items()}
_LEAST_NORMAL_STEP = -126


def targets_for(graph: Graph, arch: str, portable: bool) -> tuple[list[Target], Target]:
    """The targets of the fast schedules, best first, and the target that every CPU in question has."""
    row = ARCHES[arch]
    base, *better = row.instruction_sets
    if row.keeps_denormals and _may_meet_denormals(graph):
        return [], row.keeps_denormals
    has_half = any(expr.dtype == FLOAT16 for expr in graph.exprs)
    fast = [target for target in reversed(better) if has_half or not target.native_half]
    if not portable:
        best = next((target for target in fast if target.flags <= _host_flags()), base)
        return [best], best
    return [*fast, base] if row.tunes_baseline else fast, base


def _may_meet_denormals(graph: Graph) -> bool:
    arithmetic = (expr for expr in graph.exprs if expr.op not in ("load", "saturate", "cast", "where"))
    values = (value for expr in arithmetic for value in (expr, *expr.args))
    tested = (expr.args[0] for expr in graph.exprs if expr.op == "cast" and expr.dtype.itemsize == 8)
    return any(v.dtype == FLOAT32 and v.exact.step < _LEAST_NORMAL_STEP for v in (*values, *tested)) or any(
        not isinstance(stage, Map) and stage.dtype == FLOAT32 for stage in graph.stages
    )


@functools.cache
def _host_flags() -> frozenset[str]:
    try:
        with Path("/proc/cpuinfo").open() as lines:
            return frozenset(
                next((row for row in lines if row.startswith(("flags", "Features"))), "").split()
            )
    except OSError:
        return frozenset()

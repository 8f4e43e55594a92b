"""The instruction sets that kernels are built for. csrc/cpu/level.c picks among them at run time."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

from rknn_sobel.graph import Graph
from rknn_sobel.graph.ir import FLOAT16, FLOAT32


@dataclass(frozen=True)
class Target:
    name: str
    level: int  # what rs_cpu_level() must reach
    halide: str
    vector_bytes: int
    native_half: bool = False
    flags: frozenset[str] = frozenset()  # as /proc/cpuinfo has them

    @property
    def is_x86(self) -> bool:
        return self.halide.startswith("x86")

    @property
    def is_armhf(self) -> bool:
        return self.halide.startswith("arm-32")

    @property
    def converts_half(self) -> bool:
        return self.native_half or "f16c" in self.halide


_AVX2 = "x86-64-linux-sse41-avx-f16c-fma-avx2"
_AVX512 = f"{_AVX2}-avx512-avx512_skylake-avx512_cannonlake"

# The first of each runs everywhere. AVX-512 is used only with VBMI, whose byte shuffles split RGB.
TARGETS = {
    "x86_64": (
        Target("sse41", 0, "x86-64-linux-sse41", 16),
        Target("avx2", 1, _AVX2, 32, flags=frozenset({"avx2", "fma", "f16c"})),
        Target("avx512", 2, _AVX512, 64, flags=frozenset({"avx512vbmi", "avx512ifma", "avx512vl"})),
    ),
    "aarch64": (
        Target("neon", 0, "arm-64-linux", 16),
        Target("fp16", 1, "arm-64-linux-arm_fp16", 16, native_half=True, flags=frozenset({"asimdhp"})),
    ),
    "armhf": (Target("neon", 0, "arm-32-linux", 16),),
}
_ARMHF_WITHOUT_NEON = Target("vfp", 0, "arm-32-linux-no_neon", 16)
_LEAST_NORMAL_STEP = -126


def targets_for(graph: Graph, arch: str, portable: bool) -> tuple[list[Target], Target]:
    """The targets of the fast schedules, best first, and the target of the schedule that serves any size."""
    base, *better = TARGETS[arch]
    if arch == "armhf" and _may_meet_denormals(graph):  # 32-bit NEON flushes them to zero
        return [], _ARMHF_WITHOUT_NEON
    has_half = any(expr.dtype == FLOAT16 for expr in graph.exprs)
    fast = [target for target in reversed(better) if has_half or not target.native_half]
    if not portable:
        return [next((target for target in fast if target.flags <= _host_flags()), base)], base
    return fast if arch == "x86_64" else [*fast, base], base


def _may_meet_denormals(graph: Graph) -> bool:
    arithmetic = (expr for expr in graph.exprs if expr.op not in ("load", "saturate", "cast", "where"))
    values = (value for expr in arithmetic for value in (expr, *expr.args))
    tested = (expr.args[0] for expr in graph.exprs if expr.op == "cast" and expr.dtype.itemsize == 8)
    return any(v.dtype == FLOAT32 and v.exact.step < _LEAST_NORMAL_STEP for v in (*values, *tested)) or any(
        stage.kind != "map" and stage.dtype == FLOAT32 for stage in graph.stages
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

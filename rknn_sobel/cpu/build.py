"""Building graphs into objects, through the cache."""

from __future__ import annotations

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rknn_sobel.codegen import host
from rknn_sobel.cpu.targets import Target, targets_for
from rknn_sobel.errors import BuildError
from rknn_sobel.graph import Graph
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import PACKAGE, digest_of, resource
from rknn_sobel.support.templates import render

# The code is in vectors already, and no sum or product may be fused or regrouped.
_FLAGS = (
    *("-w", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno", "-fno-vectorize"),
    *("-fno-slp-vectorize", "-fno-unroll-loops", "-fomit-frame-pointer", "-fno-stack-protector"),
    # Or a vector that lies within a longer one, which was loaded before, is cut from that byte by byte.
    *("-mllvm", "-enable-gvn-memdep=false"),
)


def flags_for(target: Target) -> list[str]:
    # LLVM's own way with three channels of bytes predates VBMI's shuffles, and takes three times as many.
    shuffles = ["-mllvm", "-lower-interleaved-accesses=false"] if "avx512vbmi" in target.flags else []
    return [f"-mcpu={target.cpu}", *_FLAGS, *shuffles]


@functools.cache
def fingerprint() -> str:
    """Changes whenever the same graph might be built into other code."""
    sources = [PACKAGE / name for name in ("cpu", "codegen", "graph", "targets.py")]
    return digest_of([*sources, resource("csrc/cpu"), resource("csrc/include/rs_arith.h")])


def link_args(graphs: Sequence[Graph], arch: str = "host", portable: bool = True) -> list[str]:
    """What to add to a link so that it has ``rs_cpu.h``'s functions, with a kernel for each graph.

    Unless ``portable``, the fast code is for this machine's kind of CPU alone, which is quicker to build.
    """
    machine = toolchain.resolve_arch(arch)
    portable = portable or machine != toolchain.resolve_arch()
    targets = [targets_for(graph, machine, portable) for graph in graphs]
    keys = [_key(graph, machine, *chosen) for graph, chosen in zip(graphs, targets, strict=True)]
    folders = [
        cached("cpu", [key], functools.partial(_build_kernel, graph, key, machine, *chosen))
        for graph, key, chosen in zip(graphs, keys, targets, strict=True)
    ]
    table = cached("cpu", [keys], functools.partial(_build_table, keys, folders, machine))
    runtime = cached("cpu", [fingerprint(), machine], functools.partial(_build_runtime, machine))
    objects = [
        path for folder in dict.fromkeys([*folders, table, runtime]) for path in sorted(folder.glob("*.o"))
    ]
    return [*map(str, objects), "-lm", "-lpthread"]


def _key(graph: Graph, arch: str, fast: list[Target], fallback: Target) -> str:
    text = repr([str(graph), arch, [target.name for target in (*fast, fallback)], fingerprint()])
    return f"rs_{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _build_kernel(
    graph: Graph, name: str, arch: str, fast: list[Target], fallback: Target, folder: Path
) -> None:
    from rknn_sobel.cpu.schedule import schedules
    from rknn_sobel.cpu.source import source_of

    def size(name: str) -> str:
        return f"(int64_t)sizes[{graph.sizes.index(name)}]"

    plans = schedules(graph, fast, fallback)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(_build_tables, graph, name, arch, folder)] if graph.tables else []
        for at, plan in enumerate(plans):
            (source := folder / f"{at}.c").write_text(source_of(plan, f"{name}_{at}", f"{name}_table_"))
            jobs.append(pool.submit(_compile, source, arch, folder, *flags_for(plan.target)))
        try:
            for job in jobs:
                job.result()
        except toolchain.LimitError as error:
            pool.shutdown(cancel_futures=True)
            origin, count = Counter(expr.origin for expr in graph.exprs).most_common(1)[0]
            raise BuildError(
                f"{origin}: {error}. This line makes {count} of {graph.op.name}'s {len(graph.exprs)} "
                "operations. Write it on whole arrays, with fewer unrolled rounds, or use --backend numpy."
            ) from None
    choices = [(plan.target.level, [host.dim(dim, size) for dim in plan.requirements]) for plan in plans]
    (folder / "kernel.h").write_text(
        render(__package__, "kernel.h.j2", name=name, graph=graph, choices=choices)
    )


def _build_tables(graph: Graph, name: str, arch: str, folder: Path) -> None:
    for at, table in enumerate(graph.tables):
        (folder / f"table{at}.bin").write_bytes(table.values.tobytes())
    (folder / "tables.c").write_text(render(__package__, "tables.c.j2", name=name, tables=graph.tables))
    _compile(folder / "tables.c", arch, folder)


def _build_table(names: list[str], folders: list[Path], arch: str, folder: Path) -> None:
    kernels = [(home / "kernel.h").read_text() for home in dict.fromkeys(folders)]
    (folder / "table.c").write_text(render(__package__, "table.c.j2", names=names, kernels=kernels))
    _compile(folder / "table.c", arch, folder)


def _build_runtime(arch: str, folder: Path) -> None:
    for source in sorted(resource("csrc/cpu").glob("*.c")):
        _compile(source, arch, folder)


def _compile(source: Path, arch: str, folder: Path, *flags: str) -> None:
    includes = [f"-I{resource(name)}" for name in ("csrc/cpu", "csrc/include")]
    output = folder / f"{source.stem}.o"
    toolchain.cc(["-O2", "-g0", "-fPIC", *flags, *includes, "-c", source, "-o", output], arch, limited=True)

"""Building graphs into objects, through the cache."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import json
from collections.abc import Sequence
from pathlib import Path

from rknn_sobel.codegen import host
from rknn_sobel.cpu import access
from rknn_sobel.cpu.schedule import schedules
from rknn_sobel.cpu.targets import Target, targets_for
from rknn_sobel.errors import ToolMissingError
from rknn_sobel.graph import Graph
from rknn_sobel.spec import Dim
from rknn_sobel.support import toolchain
from rknn_sobel.support.cache import cached
from rknn_sobel.support.files import PACKAGE, digest_of, resource
from rknn_sobel.support.templates import render

_MEMORY_COST = 8  # of storing an element, in the units of access.cost


@functools.cache
def fingerprint() -> str:
    """Changes whenever the same graph might be built into other code."""
    sources = [*(PACKAGE / name for name in ("cpu", "codegen", "graph")), PACKAGE / "targets.py"]
    sources += [resource("csrc/cpu"), resource("csrc/include/rs_arith.h")]
    halide = importlib.util.find_spec("halide")
    home = Path(halide.origin or "").parent.parent if halide else PACKAGE
    return json.dumps([digest_of(sources), sorted(path.name for path in home.glob("halide-*"))])


def link_args(graphs: Sequence[Graph], arch: str = "host", portable: bool = True) -> list[str]:
    """What to add to a link so that it has ``rs_cpu.h``'s functions, with a kernel for each graph.

    Unless ``portable``, the fast code is for this machine's kind of CPU alone, which is quicker to build.
    """
    machine = toolchain.resolve_arch(arch)
    portable = portable or machine != toolchain.resolve_arch()
    targets = [targets_for(graph, machine, portable) for graph in graphs]
    keys = [_key(graph, machine, *chosen) for graph, chosen in zip(graphs, targets, strict=True)]
    folders = [
        cached("cpu", [key], functools.partial(_build_kernel, graph, key, *chosen))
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


def _build_kernel(graph: Graph, name: str, fast: list[Target], fallback: Target, folder: Path) -> None:
    if importlib.util.find_spec("halide") is None:
        raise ToolMissingError(
            "the 'cpu' backend needs Halide, which has wheels for x86-64 alone. Build the plugin there with "
            "--arch aarch64, or use --backend numpy."
        )
    from rknn_sobel.cpu.pipeline import compile_object

    def size(name: str) -> str:
        return f"(int64_t)sizes[{graph.sizes.index(name)}]"

    pipelines = []
    for at, schedule in enumerate(schedules(graph, fast, fallback)):
        compile_object(schedule, f"{name}_{at}", folder / f"{at}.o")
        pipelines.append(
            {
                "text": str(schedule),
                "level": schedule.target.level,
                "requirements": [host.dim(dim, size) for dim in schedule.requirements],
                "outputs": [
                    (
                        schedule.outputs.index(stage),
                        [host.dim(n, size) for n in reversed(step.extents.values())],
                    )
                    for step in schedule.steps
                    for stage in step.stages
                    if stage in schedule.outputs
                ],
            }
        )
    work = [
        (
            host.dim(Dim.product(stage.domain.values()), size),
            access.cost(stage.body) + _MEMORY_COST,
        )
        for stage in graph.all_stages
    ]
    text = render(__package__, "kernel.h.j2", name=name, graph=graph, pipelines=pipelines, work=work)
    (folder / "kernel.h").write_text(text)


def _build_table(names: list[str], folders: list[Path], arch: str, folder: Path) -> None:
    kernels = [(home / "kernel.h").read_text() for home in dict.fromkeys(folders)]
    (folder / "table.c").write_text(render(__package__, "table.c.j2", names=names, kernels=kernels))
    _compile(folder / "table.c", arch, folder)


def _build_runtime(arch: str, folder: Path) -> None:
    for source in sorted(resource("csrc/cpu").glob("*.c")):
        _compile(source, arch, folder)


def _compile(source: Path, arch: str, folder: Path) -> None:
    includes = [f"-I{resource(name)}" for name in ("csrc/cpu", "csrc/include")]
    toolchain.cc(["-O2", "-g0", "-fPIC", *includes, "-c", source, "-o", folder / f"{source.stem}.o"], arch)

"""The body of a kernel's entry point: its routes, their arrays in the workspace, and their sweeps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from rknn_sobel.ascend.compiler import Route, Schedule, TilePlan
from rknn_sobel.ascend.compiler.storage import stored_bytes
from rknn_sobel.ascend.writer.interface import Interface
from rknn_sobel.codegen.dialects import ASCEND_KERNEL
from rknn_sobel.graph.stages import Loop, in_loops
from rknn_sobel.spec import Dim


class Entry:
    """``runs`` has the statements that run each sweep."""

    def __init__(
        self, schedule: Schedule, interface: Interface, runs: Mapping[TilePlan, Sequence[str]]
    ) -> None:
        self._schedule, self._interface, self._runs = schedule, interface, runs

    @property
    def lines(self) -> list[str]:
        if len(self._schedule.plans) == 1:
            return list(self._runs[self._schedule.plans[0]])
        first, *others = self._schedule.routes
        if not others:
            return list(self._route(first))
        condition = " && ".join(f"{self._size(length)} <= {most}" for length, most in first.limits.items())
        short, long = (_indented(self._route(route)) for route in (first, *others))
        return [f"if ({condition}) {{", *short, "} else {", *long, "}"]

    def _size(self, dim: Dim) -> str:
        fields = {name: f"tilingData.{field.name}" for name, field in self._interface.size_fields.items()}
        return ASCEND_KERNEL.index(dim, (fields | self._interface.counters).__getitem__).text

    def _route(self, route: Route) -> Iterator[str]:
        arrays = self._interface.memory
        for stage, home in route.stored.items():
            size = f"int64_t{{{stored_bytes(stage.dtype)}}} * ({self._size(Dim.product(stage.shape))})"
            address = f"TakeWorkspace(workspace, {size})" if home is stage else arrays[home.name].argument
            yield f"[[maybe_unused]] GM_ADDR {arrays[stage.name].argument} = {address};"
        yield from self._steps(in_loops(route.plans, lambda plan: plan.sweep.outputs[0].loops))

    def _steps(self, steps: Sequence[TilePlan | Loop[TilePlan]]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Loop):
                name, count = (
                    self._interface.counters[step.counter],
                    self._interface.graph.builder.extents[step.counter],
                )
                yield f"for (int32_t {name} = 0; {name} < {self._size(count)}; ++{name}) {{"
                yield from _indented(self._steps(step.body))
            else:
                yield from ("{", *_indented(iter([*self._runs[step], "EndSweep(pipe);"])))
            yield "}"


def _indented(lines: Iterator[str]) -> list[str]:
    return [f"    {line}" for line in lines]

"""A converted model and its plugins in Rockchip's runtime: does it load, run, and give true values?"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rknn_sobel.deploy import kernels, outputs, sizes
from rknn_sobel.deploy.attempt import Attempt, converted_sample
from rknn_sobel.deploy.kernels import KernelCheck, Result
from rknn_sobel.deploy.outputs import OutputCheck
from rknn_sobel.deploy.plugins import BuiltPlugin
from rknn_sobel.deploy.source import Case
from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.rknn import board
from rknn_sobel.rknn.board.runner import NPU_WARNING
from rknn_sobel.rknn.converter.toolkit import Toolkit
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.support.files import StrPath

NO_RUNTIME = (
    "that the model loads and runs in Rockchip's runtime, and the values of its CPU layers there. "
    f"Name a librknnrt.so with --runtime or {locate.RUNTIME_VARIABLE}."
)
_FAILED_LAYER = re.compile(
    r"Unsupport CPU op: (\w+)|Op type:\w+, name: (?:\w+:)?(\S+?),? fallback cpu failed"
)


@dataclass(frozen=True)
class Trial:
    """``checks`` compares the outputs where they are true: on a board, or with no NPU job."""

    description: str
    is_mock: bool
    failure: board.BoardError | None = None
    used_mock_npu: bool = False
    checks: list[OutputCheck] = field(default_factory=list)
    kernels: list[KernelCheck] = field(default_factory=list)

    @property
    def bad_kernels(self) -> list[KernelCheck]:
        return [each for each in self.kernels if each.result in (Result.WRONG, Result.FAILS)]

    @property
    def summary(self) -> str:
        if self.failure:
            return f"It failed in {self.description}."
        right = sum(len(each.layers) for each in self.kernels if each.result is Result.RIGHT)
        total = sum(len(each.layers) for each in self.kernels)
        shown = [f"{check.name} is {check}" for check in self.checks]
        shown += [f"{right} of {total} CPU layers give the simulator's values there"] if total else []
        return f"It ran in {self.description}{''.join(f'; {each}' for each in shown)}."


def choose_runtime(given: StrPath | None) -> tuple[board.RuntimeInfo | None, str]:
    """The runtime; or None, and what cannot be checked for that. One that is given must be able to run."""
    path = (
        given or locate.named_runtime() or (locate.BOARD_RUNTIME if locate.BOARD_RUNTIME.exists() else None)
    )
    if path is None:
        return None, NO_RUNTIME
    runtime = board.inspect_runtime(path)
    if runtime.is_standin:
        raise InputError(f"{path}: is the stand-in, which runs no .rknn file. Name a real librknnrt.so.")
    try:
        board.choose_machine(runtime)
    except ToolMissingError as error:
        if given:
            raise
        return None, f"the model in {runtime}, as {error}"
    return runtime, ""


def plugins_for(runtime: board.RuntimeInfo, built: Sequence[BuiltPlugin]) -> list[Path]:
    """The bundle's plugins, built for this runtime's CPU. With no OpenCL here, a GPU plugin's CPU twin."""
    machine = board.choose_machine(runtime)
    if machine.qemu and not machine.python and any(each.backend == "numpy" for each in built):
        raise ToolMissingError(
            f"a numpy plugin needs an {machine.arch} Python. {board.machine.NEEDS_A_SYSROOT}"
        )
    twin = {"opencl": "cpu"} if machine.qemu and not machine.has_opencl else {}
    return [build_plugin(e.op, twin.get(e.backend, e.backend), runtime.arch, None, e.nodes) for e in built]


def run(
    attempt: Attempt, cases: Sequence[Case], runtime: board.RuntimeInfo, plugins: list[Path], toolkit: Toolkit
) -> Trial:
    machine = board.choose_machine(runtime)
    description = f"{runtime} ({runtime.arch}) {machine}"
    checks: list[OutputCheck] = []
    used_mock_npu = False
    for plan, case in zip(attempt.plans, cases, strict=True):
        shapes = [tuple(shape) for shape in sizes.input_shapes(plan.prepared)] if len(cases) > 1 else []
        try:
            with board.Board(attempt.job.rknn_file, runtime.path, plugins, input_shapes=shapes) as loaded:
                results = loaded.run(*converted_sample(plan.prepared, case.sample))
        except board.BoardError as error:
            if error.stage in ("start", "runtime"):
                raise
            return Trial(description, machine.mock_npu, error)
        if NPU_WARNING in loaded.warnings:
            used_mock_npu = True
        else:
            checks += outputs.compare(case.expected, results, [], case.sensitivities, plan.paddings)
    is_proven = not used_mock_npu and all(
        check.error <= outputs.GOOD and not check.is_inexact for check in checks
    )
    tried = [] if is_proven else kernels.check(attempt.job, attempt.layer_errors, toolkit, runtime, plugins)
    return Trial(description, machine.mock_npu, None, used_mock_npu, checks, tried)


def nodes_in_log(attempt: Attempt, failure: board.BoardError) -> list[str]:
    """The nodes that the runtime's own log blames."""
    blamed = _FAILED_LAYER.findall(failure.log.read_text(errors="replace"))
    layers = [
        layer
        for layer in attempt.layers
        if layer.target != "NPU"
        and any(layer.op_type == kind or layer.name == name for kind, name in blamed[:1])
    ]
    return [node for node in map(attempt.node_of, layers) if node]

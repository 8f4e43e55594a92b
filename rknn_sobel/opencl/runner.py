"""Running a graph's program with pyopencl."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from rknn_sobel.errors import BuildError, RunError
from rknn_sobel.graph import Binding, Graph
from rknn_sobel.opencl.devices import describe, type_of
from rknn_sobel.opencl.generator import generate
from rknn_sobel.opencl.program import BUILD_OPTIONS, FORCED_OPTIONS, Argument, DeviceType, Program, Scratch
from rknn_sobel.spec import Shape
from rknn_sobel.spec.signature import evaluate_shape
from rknn_sobel.support import cache
from rknn_sobel.support.forks import claim_opencl

_FLAGS = cl.mem_flags
_CHANGING = ("input", "output", "counter")
_MOST_QUEUED = 1024  # launches; a driver keeps each in memory until it has run


@dataclass
class _Ready:
    """A launch's kernel, and its global and local size."""

    kernel: cl.Kernel
    arguments: list[tuple[int, Argument]]  # by position: those that change from call to call, or within one
    sizes: tuple[Shape, Shape | None]


class Runner:
    """``device_type`` and ``shared_memory`` default to the device's own. Any choice gives NumPy's results."""

    def __init__(
        self,
        graph: Graph,
        device: cl.Device,
        device_type: DeviceType | None = None,
        shared_memory: bool | None = None,
    ) -> None:
        claim_opencl()
        self.graph, self.device = graph, device
        self._type = device_type or type_of(device)
        self._shared_memory = bool(device.host_unified_memory) if shared_memory is None else shared_memory
        self.program = generate(graph, device_type=self._type)
        if self.program.float64 and "cl_khr_fp64" not in device.extensions.split():
            raise self.program.float64_refusal()
        self._lock = threading.Lock()  # kernels hold their arguments, and buffers their contents
        self._buffers: dict[tuple[str, int], cl.Buffer] = {}
        self._binding: Binding | None = None
        self._kernels: dict[str, cl.Kernel] = {}
        self._ready: list[_Ready] = []
        with self._errors():
            self._queue = cl.CommandQueue(_context(device))
            self._create_kernels(self.program)

    def __call__(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], binding: Binding) -> None:
        claim_opencl()
        with self._lock, self._errors():
            program = self.program.for_sizes(binding.sizes)
            if binding is not self._binding:
                self._prepare(program, binding)
            tensors = {
                "input": [self._input(at, inputs) for at in range(len(inputs))],
                "output": [self._output(at, array) for at, array in enumerate(outputs)],
            }
            try:
                self._enqueue(program.order(binding.sizes), tensors)
                for array, buffer in zip(outputs, tensors["output"], strict=True):
                    # Where the buffer is the array, this copies nothing, and only makes the result visible.
                    cl.enqueue_copy(self._queue, array, buffer, is_blocking=False)
            finally:
                self._queue.finish()

    def _enqueue(self, order: Iterator[tuple[int, list[int]]], tensors: dict[str, list[cl.Buffer]]) -> None:
        for queued, (number, counters) in enumerate(order, 1):
            ready = self._ready[number]
            for position, argument in ready.arguments:
                kind, index = argument.kind, argument.index
                value = np.int32(counters[index]) if kind == "counter" else tensors[kind][index]
                ready.kernel.set_arg(position, value)
            cl.enqueue_nd_range_kernel(self._queue, ready.kernel, *ready.sizes)
            if queued % _MOST_QUEUED == 0:
                self._queue.finish()

    def _create_kernels(self, program: Program) -> None:
        if program.launches[0].name not in self._kernels:
            built = _build(self.device, program.source)
            self._kernels |= {launch.name: cl.Kernel(built, launch.name) for launch in program.launches}

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise RunError(
                f"{self.graph.op.name}: {str(error).splitlines()[0]} on {describe(self.device)}. "
                "Try a smaller input, or another device."
            ) from error

    def _prepare(self, program: Program, binding: Binding) -> None:
        """Set all that stays the same from call to call, for as long as the shapes do."""
        self._binding, self._ready = None, []
        self._create_kernels(program)
        values: dict[str, Sequence[Any]] = {
            "scratch": [self._scratch(at, scratch, binding) for at, scratch in enumerate(program.scratch)],
            "size": list(binding.sizes.values()),
            "param": binding.params,
        }
        for launch in program.launches:
            kernel = self._kernels[launch.name]
            for position, argument in enumerate(launch.arguments):
                value = values[argument.kind][argument.index] if argument.kind in values else 0
                if argument.dtype is not None:
                    kernel.set_arg(position, argument.dtype.type(value))
                elif argument.kind == "scratch":
                    kernel.set_arg(position, value)
            work = launch.work[self._type]
            largest: Any = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
            group = work.local_size if math.prod(work.local_size) <= largest else None
            changing = [item for item in enumerate(launch.arguments) if item[1].kind in _CHANGING]
            self._ready.append(
                _Ready(kernel, changing, (evaluate_shape(work.global_size, binding.sizes), group))
            )
        self._binding = binding

    def _input(self, at: int, inputs: Sequence[np.ndarray]) -> cl.Buffer:
        array = inputs[at]
        # OpenCL leaves it undefined what buffers do whose host memory overlaps.
        if self._shared_memory and not any(np.may_share_memory(array, other) for other in inputs[:at]):
            return cl.Buffer(self._queue.context, _FLAGS.READ_ONLY | _FLAGS.USE_HOST_PTR, hostbuf=array)
        buffer = self._reused(("input", at), array.nbytes)
        cl.enqueue_copy(self._queue, buffer, array)
        return buffer

    def _output(self, at: int, array: np.ndarray) -> cl.Buffer:
        if self._shared_memory:
            return cl.Buffer(self._queue.context, _FLAGS.READ_WRITE | _FLAGS.USE_HOST_PTR, hostbuf=array)
        return self._reused(("output", at), array.nbytes)

    def _scratch(self, at: int, scratch: Scratch, binding: Binding) -> cl.Buffer:
        buffer = self._reused(("scratch", at), scratch.size.evaluate(binding.sizes))
        if scratch.data:
            cl.enqueue_copy(self._queue, buffer, scratch.data)
        return buffer

    def _reused(self, key: tuple[str, int], size: int) -> cl.Buffer:
        """The last call's buffer, if it has this size."""
        if key not in self._buffers or self._buffers[key].size != size:
            self._buffers.pop(key, None)
            self._buffers[key] = cl.Buffer(self._queue.context, _FLAGS.READ_WRITE, size)
        return self._buffers[key]


@functools.cache
def _context(device: cl.Device) -> cl.Context:
    return cl.Context([device])


@functools.lru_cache(maxsize=64)
def _build(device: cl.Device, source: str) -> cl.Program:
    # oclgrind 21.10 widens a vector's true to 255, not 1, in an instruction that only the optimiser makes.
    plain = " -cl-opt-disable" if device.platform.name == "Oclgrind" else ""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers log every build
            return cl.Program(_context(device), source).build(f"{BUILD_OPTIONS} {FORCED_OPTIONS}{plain}")
    except cl.Error as error:
        log = cache.log_path("opencl")
        log.write_text(f"{error}\n\n{source}")
        raise BuildError(
            f"the OpenCL compiler of {describe(device)} failed: see {log}. "
            "Try another device, or --backend cpu."
        ) from error

"""Running a graph's program with pyopencl."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from rknn_sobel.errors import BuildError, RunError
from rknn_sobel.graph import Binding, Graph
from rknn_sobel.opencl.devices import describe, type_of
from rknn_sobel.opencl.generator import generate
from rknn_sobel.opencl.program import BUILD_OPTIONS, FORCED_OPTIONS, Argument, DeviceType, Launch
from rknn_sobel.spec.signature import evaluate_shape
from rknn_sobel.support import cache

_FLAGS = cl.mem_flags


class Runner:
    """``device_type`` and ``shared_memory`` default to the device's own; any choice gives the same results."""

    def __init__(
        self,
        graph: Graph,
        device: cl.Device,
        device_type: DeviceType | None = None,
        shared_memory: bool | None = None,
    ) -> None:
        self.graph, self.device = graph, device
        self._type = device_type or type_of(device)
        self._shared_memory = bool(device.host_unified_memory) if shared_memory is None else shared_memory
        self.program = generate(graph, device_type=self._type)
        if self.program.float64 and "cl_khr_fp64" not in device.extensions.split():
            raise self.program.float64_refusal()
        self._lock = threading.Lock()  # kernels hold their arguments, and buffers their contents
        self._buffers: dict[object, cl.Buffer] = {}
        with self._errors():
            self._queue = cl.CommandQueue(_context(device))
            built = _build(device, self.program.source)
            self._kernels = [cl.Kernel(built, launch.name) for launch in self.program.launches]
            query = cl.kernel_work_group_info.WORK_GROUP_SIZE
            self._largest_groups = [kernel.get_work_group_info(query, device) for kernel in self._kernels]

    def __call__(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray], binding: Binding) -> None:
        with self._lock, self._errors():
            try:
                buffers = {
                    "input": [self._input(at, inputs) for at in range(len(inputs))],
                    "output": [self._output(at, array) for at, array in enumerate(outputs)],
                    "scratch": [self._scratch(at, binding) for at in range(len(self.program.scratch))],
                }
                for at, launch in enumerate(self.program.launches):
                    self._enqueue(at, launch, buffers, binding)
                for array, buffer in zip(outputs, buffers["output"], strict=True):
                    # Where the buffer is the array, this copies nothing, and only makes the result visible.
                    cl.enqueue_copy(self._queue, array, buffer, is_blocking=False)
            finally:
                self._queue.finish()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except cl.Error as error:
            raise RunError(
                f"{self.graph.op.name}: {str(error).splitlines()[0]} on {describe(self.device)}. "
                "Try a smaller input, or another device."
            ) from error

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
            return cl.Buffer(self._queue.context, _FLAGS.WRITE_ONLY | _FLAGS.USE_HOST_PTR, hostbuf=array)
        return self._reused(("output", at), array.nbytes)

    def _scratch(self, at: int, binding: Binding) -> cl.Buffer:
        scratch = self.program.scratch[at]
        is_new = at not in self._buffers
        buffer = self._reused(at, scratch.size.evaluate(binding.sizes))
        if is_new and scratch.data:
            cl.enqueue_copy(self._queue, buffer, scratch.data)
        return buffer

    def _reused(self, key: object, size: int) -> cl.Buffer:
        """The last call's buffer, if it has this size."""
        if key not in self._buffers or self._buffers[key].size != size:
            self._buffers.pop(key, None)
            self._buffers[key] = cl.Buffer(self._queue.context, _FLAGS.READ_WRITE, size)
        return self._buffers[key]

    def _enqueue(
        self, at: int, launch: Launch, buffers: dict[str, list[cl.Buffer]], binding: Binding
    ) -> None:
        kernel, work = self._kernels[at], launch.work[self._type]
        for position, argument in enumerate(launch.arguments):
            kernel.set_arg(position, self._value(argument, buffers, binding))
        group = work.local_size if np.prod(work.local_size) <= self._largest_groups[at] else None
        cl.enqueue_nd_range_kernel(
            self._queue, kernel, evaluate_shape(work.global_size, binding.sizes), group
        )

    def _value(self, argument: Argument, buffers: dict[str, list[cl.Buffer]], binding: Binding) -> Any:
        if argument.dtype is None:
            return buffers[argument.kind][argument.index]
        if argument.kind == "size":
            return argument.dtype.type(binding.sizes[self.graph.sizes[argument.index]])
        return argument.dtype.type(binding.params[argument.index] if argument.kind == "param" else 0)


@functools.cache
def _context(device: cl.Device) -> cl.Context:
    return cl.Context([device])


@functools.lru_cache(maxsize=64)
def _build(device: cl.Device, source: str) -> cl.Program:
    try:
        return cl.Program(_context(device), source).build(f"{BUILD_OPTIONS} {FORCED_OPTIONS}")
    except cl.Error as error:
        log = cache.log_path("opencl")
        log.write_text(f"{error}\n\n{source}")
        raise BuildError(
            f"the OpenCL compiler of {describe(device)} failed: see {log}. Try another device, or --backend cpu."
        ) from error

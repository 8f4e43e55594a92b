"""The OpenCL calls that a hand-written GPU op needs, on the runtime's own context, queue and kernel."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Sequence
from typing import Any

import cffi
import numpy as np

from rknn_sobel.errors import InputError, RunError, ToolMissingError
from rknn_sobel.rknn.runtime.locate import OPENCL_NAMES

_ffi: Any = cffi.FFI()
_ffi.cdef(
    """
    void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status);
    int clReleaseMemObject(void *buffer);
    int clSetKernelArg(void *kernel, uint32_t index, size_t size, const void *value);
    int clGetKernelInfo(void *kernel, uint32_t name, size_t size, void *value, size_t *written);
    int clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t rank, const size_t *offset,
        const size_t *global_size, const size_t *local_size, uint32_t n_events, void *events, void *event);
    int clEnqueueReadBuffer(void *queue, void *buffer, uint32_t blocking, size_t offset, size_t size,
        void *host, uint32_t n_events, void *events, void *event);
    int clFinish(void *queue);
    """
)
# As rs_opencl_find has them. The last two are the stand-in's: the process itself, and a PC's loader.
_LIBRARIES = (*OPENCL_NAMES, None, "libOpenCL.so.1")
_CL_MEM_COPY_HOST_PTR = 1 << 5
_CL_KERNEL_NUM_ARGS = 0x1191
_CAUSES = {
    -5: "the device is out of resources",
    -38: "the kernel wants an array there",
    -51: "the kernel wants another type there",
    -53: "a size has 1 to 3 dimensions",
    -54: "local_size must divide global_size and fit the device",
}
# Duplicate contexts may share a kernel, and its arguments belong to whoever set them last.
_KERNEL_LOCK = threading.Lock()


@functools.cache
def _opencl() -> Any:
    # Handles from one driver crash another, so only what the runtime has loaded will do.
    for name in _LIBRARIES:
        with contextlib.suppress(OSError):
            if hasattr(library := _ffi.dlopen(name, _ffi.RTLD_NOW | _ffi.RTLD_NOLOAD), "clFinish"):
                return library
    raise ToolMissingError("the runtime has loaded no libOpenCL.so. Run: rknn-sobel doctor")


def finish(gpu: Any) -> None:
    """Wait for all that is queued. ``gpu`` is a ``rknn_gpu_op_context``."""
    _check(_opencl().clFinish(gpu.cl_command_queue), "clFinish")


def run_kernel(
    gpu: Any,
    global_size: int | Sequence[int],
    local_size: int | Sequence[int] | None,
    arguments: Sequence[Any],
) -> None:
    """See ``OpNode.run_kernel``."""
    cl, queue = _opencl(), gpu.cl_command_queue
    work = _sizes(global_size)
    group = _ffi.NULL if local_size is None else _sizes(local_size)
    if local_size is not None and len(group) != len(work):
        raise InputError("global_size and local_size must have the same number of dimensions.")
    wanted = _ffi.new("uint32_t *")
    _check(cl.clGetKernelInfo(gpu.cl_kernel, _CL_KERNEL_NUM_ARGS, 4, wanted, _ffi.NULL), "clGetKernelInfo")
    if wanted[0] != len(arguments):
        raise InputError(f"the kernel takes {wanted[0]} arguments, and was given {len(arguments)}.")

    with _KERNEL_LOCK, contextlib.ExitStack() as cleanup:
        results = []
        for index, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                buffer = _upload(gpu, argument)
                cleanup.callback(cl.clReleaseMemObject, buffer)
                value = _ffi.new("void *[1]", [buffer])
                if argument.flags.writeable:
                    results.append((buffer, argument))
            else:
                value = _ffi.from_buffer(_scalar(argument).tobytes())
            status = cl.clSetKernelArg(gpu.cl_kernel, index, _ffi.sizeof(value), value)
            _check(status, f"setting argument {index}")
        no_events = (0, _ffi.NULL, _ffi.NULL)
        status = cl.clEnqueueNDRangeKernel(
            queue, gpu.cl_kernel, len(work), _ffi.NULL, work, group, *no_events
        )
        _check(status, "starting the kernel")
        for buffer, array in results:
            host = _ffi.from_buffer(array)
            _check(
                cl.clEnqueueReadBuffer(queue, buffer, 1, 0, array.nbytes, host, *no_events), "reading back"
            )
        finish(gpu)


def _upload(gpu: Any, array: np.ndarray) -> Any:
    if array.flags.writeable and not array.flags.c_contiguous:
        raise InputError("an array that a kernel may write must be contiguous. Pass the whole array.")
    status, host = _ffi.new("int *"), _ffi.from_buffer(np.ascontiguousarray(array))
    buffer = _opencl().clCreateBuffer(gpu.cl_context, _CL_MEM_COPY_HOST_PTR, array.nbytes, host, status)
    _check(status[0], "clCreateBuffer")
    return buffer


def _scalar(value: Any) -> np.generic:
    if isinstance(value, np.generic):
        return value
    if isinstance(value, int | float):
        return np.int32(value) if isinstance(value, int) else np.float32(value)
    raise InputError(f"a kernel's argument must be an array or a number, not {value!r:.60}.")


def _sizes(size: int | Sequence[int]) -> Any:
    return _ffi.new("size_t[]", np.atleast_1d(size).tolist())


def _check(status: int, action: str) -> None:
    if status != 0:
        raise RunError(f"{action} gave OpenCL error {status}: {_CAUSES.get(status, 'see CL/cl.h')}.")

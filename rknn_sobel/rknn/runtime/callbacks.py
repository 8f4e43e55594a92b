"""A ``CustomOp``'s Python functions as C callbacks that survive the runtime's habits."""

from __future__ import annotations

import copy
import math
import numbers
import secrets
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import Error, InputError, RunError
from rknn_sobel.rknn.abi import DTYPES
from rknn_sobel.rknn.runtime.custom_op import CustomOp, OpNode
from rknn_sobel.rknn.runtime.ffi import abi, ffi

FAILED = -1
# The name of what the runtime passes, with NULL data, for an optional input that the node skips.
_PLACEHOLDER = b"empty_placeholder"


class _State:
    """What is kept for a node. ``status`` is what its ``init`` returned."""

    def __init__(self, node: OpNode, internal_ctx: int) -> None:
        self.node, self.internal_ctx = node, internal_ctx
        self.status = 0
        self.failure: BaseException | None = None
        # Duplicate contexts share the node, whose `context` belongs to one call at a time.
        self.lock = threading.RLock()


class Callbacks:
    """``init``, ``prepare``, ``compute`` and ``destroy`` with C's arguments. None of them raises.

    ``priv_data`` holds a key to a table, not a pointer, since the runtime may destroy it twice.
    Each failure goes to ``report``, as a ``RunError`` whose cause is what the callback raised.
    """

    def __init__(self, op: CustomOp, get_op_attr: Any, report: Callable[[BaseException], None]) -> None:
        self.op, self.get_op_attr, self._report = op, get_op_attr, report
        self._states: dict[int, _State] = {}
        self._thread = threading.local()

    def struct(self) -> tuple[Any, list[Any]]:
        """A filled ``rknn_custom_op *``, and the objects that must outlive every context that has it."""
        op, struct = self.op, ffi.new("rknn_custom_op *")
        struct.version = 1
        struct.op_type = op.op_type.encode()
        struct.target = abi.RKNN_TARGET_TYPE_CPU if op.cl_source is None else abi.RKNN_TARGET_TYPE_GPU
        kept = []
        for name in ("init", "compute", "destroy", *(["prepare"] if op.prepare else [])):
            # Without error=, cffi would answer an exception that escapes (Ctrl-C can) with 0.
            kept.append(ffi.callback(ffi.typeof(getattr(struct, name)), getattr(self, name), error=FAILED))
            setattr(struct, name, kept[-1])
        if op.cl_source is not None:
            kept.append(ffi.new("char[]", op.cl_source))
            struct.cl_kernel_source, struct.cl_source_size = kept[-1], len(op.cl_source) + 1
            struct.cl_kernel_name = op.cl_kernel_name.encode()
            struct.cl_build_options = op.cl_build_options.encode()
        return struct, kept

    def init(self, context: Any, *tensors: Any) -> int:
        # Registering again, or duplicating the context, runs init with no destroy in between.
        for key, state in list(self._states.items()):
            if key == _key(context) or (context.internal_ctx and state.internal_ctx == context.internal_ctx):
                self._end(key, context)
        # Random, so that it is no key of another op or plugin that this node had before.
        key = secrets.randbits(8 * ffi.sizeof("void *")) | 1
        context.priv_data = ffi.cast("void *", key)
        status = self._begin(key, context, tensors).status
        # Running after a failed GPU init crashes the runtime, so compute is left to fail.
        return 0 if self.op.cl_source is not None and status != CustomOp.SKIP else status

    def prepare(self, context: Any, *tensors: Any) -> int:
        return self._run("prepare", context, tensors)

    def compute(self, context: Any, *tensors: Any) -> int:
        on_gpu = context.target == abi.RKNN_TARGET_TYPE_GPU
        # The runtime answers a failed GPU compute by calling again for the CPU. That must not turn an
        # exception into a success.
        if getattr(self._thread, "raised_on_gpu", False) and not on_gpu:
            self._thread.raised_on_gpu = False
            return FAILED
        self._thread.reported = False
        status = self._run("compute", context, tensors)
        self._thread.raised_on_gpu = on_gpu and self._thread.reported
        return status

    def destroy(self, context: Any) -> int:
        # priv_data stays: a duplicate context shares it, and may go on computing.
        return self._end(_key(context), context)

    def _begin(self, key: int, context: Any, tensors: tuple[Any, ...]) -> _State:
        state = _State(OpNode(self.get_op_attr), context.internal_ctx)
        if self.op.init is not None:
            state.status, state.failure = self._call("init", state, context, tensors)
        self._states[key] = state
        return state

    def _end(self, key: int, context: Any) -> int:
        state = self._states.pop(key, None)
        if state is None or state.status != 0 or self.op.destroy is None:
            return 0
        return self._call("destroy", state, context, None)[0]

    def _run(self, name: str, context: Any, tensors: tuple[Any, ...]) -> int:
        key = _key(context)
        if not key:
            return self._fail(RunError(f"{self.op.op_type}: {name} was called with no init before it."))
        # An unknown key was destroyed through a duplicate of this context, so the node starts afresh.
        state = self._states.get(key) or self._begin(key, context, tensors)
        if state.status == CustomOp.SKIP:
            return self._fail(
                RunError(f"{self.op.op_type}: init returned -14, but the runtime has no such op of its own.")
            )
        if state.failure is not None:
            again = copy.copy(state.failure)  # one exception raised many times would grow its traceback
            again.__cause__ = state.failure.__cause__
            return self._fail(again)
        return self._call(name, state, context, tensors)[0]

    def _call(
        self, name: str, state: _State, context: Any, tensors: tuple[Any, ...] | None
    ) -> tuple[int, BaseException | None]:
        failure: BaseException
        try:
            status = self._invoke(name, state, context, tensors)
        except BaseException as error:
            _drop_views(error)
            status, failure = FAILED, _explain(self.op.op_type, name, error)
        else:
            asks_for_cpu = name == "compute" and context.target == abi.RKNN_TARGET_TYPE_GPU
            if status == 0 or asks_for_cpu or (name == "init" and status == CustomOp.SKIP):
                return status, None
            failure = RunError(f"{self.op.op_type}: {name} returned {status}.")
        self._fail(failure)
        return status, failure

    def _invoke(self, name: str, state: _State, context: Any, tensors: tuple[Any, ...] | None) -> int:
        views = []
        if tensors is not None:
            inputs, n_inputs, outputs, n_outputs = tensors
            needs_data = name == "compute"
            views = [
                _views(inputs, n_inputs, "input", needs_data),
                _views(outputs, n_outputs, "output", needs_data),
            ]
            if needs_data and context.target == abi.RKNN_TARGET_TYPE_GPU:
                from rknn_sobel.rknn.runtime import gpu_queue

                gpu_queue.finish(context.gpu_ctx)  # the runtime may still be unpacking the inputs
        with state.lock:
            state.node._context = context
            try:
                returned = getattr(self.op, name)(state.node, *views)
            finally:
                state.node._context = None
        if returned is None:
            return 0
        if isinstance(returned, bool) or not isinstance(returned, numbers.Integral):
            raise InputError(
                f"it returned {type(returned).__name__}. Write results in place (outputs[0][...] = y), "
                "and return None."
            )
        return int(returned) if -(2**31) <= int(returned) < 2**31 else FAILED

    def _fail(self, failure: BaseException) -> int:
        self._thread.reported = True
        self._report(failure)
        return FAILED


def _key(context: Any) -> int:
    return int(ffi.cast("uintptr_t", context.priv_data))


def _views(tensors: Any, count: int, side: str, needs_data: bool) -> list[np.ndarray]:
    if count and not tensors:
        raise InputError(f"the list of {side}s is NULL.")
    while count and side == "input" and ffi.string(tensors[count - 1].attr.name).startswith(_PLACEHOLDER):
        count -= 1
    views = [_view(tensors[index], f"{side} {index}", needs_data) for index in range(count)]
    if side == "input":
        for view in views:
            view.flags.writeable = False
    return views


def _view(tensor: Any, label: str, needs_data: bool) -> np.ndarray:
    attr, mem = tensor.attr, tensor.mem
    if attr.type not in DTYPES or attr.n_dims > abi.RKNN_MAX_DIMS:
        raise InputError(
            f"{label} has type {attr.type} and {attr.n_dims} dimensions, which NumPy cannot view."
        )
    dtype, shape = DTYPES[attr.type], tuple(attr.dims[0 : attr.n_dims])
    size = math.prod(shape) * dtype.itemsize
    if mem.virt_addr and mem.offset >= 0 and not 0 < mem.size < size:
        data = ffi.buffer(ffi.cast("char *", mem.virt_addr) + mem.offset, size)
        return np.frombuffer(data, dtype).reshape(shape)
    if needs_data:
        raise InputError(f"{label} has NULL data, a negative offset, or less than its {size} bytes.")
    return np.broadcast_to(np.zeros((), dtype), shape)  # init needs only the shape


def _explain(op_type: str, name: str, error: BaseException) -> BaseException:
    """The exception for the caller. Ctrl-C stays what it is."""
    if isinstance(error, KeyboardInterrupt):
        return error
    text = " ".join(str(error).split())
    if not isinstance(error, Error):
        frames = traceback.extract_tb(error.__traceback__)
        # The first two frames are this file's; the third is the callback's.
        own = [frame for frame in frames[2:] if frame.filename == frames[2].filename] or frames
        text = f"{Path(own[-1].filename).name}:{own[-1].lineno}: {type(error).__name__}: {text}"
    failure = RunError(f"{op_type}: {name} failed: {text}")
    failure.__cause__ = error
    return failure


def _drop_views(error: BaseException | None) -> None:
    """A traceback's variables are views of memory that the runtime frees. Printing one later would crash."""
    pending, seen = [error], set()
    while pending:
        if (error := pending.pop()) is not None and id(error) not in seen:
            seen.add(id(error))
            traceback.clear_frames(error.__traceback__)
            pending += [error.__cause__, error.__context__]

"""Reaching the context inside Rockchip's RKNNLite, which has no call for custom ops."""

from __future__ import annotations

from typing import Any

from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn.runtime.callbacks import FAILED
from rknn_sobel.rknn.runtime.ffi import Runtime, abi, ffi
from rknn_sobel.rknn.runtime.registration import Entry, Registration

_SLOT = "_rknn_sobel_registration"


def attach(lite: Any) -> tuple[Runtime, int, Registration]:
    """The library and context that ``init_runtime`` made, and the registration that lives with them."""
    inner = lite.rknn_runtime
    if inner is None:
        raise InputError("this RKNNLite has no context. Call load_rknn and init_runtime before rs.register.")
    # Both are undocumented. They are ctypes objects: a CDLL, and an integer or a c_uint64.
    handle = getattr(getattr(inner, "lib", None), "_handle", None)
    context = getattr(inner, "context", None)
    context = getattr(context, "value", context)
    if not isinstance(handle, int) or not isinstance(context, int) or context == 0:
        raise InputError(
            "this RKNNLite has no live context. Check that init_runtime returned 0, and that "
            "rknn-toolkit-lite2 is version 2. Or use rs.Session."
        )
    runtime = Runtime(ffi.dlopen(ffi.cast("void *", handle)), getattr(inner.lib, "_name", "librknnrt.so"))
    # The object that destroys the context holds the callbacks, so they last as long as they can be called.
    if not hasattr(inner, _SLOT):
        setattr(inner, _SLOT, Registration())
    return runtime, context, getattr(inner, _SLOT)


def watched(plugin: Entry, registration: Registration) -> Entry:
    """A plugin whose failed computes are reported, since ``inference`` returns as if all were well.

    ``init`` stays as it is: a plugin finds the runtime by looking at who called it.
    """
    struct, compute, op_type = (
        ffi.new("rknn_custom_op *", plugin.struct[0]),
        plugin.struct.compute,
        plugin.op_type,
    )
    if not compute:
        return plugin

    def watch(context: Any, *tensors: Any) -> int:
        status = compute(context, *tensors)
        # A failure on the GPU is not final: the runtime calls again for the CPU.
        if status != 0 and context.target != abi.RKNN_TARGET_TYPE_GPU:
            registration.report(RunError(f"{op_type}: compute returned {status}. The cause is on stderr."))
        return status

    struct.compute = callback = ffi.callback("rknn_custom_op_callback", watch, error=FAILED)
    return Entry(struct, [*plugin.kept, callback], plugin.backend)

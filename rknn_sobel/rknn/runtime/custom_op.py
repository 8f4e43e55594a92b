"""``rs.CustomOp``: ``rknn_custom_op`` for hand-written Python callbacks and OpenCL kernels."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError, RunError
from rknn_sobel.rknn.abi import DTYPES, decode_attribute
from rknn_sobel.rknn.runtime.ffi import abi, ffi, fixed_text
from rknn_sobel.support.files import StrPath

#: ``callback(node, inputs, outputs)``. It returns None or 0 for success.
Callback = Callable[["OpNode", list[np.ndarray], list[np.ndarray]], "int | None"]


class CustomOp:
    """An op made of callbacks.

    ``compute``, ``init`` and ``prepare`` are called as ``f(node, inputs, outputs)``, and ``destroy`` as
    ``f(node)``. ``node`` is an :class:`OpNode`. ``inputs`` and ``outputs`` are lists of NumPy views of
    the runtime's memory, valid only during the call: write results with ``outputs[0][...] = y``.
    A callback succeeds by returning None or 0. ``init`` may return ``CustomOp.SKIP``.

    ``cl_source`` (OpenCL C text, or a file's path) makes it a GPU op. ``compute`` then calls
    ``node.run_kernel``; left out, it runs a work-item for each element of the first output, with the inputs
    and then the outputs as arguments.
    """

    #: -14. From ``init``: leave this node to the runtime's own implementation of the op.
    SKIP: int = abi.RKNN_WARNING_SKIP_CUSTOM_OP_COMPUTE

    def __init__(
        self,
        op_type: str,
        compute: Callback | None = None,
        init: Callback | None = None,
        prepare: Callback | None = None,
        destroy: Callable[[OpNode], int | None] | None = None,
        cl_source: StrPath | None = None,
        cl_kernel_name: str | None = None,
        cl_build_options: str = "",
    ) -> None:
        if not fixed_text(op_type, "op_type"):
            raise InputError("op_type is empty. Give the type of the model's node, such as 'cstSobel'.")
        if (cl_source is None) != (not cl_kernel_name):
            raise InputError(f"{op_type}: cl_source and cl_kernel_name go together. Give both.")
        if compute is None and cl_source is None:
            raise InputError(f"{op_type}: has no compute. Give a function compute(node, inputs, outputs).")
        for name, callback in [
            ("compute", compute),
            ("init", init),
            ("prepare", prepare),
            ("destroy", destroy),
        ]:
            if callback is not None and not callable(callback):
                raise InputError(f"{op_type}: {name} must be a function, not {callback!r:.60}.")
        fixed_text(cl_kernel_name or "", "cl_kernel_name")
        fixed_text(cl_build_options, "cl_build_options")
        self.op_type = op_type
        self.compute: Callback = compute or _run_for_each_element
        self.init, self.prepare, self.destroy = init, prepare, destroy
        self.cl_source = None if cl_source is None else _kernel_text(cl_source)
        self.cl_kernel_name, self.cl_build_options = cl_kernel_name or "", cl_build_options

    def __repr__(self) -> str:
        return f"<CustomOp {self.op_type} on the {'CPU' if self.cl_source is None else 'GPU'}>"


class OpNode:
    """One node of the model, as its callbacks see it. The same object serves ``init`` to ``destroy``."""

    def __init__(self, get_op_attr: Any) -> None:
        #: Private data: whatever the callbacks want to keep for this node.
        self.data: Any = None
        self._get_op_attr = get_op_attr
        self._context: Any = None

    @property
    def context(self) -> Any:
        """This call's ``rknn_custom_op_context *``, as cffi data. Its ``priv_data`` is taken."""
        if self._context is None:
            raise RunError("a node can be used only inside its callbacks. Keep what you need in variables.")
        return self._context

    @property
    def target(self) -> str:
        """``"gpu"`` or ``"cpu"``. After a GPU ``compute`` returns -1, the runtime calls it with ``"cpu"``."""
        return "gpu" if self.context.target == abi.RKNN_TARGET_TYPE_GPU else "cpu"

    @property
    def name(self) -> str:
        """The op type and the node's name, as ``cstSobel:sobel0``."""
        return str(self.attr("name", ""))

    def attr(self, name: str, default: Any = None) -> Any:
        """An attribute: an int, a float, a str or a tuple of these, or ``default`` if the node lacks it.

        The runtime does not tell a number from a list of one, so pass a tuple as ``default`` to always
        get a tuple.
        """
        found = ffi.new("rknn_custom_op_attr *")
        self._get_op_attr(self.context, fixed_text(name, "an attribute's name"), found)
        if found.dtype not in DTYPES or (found.n_elems and not found.data):
            return default
        if found.n_elems == 0:
            return () if isinstance(default, tuple) else default
        data = ffi.buffer(found.data, found.n_elems * DTYPES[found.dtype].itemsize)
        value = decode_attribute(found.dtype, bytes(data))
        return (value,) if isinstance(default, tuple) and not isinstance(value, tuple) else value

    def run_kernel(
        self, global_size: int | Sequence[int], *arguments: Any, local_size: int | Sequence[int] | None = None
    ) -> None:
        """Run this GPU op's kernel and wait for it.

        An array becomes a buffer, and is read back unless it is read-only, as inputs are. A Python int
        becomes an ``int``, a float a ``float``, and a NumPy scalar keeps its type.
        """
        from rknn_sobel.rknn.runtime import gpu_queue

        if self.target != "gpu":
            raise RunError("run_kernel needs target 'gpu'. Give the op a cl_source, and check node.target.")
        gpu_queue.run_kernel(self.context.gpu_ctx, global_size, local_size, arguments)


def _run_for_each_element(node: OpNode, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
    node.run_kernel(outputs[0].size, *inputs, *outputs)


def _kernel_text(source: StrPath) -> bytes:
    # Every kernel has a brace, and hardly any path has.
    if isinstance(source, str) and ("\n" in source or ("{" in source and not os.path.isfile(source))):
        return source.encode()
    try:
        return Path(source).read_bytes()
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cl_source {source!s:.200}: {reason}. Give OpenCL C text, or its path.") from None

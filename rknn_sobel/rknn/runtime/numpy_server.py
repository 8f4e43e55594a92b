"""The numpy plugin's callbacks. This module runs inside the plugin."""

from __future__ import annotations

import os
import threading
import traceback
from collections.abc import Mapping
from typing import Any

from rknn_sobel.errors import Error, RunError
from rknn_sobel.rknn.plugin import numpy_restore
from rknn_sobel.rknn.runtime.callbacks import Callbacks
from rknn_sobel.rknn.runtime.ffi import ffi
from rknn_sobel.rknn.runtime.spec_callbacks import custom_op_for
from rknn_sobel.spec import vectors

# As csrc/numpy_plugin/numpy_plugin.h numbers them.
_INIT, _COMPUTE, _DESTROY = range(3)
_GET_OP_ATTR = "void (*)(rknn_custom_op_context *, const char *, rknn_custom_op_attr *)"


class Server:
    """Loads the spec at the first call, and answers that call and the later ones."""

    def __init__(self, payload: Mapping[str, Any], carried: Any) -> None:
        self._payload, self._carried = payload, carried
        self._lock = threading.Lock()
        self._loaded: Callbacks | Exception | None = None
        self._thread = threading.local()
        self._last_get_op_attr: Any = None

    def call(
        self,
        callback: int,
        get_op_attr: Any,
        context: Any,
        inputs: Any,
        n_inputs: int,
        outputs: Any,
        n_outputs: int,
    ) -> bool:
        callbacks = self._callbacks()
        if isinstance(callbacks, Exception):
            _log(callbacks)
            return False
        context = ffi.cast("rknn_custom_op_context *", context)
        if callback == _DESTROY:
            return callbacks.destroy(context) == 0
        inputs, outputs = (ffi.cast("rknn_custom_op_tensor *", side) for side in (inputs, outputs))
        if callback == _COMPUTE:
            return callbacks.compute(context, inputs, n_inputs, outputs, n_outputs) == 0
        self._thread.get_op_attr = self._last_get_op_attr = ffi.cast(_GET_OP_ATTR, get_op_attr)
        return callbacks.init(context, inputs, n_inputs, outputs, n_outputs) == 0

    def _get_op_attr(self, *arguments: Any) -> None:
        """That of the runtime that is calling: a process may hold the stand-in and the real one."""
        function = getattr(self._thread, "get_op_attr", self._last_get_op_attr)
        if function:
            function(*arguments)
        elif self._payload["has_attrs"]:
            raise RunError("the caller has no rknn_custom_op_get_op_attr. Register the plugin in librknnrt.")

    def _callbacks(self) -> Callbacks | Exception:
        with self._lock:
            if self._loaded is None:
                try:
                    op, attrs = numpy_restore.loads(self._payload["op"], self._carried)
                    vectors.verify(op, self._payload["vectors"], attrs)
                    self._loaded = Callbacks(custom_op_for(op, attrs), self._get_op_attr, _log)
                except (Exception, SystemExit) as error:
                    reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
                    self._loaded = RunError(f"{self._payload['op_type']}: the spec cannot be used: {reason}")
                    self._loaded.__cause__ = error
            return self._loaded


def _log(failure: BaseException) -> None:
    """One line, after the traceback of any exception that the spec itself raised."""
    cause: BaseException | None = failure
    while isinstance(cause, Error):
        cause = cause.__cause__
    lines = traceback.format_exception(cause) if cause is not None else []
    # The host's stderr, whatever a Python host has made of sys.stderr.
    os.write(2, "".join([*lines, f"{failure}\n"]).encode(errors="replace"))

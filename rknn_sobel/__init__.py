"""Write an NPU custom op once, as a NumPy function.

Importing this package needs NumPy alone, so that a spec loads on a board and inside Rockchip's converter.
The other names are imported when first used.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from rknn_sobel.errors import (
    BuildError,
    Error,
    InputError,
    RunError,
    SpecError,
    ToolMissingError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from rknn_sobel.api import load_op
    from rknn_sobel.deploy import Bundle, deploy
    from rknn_sobel.pytorch import torch_op
    from rknn_sobel.rknn.converter import toolkit_op
    from rknn_sobel.rknn.runtime.custom_op import CustomOp
    from rknn_sobel.rknn.runtime.kernel import load_kernel
    from rknn_sobel.rknn.runtime.register import register
    from rknn_sobel.rknn.runtime.session import Session
    from rknn_sobel.rknn.standin import one_node_model
    from rknn_sobel.spec import Op, op
    from rknn_sobel.verify.bench import peer
    from rknn_sobel.verify.check import check

__version__ = "0.1.0"

__all__ = [
    "BuildError",
    "Bundle",
    "CustomOp",
    "Error",
    "InputError",
    "Op",
    "RunError",
    "Session",
    "SpecError",
    "ToolMissingError",
    "UnsupportedError",
    "check",
    "deploy",
    "load_kernel",
    "load_op",
    "one_node_model",
    "op",
    "peer",
    "register",
    "toolkit_op",
    "torch_op",
]

_HOMES = {
    "Bundle": "deploy",
    "CustomOp": "rknn.runtime.custom_op",
    "Op": "spec",
    "Session": "rknn.runtime.session",
    "check": "verify.check",
    "load_kernel": "rknn.runtime.kernel",
    "deploy": "deploy",
    "load_op": "api",
    "one_node_model": "rknn.standin",
    "op": "spec",
    "peer": "verify.bench",
    "register": "rknn.runtime.register",
    "toolkit_op": "rknn.converter",
    "torch_op": "pytorch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

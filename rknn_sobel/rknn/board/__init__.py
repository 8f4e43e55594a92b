"""Running a model and its plugins in a process of their own: on a board, or under qemu with a mock NPU."""

import importlib
from typing import Any

from rknn_sobel.rknn.board.binaries import RuntimeInfo, inspect_runtime, runtime_arch
from rknn_sobel.rknn.board.failures import BoardError
from rknn_sobel.rknn.board.guest_python import run_python
from rknn_sobel.rknn.board.machine import Machine, choose_machine
from rknn_sobel.rknn.board.model_file import ModelInfo, inspect_model
from rknn_sobel.rknn.board.nodes import list_nodes
from rknn_sobel.rknn.board.runner import Board, BoardResult, run_host, run_model
from rknn_sobel.rknn.model_tensor import ModelTensor

__all__ = [
    "Board",
    "BoardError",
    "BoardResult",
    "Machine",
    "ModelInfo",
    "ModelTensor",
    "RuntimeInfo",
    "choose_machine",
    "inspect_model",
    "inspect_runtime",
    "list_nodes",
    "one_node_rknn",
    "run_host",
    "run_model",
    "run_python",
    "runtime_arch",
]


def __getattr__(name: str) -> Any:
    """``one_node_rknn`` is public here too. It is the converter's, which imports this package."""
    if name != "one_node_rknn":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("rknn_sobel.rknn.converter").one_node_rknn

"""A .rknn model of one op alone, for running that op in Rockchip's runtime with no model at hand."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rknn_sobel.model import one_node_model
from rknn_sobel.rknn.board.machine import board_chip
from rknn_sobel.rknn.converter.conversion import convert
from rknn_sobel.rknn.converter.install import find_toolkit
from rknn_sobel.spec import Op
from rknn_sobel.support.cache import cached
from rknn_sobel.targets import DEFAULT_PLATFORM


def one_node_rknn(op: Op, shapes: Sequence[Sequence[int]], attrs: Mapping[str, Any] | None = None) -> Path:
    """Converted once for each shape, for this board's chip or else an RK3588. The file is in the cache."""
    model = one_node_model(op, "rknn", shapes, attrs)
    toolkit, platform = find_toolkit(), board_chip() or DEFAULT_PLATFORM
    name = f"{op.name}.rknn"

    def build(folder: Path) -> None:
        # The converter's checks judge made-up inputs, and this model's real ones are not known yet.
        convert(model, folder / name, [op], platform=platform, force=True, toolkit=toolkit)

    key = [hashlib.sha256(model.SerializeToString()).hexdigest(), str(toolkit), platform]
    return cached("one-node", key, build) / name

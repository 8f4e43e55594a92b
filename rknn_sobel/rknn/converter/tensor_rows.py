"""The converter's tables of tensors: the form in which each layer gets its inputs."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rknn_sobel.spec import Shape

_START = "Feature Tensor Information Table"
# A constant has no format and no native shape.
_ROW = re.compile(
    r"^D RKNN: \[.*?\] (\d+) +\w+ +(.*?) +([A-Z]+\d*) +"
    r"(?:([A-Z][A-Z0-9_]*) +)?\(([\d,]*)\) +(?:\(([\d,]*)\) +)?\|",
    re.MULTILINE,
)


@dataclass(frozen=True)
class TensorRow:
    """``layer`` is its reader's place in the layer table. The rest is in the table's own words."""

    layer: int
    name: str
    dtype: str
    format: str
    shape: Shape
    block: int


def read_tensors(log: str) -> list[TensorRow]:
    """From the last tables in a verbose build's output."""
    rows = []
    for layer, name, dtype, layout, shape, stored in _ROW.findall(log.rpartition(_START)[2]):
        block = int(stored.rpartition(",")[2]) if layout == "NC1HWC2" else 0
        rows.append(
            TensorRow(int(layer), name, dtype, layout, tuple(map(int, re.findall(r"\d+", shape))), block)
        )
    return rows

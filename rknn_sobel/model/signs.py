"""Proving that indices are not negative."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model import graphs, inference
from rknn_sobel.model.vendor import names

_KNOWN = "rs_not_negative"
_OF_ALL_INPUTS = names("Add Concat Div Mod Mul")
_OF_FIRST_INPUT = names(
    "Expand Flatten Gather GatherElements Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze"
)


def known_not_negative(value: ir.Value) -> ir.Value:
    value.meta[_KNOWN] = True
    return value


def is_not_negative(value: ir.Value) -> bool:
    waiting, seen = [value], set()
    while waiting:
        if (value := waiting.pop()) in seen or _KNOWN in value.meta:
            continue
        seen.add(value)
        if (array := inference.constant(value)) is not None:
            if (array < 0).any():
                return False
        elif (node := value.producer()) is None:
            return False
        elif node.op_type in _OF_ALL_INPUTS | _OF_FIRST_INPUT:
            waiting += graphs.inputs_of(node)[: None if node.op_type in _OF_ALL_INPUTS else 1]
        elif (node.op_type, value.index()) not in {("ArgMax", 0), ("ArgMin", 0), ("TopK", 1)}:
            return False
    return True

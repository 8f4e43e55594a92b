"""How much of an output's value survives rounding, by what lies before it in the model."""

from __future__ import annotations

import contextlib
import enum
import inspect
import re

import onnx_ir as ir

from rknn_sobel.model import Model, graphs, vendor

# The smallest error in these operators' scores may reorder their results, or change which there are.
_SELECTING = vendor.DATA_DEPENDENT | vendor.names("ArgMax ArgMin Hardmax TopK")
_SELECTS_IN_NUMPY = re.compile(r"\b(arg(sort|max|min|partition)|lexsort|(flat)?nonzero)\b")


class Sensitivity(enum.IntEnum):
    """A tensor has at least that of each tensor that it is computed from."""

    EXACT = 0  # integers, computed from integers
    ROUNDED = 1
    SELECTED = 2


def trace(model: Model) -> tuple[dict[str, Sensitivity], set[str]]:
    """That of each output, and the names of the nodes that select by rounded values."""
    found, selecting = {value: _least(value) for value in model.graph.inputs}, set()
    for node in model.graph:
        read, types = [found[value] for value in graphs.reads(node) if value in found], _types_in(node)
        if not read or node.op_type in ("Shape", "Size"):
            continue
        selects = max(read) > Sensitivity.EXACT and (bool(types & _SELECTING) or _spec_selects(model, node))
        selecting |= {graphs.name_of(node)} if selects else set()
        for position, value in enumerate(node.outputs):
            is_sorted = (
                node.op_type == "TopK" and position == 0 and graphs.attributes_of(node).get("sorted", 1)
            )
            found[value] = max(*read, Sensitivity.SELECTED if selects and not is_sorted else _least(value))
    return {
        graphs.name_of(value): found.get(value, _least(value)) for value in model.graph.outputs
    }, selecting


def _least(value: ir.Value) -> Sensitivity:
    return Sensitivity.EXACT if graphs.dtype_of(value).kind in "biu" else Sensitivity.ROUNDED


def _types_in(node: ir.Node) -> set[str]:
    inner = [_types_in(each) for graph in graphs.subgraphs(node) for each in graph]
    return {node.op_type.removeprefix("cst")}.union(*inner)


def _spec_selects(model: Model, node: ir.Node) -> bool:
    with contextlib.suppress(OSError, TypeError):
        if not graphs.schema_of(node) and (op := model.op_for(node)):
            return bool(_SELECTS_IN_NUMPY.search(inspect.getsource(op.function)))
    return False

"""How much of an output's value survives rounding, by what lies before it in the model."""

from __future__ import annotations

import contextlib
import enum
import inspect
import re

import onnx

from rknn_sobel.model import Model, protos, vendor

#: The smallest error in these operators' scores may reorder their results, or change which there are.
SELECTING = vendor.DATA_DEPENDENT | vendor.names("ArgMax ArgMin Hardmax TopK")
_RANDOM = vendor.names("Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
_SELECTS_IN_NUMPY = re.compile(r"\b(arg(sort|max|min|partition)|lexsort|(flat)?nonzero)\b")


class Sensitivity(enum.IntEnum):
    """A tensor has at least that of each tensor that it is computed from."""

    EXACT = 0  # integers, computed from integers
    ROUNDED = 1
    SELECTED = 2
    RANDOM = 3


def of_tensors(model: Model) -> dict[str, Sensitivity]:
    """For each tensor that depends on an input, or on chance."""

    def least(name: str) -> Sensitivity:
        dtype = model.tensors[name].dtype
        return Sensitivity.EXACT if dtype is not None and dtype.kind in "biu" else Sensitivity.ROUNDED

    found = {name: least(name) for name in model.inputs}
    for node in model.proto.graph.node:
        read, types = [found[name] for name in protos.reads(node) if name in found], _types_in(node)
        if types & _RANDOM:
            read.append(Sensitivity.RANDOM)
        if not read or node.op_type in ("Shape", "Size"):
            continue
        selects = max(read) > Sensitivity.EXACT and (bool(types & SELECTING) or _spec_selects(model, node))
        for position, name in enumerate(node.output):
            is_sorted = (
                node.op_type == "TopK" and position == 0 and protos.attributes_of(node).get("sorted", 1)
            )
            found[name] = max(*read, Sensitivity.SELECTED if selects and not is_sorted else least(name))
    return found


def _types_in(node: onnx.NodeProto) -> set[str]:
    inner = [_types_in(each) for graph in protos.subgraphs(node) for each in graph.node]
    return {node.op_type.removeprefix("cst")}.union(*inner)


def _spec_selects(model: Model, node: onnx.NodeProto) -> bool:
    with contextlib.suppress(OSError, TypeError):
        if not model.is_standard(node) and (op := model.op_for(node)):
            return bool(_SELECTS_IN_NUMPY.search(inspect.getsource(op.function)))
    return False

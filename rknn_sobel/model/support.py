"""Whether the converter and the runtime get a node right, by its operator, dtypes and attributes.

What has not been seen to work counts as a fault. tests/model/sweep.py holds this to the real tools.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs, inference, lowering, rewriting, vendor
from rknn_sobel.model.dtypes import MOVERS
from rknn_sobel.model.graphs import attributes_of, dtype_of, input_of, shape_of
from rknn_sobel.model.inference import constant, is_constant
from rknn_sobel.model.layout import carrier
from rknn_sobel.model.rules.newer_opset import is_outdated
from rknn_sobel.model.vendor import names

_SHAPING = names("Concat Expand Flatten Gather Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze")
_COMPARISONS = names("Equal Greater GreaterOrEqual Less LessOrEqual")
_ARITHMETIC = names("Add Div Mul Neg Sub")
#: By the dtype in which the node's data is carried.
_RUNS = {
    "float32": (vendor.ON_NPU | vendor.CPU_KERNEL) - vendor.WRONG_CPU_KERNEL,
    "int64": _SHAPING | _COMPARISONS | _ARITHMETIC | names("ArgMax Cast Clip ScatterND Where"),
    "bool": _SHAPING | names("And Cast Equal Not Or Pad"),
}
#: All inputs of these but the first must be constants.
_CONSTANT_SETTINGS = names(
    "BatchNormalization Clip CumSum Expand InstanceNormalization LayerNormalization PRelu Pad ReduceL2 "
    "ReduceMax ReduceMean ReduceMin ReduceSum Reshape Resize Slice Split Squeeze Tile TopK Unsqueeze"
)
_WRONG = "the runtime gives wrong values"

Check = Callable[[ir.Node], "str | None"]
_CHECKS: dict[str, Check] = {}


def fault(node: ir.Node) -> str | None:
    """Why a standard node cannot stay as it is, as part of a sentence."""
    if lowering.is_too_new(node) or is_outdated(node):
        return f"the converter's opset, {vendor.HIGHEST_OPSET}, lacks this form of {node.op_type}"
    if graphs.subgraphs(node):
        limit = (
            ""
            if node.op_type == "If"
            else f", or that unrolls to more than {vendor.MOST_UNROLLED_NODES} nodes"
        )
        return f"an RKNN model has no {node.op_type} that is decided at run time{limit}"
    if node.op_type in vendor.DATA_DEPENDENT:
        return "the shape of its output depends on the data"
    if node.op_type in vendor.QUANTISERS:
        return None if _is_fake_quantisation(node) else "the converter takes quantisers only in pairs"
    for value in [*graphs.inputs_of(node), *graphs.used_outputs(node)]:
        if not isinstance(value.type, ir.TensorType | None):
            return "an RKNN model has no sequences and no optionals"
        if dtype_of(value).kind not in "biuf" or not hasattr(np, dtype_of(value).name):
            return f"an RKNN model has no {value.dtype.name.lower() if value.dtype else ''} tensors"
    if node.op_type not in {op_type for runs in _RUNS.values() for op_type in runs}:
        return (
            _WRONG if node.op_type in vendor.WRONG_CPU_KERNEL else "the runtime has no working kernel for it"
        )
    for value in graphs.inputs_of(node)[: None if node.op_type == "Concat" else 1]:
        if 0 in (graphs.type_of(value).shape or ()):
            return "an RKNN model has no empty tensors"
    for value in graphs.inputs_of(node)[1:] if node.op_type in _CONSTANT_SETTINGS else ():
        if not is_constant(value):
            return f"the converter needs a constant for its input {value.name}"
    if cause := _dtype_fault(node):
        return cause
    check = _CHECKS.get(node.op_type)
    return check(node) if check and (rewriting.has_shapes(node) or node.op_type == "Split") else None


def is_surely_wrong(node: ir.Node) -> bool:
    """Whether the runtime's kernel gives wrong values for this node on nearly any data."""
    attrs, shape = attributes_of(node), graphs.type_of(input_of(node, 0)).shape
    if node.op_type == "TopK":
        return shape is not None and math.prod(shape[attrs.get("axis", -1) :][1:]) > 1
    return (node.op_type, attrs.get("mode")) == ("Pad", "wrap") or (
        node.op_type == "ScatterND" and attrs.get("reduction", "none") != "none"
    )


def is_on_npu(node: ir.Node) -> bool:
    """What is expected of a node that has no fault."""
    is_float = dtype_of(input_of(node, node.op_type == "Where")).kind == "f"
    return is_float and node.op_type in vendor.ON_NPU


def faults_without_npu(nodes: Sequence[ir.Node]) -> dict[str, str]:
    """Of a model's nodes that are not constant, those that fail because none of the others is on the NPU."""
    if any(is_on_npu(node) and node.op_type not in _SHAPING for node in nodes):
        return {}
    return {
        graphs.name_of(node): "in 4-D it crashes the runtime, in a model with no NPU layer"
        for node in nodes
        if node.op_type in ("ArgMax", "LogSoftmax") and len(graphs.type_of(node.inputs[0]).dims or ()) == 4
    }


def _dtype_fault(node: ir.Node) -> str | None:
    dtype = dtype_of(input_of(node, node.op_type == "Where"))
    if node.op_type not in _RUNS["bool" if dtype.kind == "b" else carrier(dtype).name]:
        return f"the runtime's {node.op_type} lacks {dtype}"
    # ONNX leaves the overflow of an int32 open, as C does. That of the others wraps around.
    is_kept_whole = node.op_type in MOVERS | _COMPARISONS | {"ArgMax", "ArgMin", "Cast"}
    if dtype.kind in "iu" and dtype not in (np.int32, np.int64) and not is_kept_whole:
        return f"the runtime does not compute in {dtype}"
    return None


def _is_fake_quantisation(node: ir.Node) -> bool:
    """A QuantizeLinear straight into DequantizeLinears, which the converter turns into int8 layers."""
    first = node if node.op_type == "QuantizeLinear" else graphs.inputs_of(node)[0].producer()
    if first is None or first.op_type != "QuantizeLinear" or first.outputs[0].is_graph_output():
        return False
    pair = [first, *first.outputs[0].consumers()]
    return (
        dtype_of(first.outputs[0]) in (np.int8, np.uint8)
        and all(each.op_type == "DequantizeLinear" for each in pair[1:])
        and all(is_constant(value) for each in pair for value in graphs.inputs_of(each)[1:])
        and not any(map(lowering.is_too_new, pair))
    )


def _check(op_types: str) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _CHECKS.update(dict.fromkeys(op_types.split(), check))
        return check

    return register


@_check("Cast")
def _cast(node: ir.Node) -> str | None:
    source, target = dtype_of(node.inputs[0]), dtype_of(node.outputs[0])
    if target.kind in "bf" or target in (np.int32, np.int64) or np.can_cast(source, target):
        return None
    return None if source.kind == "f" and target != np.int8 else f"the runtime does not compute in {target}"


@_check("Where")
def _where(node: ir.Node) -> str | None:
    return None if shape_of(node.outputs[0]) else "a Where of scalars crashes the converter"


@_check("Div")
def _div(node: ir.Node) -> str | None:
    if dtype_of(node.inputs[0]).kind != "f" and constant(node.inputs[1]) is None:
        return "the converter tries the model on zeros, and fails on an integer division"
    return None


@_check("Pow")
def _pow(node: ir.Node) -> str | None:
    exponent = inference.small_constant(node.inputs[1])
    return (
        None
        if exponent is not None and exponent.size == 1
        else "the runtime takes only one constant exponent"
    )


@_check("Einsum")
def _einsum(node: ir.Node) -> str | None:
    is_fine = vendor.goes_to_npu(node.op_type, attributes_of(node), True) and len(node.inputs) <= 2
    return None if is_fine else "the runtime has no working kernel for this equation"


@_check("Gemm")
def _gemm(node: ir.Node) -> str | None:
    return (
        None if all(len(shape_of(x)) == 2 for x in node.inputs[:2]) else "the converter takes only matrices"
    )


@_check("ScatterND")
def _scatter_nd(node: ir.Node) -> str | None:
    return None if attributes_of(node)["reduction"] == "none" else "the runtime ignores the reduction"


@_check("TopK")
def _top_k(node: ir.Node) -> str | None:
    rank = len(shape_of(node.inputs[0]))
    return None if attributes_of(node)["axis"] % rank == rank - 1 else f"{_WRONG} on any axis but the last"


def is_plain(node: ir.Node) -> bool:
    """Whether a Split has sizes above 0, or a Pad has widths from 0 up for every axis."""
    sizes = constant(input_of(node, 1))
    return sizes is not None and sizes.min() >= (node.op_type == "Split") and input_of(node, 3) is None


@_check("Split")
def _split(node: ir.Node) -> str | None:
    shape, attrs = graphs.type_of(node.inputs[0]).shape, attributes_of(node)
    is_even = "num_outputs" in attrs and shape and shape[attrs["axis"]] % attrs["num_outputs"] == 0
    return None if is_even or is_plain(node) else "the converter needs each part's size, above 0"


@_check("Pad")
def _pad(node: ir.Node) -> str | None:
    if attributes_of(node)["mode"] == "wrap":
        return f"{_WRONG} for the mode wrap"
    return None if is_plain(node) else "the converter takes neither axes nor negative widths"


@_check("Resize")
def _resize(node: ir.Node) -> str | None:
    attrs, old, new = attributes_of(node), shape_of(node.inputs[0]), shape_of(node.outputs[0])
    if attrs["mode"] == "cubic":
        return "a cubic Resize crashes the converter"
    scales, mode = constant(input_of(node, 2)), attrs["coordinate_transformation_mode"]
    is_plain = (
        len(old) == 4
        and old[:2] == new[:2]
        and mode in ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
        and not (attrs["antialias"] or "axes" in attrs or attrs["keep_aspect_ratio_policy"] != "stretch")
        and (scales is None or not scales.size or np.allclose(scales * np.array(old), new))
    )
    return None if is_plain else f"{_WRONG} for this kind of Resize"


@_check("AveragePool MaxPool")
def _pool(node: ir.Node) -> str | None:
    attrs = attributes_of(node)
    if len(node.outputs) > 1 and graphs.is_used(node.outputs[1]):
        return "the runtime gives no indices"
    is_volume, is_dilated = len(attrs["kernel_shape"]) > 2, max(attrs.get("dilations", [1])) > 1
    if (is_volume and (attrs["ceil_mode"] or is_dilated)) or (is_dilated and "SAME" in attrs["auto_pad"]):
        return "the converter fails on this kind of pool"
    return None


@_check("BatchNormalization")
def _batch_normalization(node: ir.Node) -> str | None:
    return "the converter refuses the training mode" if attributes_of(node)["training_mode"] else None


@_check("Dropout")
def _dropout(node: ir.Node) -> str | None:
    return "it may be in training mode"  # a rule removes the others


@_check("LayerNormalization")
def _layer_normalization(node: ir.Node) -> str | None:
    return "the converter gives only its first output" if any(map(graphs.is_used, node.outputs[1:])) else None


@_check("RoiAlign")
def _roi_align(node: ir.Node) -> str | None:
    return "the converter refuses the mode max" if attributes_of(node)["mode"] == "max" else None


@_check("GRU LSTM")
def _recurrent(node: ir.Node) -> str | None:
    attrs = attributes_of(node)
    is_plain = (
        not any(attrs.get(name) for name in ("activations", "clip", "input_forget", "layout"))
        and all(value is None or is_constant(value) for value in node.inputs[1:4])
        and input_of(node, 4) is input_of(node, 7) is None
    )
    if not is_plain:
        return f"the converter takes only a plain {node.op_type} with constant weights"
    used = [value.index() for value in graphs.used_outputs(node)]
    count = 3 if node.op_type == "LSTM" else 2
    is_whole = len(node.outputs) == count and used in ([0], list(range(count)))
    return None if is_whole else "the converter or the runtime fails on one that leaves out an output"

"""One-node models, in the form that each stack accepts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from rknn_sobel.ascend.op_types import op_type_for
from rknn_sobel.errors import InputError
from rknn_sobel.model import layout, nodes, vendor
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Op, Shape, TensorSpec
from rknn_sobel.spec.layout import DECLARED, LAYOUT_ATTR, PLANAR, Arrangement, Layout

STACKS = ("rknn", "ascend")
_ASCEND_OPSET, _ASCEND_IR_VERSION = 11, 6


def one_node_model(
    op: Op,
    stack: str,
    shapes: Sequence[Sequence[int]] | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> onnx.ModelProto:
    """A model of this op alone, for input ``shapes`` in the spec's layout.

    For ``ascend`` the tensors are the spec's. For ``rknn`` they are float32 (int64 for wide integers), and a
    4-D input loses its batch of 1, so that the runtime neither reorders it nor sends it through the NPU.
    """
    if stack not in STACKS:
        raise InputError(f"unknown stack {stack!r}. Choose one of {', '.join(STACKS)}.")
    values = op.coerce_attrs(attrs)
    input_shapes = [tuple(shape) for shape in shapes or op.example_shapes(values)]
    inputs = list(zip(op.inputs_for(len(input_shapes)), input_shapes, strict=True))
    outputs = list(zip(op.outputs, op.output_shapes(input_shapes, values), strict=True))
    reads, writes = ([tensor.name for tensor, _ in side] for side in (inputs, outputs))
    node = helper.make_node(
        op.op_type if stack == "rknn" else op_type_for(op.name), reads, writes, f"{op.name}_0"
    )
    node.attribute.extend(nodes.attribute_protos(op, values))
    opset, ir_version = _ASCEND_OPSET, _ASCEND_IR_VERSION
    if stack == "rknn":
        opset, ir_version = vendor.HIGHEST_OPSET, vendor.HIGHEST_IR_VERSION
        # A batch of images stays 4-D, and the runtime takes every 4-D input for NCHW.
        is_batch = any(PLANAR.accepts(tensor) and shape[0] > 1 for tensor, shape in inputs)
        layouts = Arrangement().put(PLANAR if is_batch else DECLARED, [*op.inputs, *op.outputs])
        inputs = [(tensor, _rknn_input_shape(tensor, shape, layouts[tensor])) for tensor, shape in inputs]
        outputs = [(tensor, layouts[tensor].stored_shape(shape)) for tensor, shape in outputs]
        node.attribute.append(helper.make_attribute(LAYOUT_ATTR, layouts.layout.name))

    def declare(side: list[tuple[TensorSpec, Shape]]) -> list[onnx.ValueInfoProto]:
        return [
            TensorType(layout.carrier(t.dtype) if stack == "rknn" else t.dtype, shape).value_info(t.name)
            for t, shape in side
        ]

    return helper.make_model(
        helper.make_graph([node], op.name, declare(inputs), declare(outputs)),
        producer_name="rknn-sobel",
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=ir_version,
    )


def _rknn_input_shape(tensor: TensorSpec, shape: Shape, laid_out: Layout) -> Shape:
    if len(shape) == 4 and shape[0] == 1 and tensor.droppable and laid_out == DECLARED:
        return shape[1:]
    return laid_out.stored_shape(shape)

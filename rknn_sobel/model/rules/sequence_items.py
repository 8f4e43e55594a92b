"""A sequence whose length is known is a list of tensors, and what reads it can read those."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import attributes_of, input_of, inputs_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule(
    "ConcatFromSequence SequenceAt SequenceLength",
    "the tensors of its sequence",
    When.ALWAYS,
    needs_shapes=False,
)
def sequence_items(node: ir.Node, g: Builder) -> Replacement:
    items, attrs = _items(inputs_of(node)[0], g), attributes_of(node)
    if items is None:
        return None
    if node.op_type == "SequenceLength":
        return g.constant(len(items), np.int64)
    if node.op_type == "SequenceAt":
        at = constant(node.inputs[1])
        return items[at.item()] if at is not None and -len(items) <= at.item() < len(items) else None
    return g.stack(items, attrs["axis"]) if attrs["new_axis"] else g.Concat(*items, axis=attrs["axis"])


def _items(sequence: ir.Value, g: Builder) -> list[ir.Value] | None:
    edits = []
    while (node := sequence.producer()) is not None and node.op_type in (
        "Identity",
        "SequenceErase",
        "SequenceInsert",
    ):
        edits.append(node)
        sequence = inputs_of(node)[0]
    if node is None or node.op_type not in ("SequenceConstruct", "SequenceEmpty", "SplitToSequence"):
        return None
    items = _pieces(node, g) if node.op_type == "SplitToSequence" else inputs_of(node)
    for edit in reversed(edits):
        position = input_of(edit, 2 if edit.op_type == "SequenceInsert" else 1)
        at = constant(position)
        if items is None or (position is not None and at is None):
            return None
        if edit.op_type == "SequenceInsert":
            items.insert(len(items) if at is None else at.item(), inputs_of(edit)[1])
        elif edit.op_type == "SequenceErase":
            del items[-1 if at is None else at.item()]
    return items


def _pieces(node: ir.Node, g: Builder) -> list[ir.Value] | None:
    x, attrs, split = inputs_of(node)[0], attributes_of(node), input_of(node, 1)
    shape, sizes = graphs.type_of(x).shape, np.array(1) if split is None else constant(split)
    if shape is None or sizes is None:
        return None
    axis = attrs["axis"]
    if split is None and not attrs["keepdims"]:
        return [g.Gather(x, np.int64(at), axis=axis) for at in range(shape[axis])]
    starts = np.cumsum([0, *sizes[:-1]]) if sizes.ndim else np.arange(0, shape[axis], sizes.item())
    return [g.Slice(x, [a], [b], [axis]) for a, b in zip(starts, [*starts[1:], shape[axis]], strict=True)]

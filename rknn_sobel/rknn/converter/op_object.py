"""``rs.toolkit_op``: a spec as the object that the converter's ``reg_custom_op`` takes."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np
import onnx

from rknn_sobel.errors import InputError
from rknn_sobel.model import layout, protos
from rknn_sobel.spec import Attrs, Op, Shape, wire
from rknn_sobel.spec.layout import LAYOUT_ATTR, layout_named

Output = tuple[np.dtype, Shape]
# A shape as the converter knows it so far. A size that it does not know is None or -1.
Sizes = Sequence[int | None] | None


def toolkit_op(op: Op) -> ToolkitOp:
    """The object for ``rknn.reg_custom_op``. It serves the nodes of type ``cst<Name>``."""
    if not isinstance(op, Op):
        raise InputError(f"toolkit_op takes an op, not {op!r}. Get one from rs.op or rs.load_op.")
    return ToolkitOp(op)


class ToolkitOp:
    """Infers shapes and computes as the op's plugins do: through float32, in any accepted layout.

    The converter checks the names of these methods' parameters.
    """

    def __init__(self, op: Op) -> None:
        self.op = op
        self.op_type = op.op_type

    def shape_infer(
        self, node: onnx.NodeProto, in_shapes: Sequence[Sizes], in_dtypes: Sequence[np.dtype]
    ) -> tuple[list[Sizes], list[np.dtype]]:
        """The converter first asks before it has folded the shapes that a model computes, and again after."""
        outputs = _declared_outputs(node, in_shapes)
        if not outputs:
            shapes = [tuple(size or -1 for size in sizes or ()) for sizes in in_shapes]
            # A shape that an earlier custom node left open arrives as a scalar's.
            is_open = any(t.dims and not shape for t, shape in zip(self.op.inputs, shapes, strict=False))
            if is_open or None in in_shapes or any(-1 in shape for shape in shapes):
                return [None] * len(self.op.outputs), [layout.carrier(t.dtype) for t in self.op.outputs]
            _, _, outputs = self._read(node, shapes)
        return [list(shape) for _, shape in outputs], [dtype for dtype, _ in outputs]

    def compute(self, node: onnx.NodeProto, inputs: Sequence[np.ndarray | None]) -> list[np.ndarray]:
        arrays = [wire.to_float32(np.asarray(array)) for array in inputs if array is not None]
        attrs, fit, outputs = self._read(node, [array.shape for array in arrays])
        results = wire.evaluate(self.op, arrays, attrs, fit)
        return [
            np.array(wire.from_float32(result, dtype), order="C").reshape(shape)
            for result, (dtype, shape) in zip(results, outputs, strict=True)
        ]

    def _read(self, node: onnx.NodeProto, shapes: list[Shape]) -> tuple[Attrs, wire.Fit, list[Output]]:
        """The node's attributes, its layout, and its outputs."""
        given = protos.attributes_of(node)
        attrs = self.op.coerce_attrs({name: given[name] for name in self.op.attrs if name in given})
        prefer = layout_named(given.get(LAYOUT_ATTR))
        outputs = _declared_outputs(node, shapes)
        fit = layout.fit_layout(self.op, shapes, [shape for _, shape in outputs] or None, attrs, prefer)
        outputs = outputs or [
            _as_carried(layout.carrier(tensor.dtype), fit.arrangement[tensor].stored_shape(shape))
            for tensor, shape in zip(self.op.outputs, fit.output_shapes, strict=True)
        ]
        return attrs, fit, outputs


class CopyOp:
    """csrc/board/copy_op.c, for the converter. Its nodes declare their output."""

    def __init__(self, op_type: str) -> None:
        self.op_type = op_type

    def shape_infer(
        self, node: onnx.NodeProto, in_shapes: Sequence[Sizes], in_dtypes: Sequence[np.dtype]
    ) -> tuple[list[Sizes], list[np.dtype]]:
        ((dtype, shape),) = _declared_outputs(node)
        return [list(shape)], [dtype]

    def compute(self, node: onnx.NodeProto, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        ((dtype, shape),) = _declared_outputs(node)
        return [np.asarray(inputs[0]).astype(dtype).reshape(shape)]


def _declared_outputs(node: onnx.NodeProto, in_shapes: Sequence[Sizes] = ()) -> list[Output]:
    """What ``convert`` wrote into the node. Empty for a node that it has not prepared.

    A model of several sizes has them by input shapes. Until the converter knows those, any size will do.
    """
    declared = ast.literal_eval(protos.attributes_of(node).get(layout.OUTPUTS_ATTR, "[]"))
    if isinstance(declared, dict):
        declared = declared.get(
            tuple(tuple(sizes or (1,)) for sizes in in_shapes), next(iter(declared.values()))
        )
    return [_as_carried(np.dtype(dtype), tuple(shape)) for dtype, shape in declared]


def _as_carried(dtype: np.dtype, shape: Shape) -> Output:
    """The converter turns every float of a model into float32, and every scalar into one element."""
    return layout.FLOAT32 if dtype.kind == "f" else dtype, shape or (1,)

"""Any spec as init and compute callbacks that run it in NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rknn_sobel.errors import InputError
from rknn_sobel.rknn.runtime.custom_op import CustomOp, OpNode
from rknn_sobel.spec import Op, wire
from rknn_sobel.spec.layout import DECLARED, LAYOUT_ATTR, Layout, layout_named


def custom_op_for(op: Op, attrs: Mapping[str, Any] | None = None) -> CustomOp:
    """``attrs`` replace the spec's defaults. A node's own attributes replace both."""
    defaults = op.coerce_attrs(attrs)

    def init(node: OpNode, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        values = op.coerce_attrs({name: node.attr(name, default) for name, default in defaults.items()})
        # The runtime logs an error for each attribute that is missing, so ask only where it matters.
        prefer = layout_named(node.attr(LAYOUT_ATTR)) if len(wire.arrangements(op)) > 1 else DECLARED
        node.data = _Settings(op, values, prefer)
        node.data.fit(inputs, outputs)

    def compute(node: OpNode, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> None:
        results = wire.evaluate(op, inputs, node.data.attrs, fit := node.data.fit(inputs, outputs))
        for tensor, output, result, shape in zip(
            op.outputs, outputs, results, fit.output_shapes, strict=True
        ):
            if fit.arrangement[tensor] == DECLARED and result.shape != shape:
                raise InputError(f"{op.location}: the shape of {tensor.name} depends on the data. Pad it.")
            output[...] = result.reshape(output.shape)

    def destroy(node: OpNode) -> None:
        node.data = None

    return CustomOp(op.op_type, compute, init=init, destroy=destroy)


class _Settings:
    """A node's attributes, and the layout of its last shapes: finding one may run the whole spec."""

    def __init__(self, op: Op, attrs: Mapping[str, Any], prefer: Layout) -> None:
        self.op, self.attrs, self.prefer = op, attrs, prefer
        self._last: tuple[object, wire.Fit] | None = None

    def fit(self, inputs: list[np.ndarray], outputs: list[np.ndarray]) -> wire.Fit:
        for array in (*inputs, *outputs):
            if array.dtype != np.float32:
                raise InputError(f"a tensor is {array.dtype}, but custom ops take float32.")
        shapes = [array.shape for array in inputs], [array.shape for array in outputs]
        if self._last is None or self._last[0] != shapes:
            self._last = shapes, wire.fit(self.op, *shapes, self.attrs, self.prefer)
        return self._last[1]

"""The layout and the dtype that a spec's tensors have in an RKNN model."""

from __future__ import annotations

import dataclasses

import numpy as np

from rknn_sobel.spec import Attrs, Op, Shape, wire
from rknn_sobel.spec.layout import DECLARED, Layout
from rknn_sobel.spec.native import SHAPES_ATTR

FLOAT32, INT64 = np.dtype(np.float32), np.dtype(np.int64)
# Tells our op object in the converter the dtype and shape that the model gives each output.
OUTPUTS_ATTR = "rs_outputs"
#: What we write into a node about its shapes.
SHAPE_ATTRS = (OUTPUTS_ATTR, SHAPES_ATTR)


def fit_layout(
    op: Op, inputs: list[Shape], outputs: list[Shape] | None, attrs: Attrs, prefer: Layout
) -> wire.Fit:
    """``wire.fit``. Where no output shapes are known, the outputs take the inputs' layout."""
    fit = wire.fit(op, inputs, outputs, attrs, prefer)
    if prefer == DECLARED and outputs is None:
        return dataclasses.replace(fit, arrangement=fit.arrangement.put(fit.arrangement.layout, op.outputs))
    return fit


def is_wide_integer(dtype: np.dtype | None) -> bool:
    """Whether it holds integers that float16 does not."""
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize > 1


def carrier(dtype: np.dtype) -> np.dtype:
    """The dtype in which a spec's tensor passes between an RKNN model's nodes without loss of integers."""
    return INT64 if is_wide_integer(dtype) else FLOAT32

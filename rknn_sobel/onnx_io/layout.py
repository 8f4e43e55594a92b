"""The layout and the dtype that a spec's tensors have in an RKNN model."""

from __future__ import annotations

import dataclasses

import numpy as np

from rknn_sobel.spec import Attrs, Op, Shape, TensorSpec, wire

FLOAT32, INT64 = np.dtype(np.float32), np.dtype(np.int64)
# The values of a node's rs_layout.
PLANAR, AS_DECLARED = "NCHW", "NHWC"
# Tells our op object in the converter the dtype and shape that the model gives each output.
OUTPUTS_ATTR = "rs_outputs"


def fit_layout(
    op: Op, inputs: list[Shape], outputs: list[Shape] | None, attrs: Attrs, prefer_planar: bool
) -> wire.Fit:
    """``wire.fit``. Where no output shapes are known, planar inputs make the outputs planar too."""
    fit = wire.fit(op, inputs, outputs, attrs, prefer_planar)
    if fit.planar and not prefer_planar and outputs is None:
        planar_outputs = {tensor.name for tensor in op.outputs if wire.can_be_planar(tensor)}
        return dataclasses.replace(fit, planar=fit.planar | planar_outputs)
    return fit


def laid_out(tensor: TensorSpec, shape: Shape, fit: wire.Fit) -> Shape:
    """A shape in the spec's layout, as the node has it."""
    return tuple(shape[axis] for axis in wire.TO_PLANAR) if tensor.name in fit.planar else shape


def is_wide_integer(dtype: np.dtype | None) -> bool:
    """Whether it holds integers that float16 does not."""
    return dtype is not None and dtype.kind in "iu" and dtype.itemsize > 1


def carrier(dtype: np.dtype) -> np.dtype:
    """The dtype in which a spec's tensor passes between an RKNN model's nodes without loss of integers."""
    return INT64 if is_wide_integer(dtype) else FLOAT32

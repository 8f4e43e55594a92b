"""A short Fourier transform is a MatMul by a constant matrix of cosines and sines."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model import inference
from rknn_sobel.model.fourier import LONGEST, dft_matrix
from rknn_sobel.model.graphs import attributes_of, input_of, inputs_of, shape_of
from rknn_sobel.model.inference import constant
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("DFT", "a MatMul by the Fourier basis")
def dft_matmul(node: ir.Node, g: Builder) -> Replacement:
    x, attrs, shape = inputs_of(node)[0], attributes_of(node), shape_of(node.inputs[0])
    settings = [
        None if value is None else constant(value) for value in (input_of(node, 1), input_of(node, 2))
    ]
    if not all(map(inference.is_constant, inputs_of(node)[1:])):
        return None
    axis = (attrs.get("axis", -2) if settings[1] is None else settings[1].item()) % len(shape)
    is_real_inverse = attrs["inverse"] and attrs["onesided"]
    length = (
        settings[0].item()
        if settings[0] is not None
        else 2 * (shape[axis] - 1)
        if is_real_inverse
        else shape[axis]
    )
    if max(length, shape[axis]) > LONGEST:
        return None
    matrix = dft_matrix(shape[axis], shape[-1], length, attrs["inverse"], attrs["onesided"])
    rows = g.move_axis(x, axis, -2)
    product = g.MatMul(
        g.reshape(rows, [-1, shape[axis] * shape[-1]]), matrix.reshape(shape[axis] * shape[-1], -1)
    )
    return g.move_axis(g.reshape(product, [*shape_of(rows)[:-2], *matrix.shape[2:]]), len(shape) - 2, axis)

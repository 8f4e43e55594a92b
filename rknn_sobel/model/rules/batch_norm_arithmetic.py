"""``(x - mean) / Sqrt(variance + epsilon) * scale + bias``. In training, these are the batch's own."""

from __future__ import annotations

import onnx_ir as ir

from rknn_sobel.model.graphs import attributes_of, inputs_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, rule


@rule("BatchNormalization", "its arithmetic")
def batch_norm_arithmetic(node: ir.Node, g: Builder) -> Replacement:
    (x, *parameters), attrs = inputs_of(node), attributes_of(node)
    planes = range(2, len(shape_of(x)))
    scale, bias, mean, variance = (g.reshape(each, [1, -1, *(1 for _ in planes)]) for each in parameters)
    running = []
    if attrs["training_mode"]:
        mean = g.ReduceMean(x, [0, *planes])
        variance = g.ReduceMean(g.Pow(g.Sub(x, mean), 2), [0, *planes])
        running = [
            g.Add(g.Mul(old, attrs["momentum"]), g.Mul(g.reshape(new, [-1]), 1 - attrs["momentum"]))
            for old, new in zip(parameters[2:], (mean, variance), strict=True)
        ]
    gain = g.Div(scale, g.Sqrt(g.Add(variance, attrs["epsilon"])))
    return [g.Add(g.Mul(g.Sub(x, mean), gain), bias), *running]

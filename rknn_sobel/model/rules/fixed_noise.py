"""A random operator as one draw of its noise. Neither the NPU nor a plugin keeps a generator's state."""

from __future__ import annotations

import zlib

import numpy as np
import onnx_ir as ir

from rknn_sobel.model import graphs
from rknn_sobel.model.graphs import attributes_of, dtype_of, shape_of
from rknn_sobel.model.rewriting import Builder, Replacement, When, rule


@rule(
    "Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    "one draw of noise, the same in every run",
    When.ALWAYS,
)
def fixed_noise(node: ir.Node, g: Builder) -> Replacement:
    attrs, shape, dtype = attributes_of(node), shape_of(node.outputs[0]), dtype_of(node.outputs[0])
    generator, opset = np.random.default_rng(zlib.crc32(graphs.name_of(node).encode())), graphs.opset_of(node)
    if node.op_type == "Bernoulli":
        draw = g.constant(generator.random(shape), dtype_of(node.inputs[0]))
        (is_one,) = g.add("Less", [draw, node.inputs[0]], {}, opset=opset)
        return g.cast(is_one, dtype)
    if "mean" in attrs:
        return g.constant(generator.normal(attrs["mean"], attrs["scale"], shape), dtype)
    return g.constant(generator.uniform(attrs["low"], attrs["high"], shape), dtype)

"""Makes a graph of float32 tensors read and write the NPU's element types: float16, int8 and the like."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rknn_sobel.graph.builder import Builder
from rknn_sobel.graph.graph import Graph
from rknn_sobel.graph.ir import FLOAT32, Buffer, Expr, Input, loads
from rknn_sobel.graph.passes.inline import inline
from rknn_sobel.graph.ranges import Range
from rknn_sobel.graph.scalars import Scalar
from rknn_sobel.graph.stages import Map
from rknn_sobel.spec import Attrs, Dim
from rknn_sobel.spec.native import INT8, NativeTensor, Quantization

QUANTIZATION_ATTRS = ("@scale", "@zero_point")


def quantization_attrs(quantizations: Sequence[Quantization]) -> Attrs:
    """What ``Graph.bind`` needs of each tensor, inputs first. Their values come only with the descriptors."""
    columns = zip(*((each.scale, each.zero_point) for each in quantizations), strict=True)
    return dict(zip(QUANTIZATION_ATTRS, columns, strict=True))


def with_types(graph: Graph, tensors: Sequence[NativeTensor]) -> Graph:
    """``tensors`` are the inputs, then the outputs.

    The conversions are ``spec/native.py``'s, but an input that has a ``fused_part`` is fused throughout.
    """
    builder, count, dtypes = graph.builder, len(graph.inputs), [tensor.dtype for tensor in tensors]
    inputs = [
        Input(x.name, dtype, x.shape, Range.of_dtype(dtype))
        for x, dtype in zip(graph.inputs, dtypes, strict=False)
    ]
    numbers: dict[Buffer, int] = {x: number for number, x in enumerate(graph.inputs)}

    def load(expr: Expr, index: list[Dim | Expr]) -> Expr:
        if (number := numbers.get(expr.value)) is None:
            return builder.load(expr.value, index)
        return _to_float32(
            builder, builder.load(inputs[number], index), number, all(tensors[number].fused_part)
        )

    graph = graph.copy()
    for stage in graph.all_stages:
        stage.change(lambda root: graph.rewrite(root, {}, load))
    for number, output in enumerate(graph.outputs, count):
        output.body = _from_float32(builder, output.body, dtypes[number], number)
        output.dtype, output.range = dtypes[number], output.body.range
    graph = replace(graph, inputs=inputs, params=[])
    # As one expression, a backend can make a table of 256 of it.
    return inline(graph, lambda *_: True) if _is_function_of_a_byte(graph) else graph


def _quantization(builder: Builder, number: int) -> tuple[Expr, Expr]:
    scale, zero_point = (
        builder.param(Scalar("attr", float, value=(name, number)), FLOAT32) for name in QUANTIZATION_ATTRS
    )
    return scale, zero_point


def _to_float32(builder: Builder, element: Expr, number: int, is_fused: bool) -> Expr:
    value = builder.cast(element, FLOAT32)
    if element.dtype != INT8:
        return value
    scale, zero_point = _quantization(builder, number)
    if is_fused:
        return builder.make("fma", value, scale, builder.make("neg", builder.make("mul", zero_point, scale)))
    return builder.make("mul", builder.make("sub", value, zero_point), scale)


def _from_float32(builder: Builder, value: Expr, dtype: np.dtype, number: int) -> Expr:
    if dtype != INT8:
        return builder.cast(value, dtype)
    scale, zero_point = _quantization(builder, number)
    factor = builder.make("div", builder.const(1, FLOAT32), scale)
    return builder.cast(builder.make("fma", value, factor, zero_point), INT8, "saturate")


def _is_function_of_a_byte(graph: Graph) -> bool:
    """Whether each output element depends only on the int8 at its place in the one input."""
    is_int8 = len(graph.inputs) == 1 and all(x.dtype == INT8 for x in (*graph.inputs, *graph.outputs))
    return is_int8 and all(
        isinstance(stage, Map) and not stage.loops and load.index == stage.position
        for stage in graph.all_stages
        for load in loads(*stage.roots)
    )

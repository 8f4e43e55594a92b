"""The graph of one node on the NPU's own tensors."""

from __future__ import annotations

from collections.abc import Sequence

from rknn_sobel.graph import Graph, Wire, trace
from rknn_sobel.graph.passes.native_layout import with_layouts
from rknn_sobel.graph.passes.native_types import with_types
from rknn_sobel.spec import Attrs, Op, wire
from rknn_sobel.spec.layout import DECLARED, Layout
from rknn_sobel.spec.native import NativeTensor


def native_graph(op: Op, attrs: Attrs, tensors: Sequence[NativeTensor], prefer: Layout = DECLARED) -> Graph:
    """It serves these attributes and ``tensors`` alone: the inputs, then the outputs."""
    shapes, count = [tensor.shape for tensor in tensors], len(tensors) - len(op.outputs)
    fit = wire.fit(op, shapes[:count], shapes[count:], attrs, prefer)
    fixed = [*op.attrs, *op.bind(fit.input_shapes, attrs)]
    graph = trace(op, attrs, shapes=fit.input_shapes, wire=Wire(arrangement=fit.arrangement), fix=fixed)
    return with_layouts(with_types(graph, [tensor.dtype for tensor in tensors]), tensors)

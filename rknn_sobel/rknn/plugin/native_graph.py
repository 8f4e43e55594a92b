"""The graph of one node on the NPU's own tensors, and what the shim must know of it (``native.h``)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rknn_sobel.graph import Graph, Wire, trace
from rknn_sobel.graph.passes.native_layout import with_layouts
from rknn_sobel.graph.passes.native_types import QUANTIZATION_ATTRS, with_types
from rknn_sobel.rknn.abi import TENSOR_TYPES
from rknn_sobel.rknn.plugin import table
from rknn_sobel.spec import Attrs, Op, wire
from rknn_sobel.spec.layout import DECLARED, LAYOUTS, Layout
from rknn_sobel.spec.native import NativeTensor


@dataclass(frozen=True)
class NativeKernel:
    """It serves only these ``tensors``, inputs first, in a node that asks for ``layout``."""

    graph: Graph
    tensors: Sequence[NativeTensor]
    layout: Layout


def fit_of(op: Op, attrs: Attrs, tensors: Sequence[NativeTensor], layout: Layout) -> wire.Fit:
    shapes, count = [tensor.shape for tensor in tensors], len(tensors) - len(op.outputs)
    return wire.fit(op, shapes[:count], shapes[count:], attrs, layout)


def native_graph(op: Op, attrs: Attrs, tensors: Sequence[NativeTensor], layout: Layout = DECLARED) -> Graph:
    """All its sizes and attributes are fixed."""
    fit = fit_of(op, attrs, tensors, layout)
    fixed = [*op.attrs, *op.bind(fit.input_shapes, attrs)]
    graph = trace(op, attrs, shapes=fit.input_shapes, wire=Wire(arrangement=fit.arrangement), fix=fixed)
    return with_layouts(with_types(graph, tensors), tensors)


def is_self_contained(graph: Graph) -> bool:
    """Whether a call needs nothing from the shim but the tensors' scales and zero points."""
    return not graph.sizes and all(
        param.value.op == "attr" and param.value.value[0] in QUANTIZATION_ATTRS for param in graph.params
    )


def describe(kernel: NativeKernel, number: int) -> dict[str, Any]:
    """For the template. ``number`` is the kernel's in the library."""
    graph = kernel.graph
    return {
        "kernel": number,
        "title": ", ".join(map(str, kernel.tensors)),
        "attrs": [table.accepted(graph, attribute) for attribute in graph.op.attrs.values()],
        "layout": LAYOUTS.index(kernel.layout),
        "tensors": [(TENSOR_TYPES[x.dtype], x.block, x.shape or (1,)) for x in kernel.tensors],
        "params": [
            2 * tensor + QUANTIZATION_ATTRS.index(name)
            for name, tensor in (param.value.value for param in graph.params)
        ],
    }

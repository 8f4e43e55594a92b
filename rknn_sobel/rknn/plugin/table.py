"""What the C shim must know of an op and its graphs (``csrc/plugin/table.h``), for a template."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rknn_sobel.codegen import host
from rknn_sobel.codegen.printer import number
from rknn_sobel.graph import Graph
from rknn_sobel.graph.intervals import LARGEST_SIZE
from rknn_sobel.rknn.plugin.variants import Variant
from rknn_sobel.spec import Attribute, Attrs, AttrValue, Dim, Op, TensorSpec
from rknn_sobel.spec.layout import LAYOUTS
from rknn_sobel.support.templates import c_string

_KINDS = {int: "RS_INT", float: "RS_FLOAT", str: "RS_TEXT"}
_FIELDS = {int: "integer", float: "real", str: "text"}


def describe(op: Op, attrs: Attrs, variants: Sequence[Variant], kernels: Sequence[int]) -> dict[str, Any]:
    """``kernels`` has the number of each variant's kernel."""
    arrangements = list(dict.fromkeys(variant.arrangement for variant in variants))
    tensors = [*op.inputs, *op.outputs]
    return {
        "op_type": op.op_type,
        "location": op.location,
        "least_inputs": max(at + 1 if not tensor.optional else 0 for at, tensor in enumerate(op.inputs)),
        "n_inputs": len(op.inputs),
        "n_outputs": len(op.outputs),
        "tensors": [_tensor(op, tensor) for tensor in tensors],
        "layouts": [(layout.name, layout.words) for layout in LAYOUTS],
        "arrangements": [[LAYOUTS.index(each[tensor]) for tensor in tensors] for each in arrangements],
        "attrs": [_attribute(attr, attrs[name]) for name, attr in op.attrs.items()],
        "variants": [
            {
                "kernel": kernel,
                "arrangement": arrangements.index(variant.arrangement),
                **_graph(variant.graph),
            }
            for variant, kernel in zip(variants, kernels, strict=True)
        ],
    }


def size_text(graph: Graph) -> host.SizeText:
    """How generated functions read a size."""
    return lambda name: f"(int64_t)sizes[{graph.sizes.index(name)}]"


def _tensor(op: Op, tensor: TensorSpec) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "signature": str(tensor),
        "rank": len(tensor.dims),
        "droppable": tensor.droppable,
        "any_rank": tensor.group is not None,
        "declared": tensor.group in (None, *(source.group for source in op.inputs)),
    }


def _attribute(attr: Attribute, value: AttrValue) -> dict[str, Any]:
    kind = _KINDS[attr.kind]
    return {"name": attr.name, "kind": kind, "is_tuple": attr.is_tuple, "fallback": _value(attr, value)}


def _value(attr: Attribute, value: AttrValue) -> dict[str, Any]:
    items = value if isinstance(value, tuple) else (value,)
    texts = [c_string(item) if isinstance(item, str) else number(item).text for item in items]
    return {"count": len(items), "field": _FIELDS[attr.kind], "elements": texts}


def accepted(graph: Graph, attr: Attribute) -> dict[str, Any]:
    if attr.name in graph.fixed_attrs:
        return _value(attr, graph.fixed_attrs[attr.name])
    length = graph.runtime_attrs[attr.name]
    return {"count": 1 if length is None else length, "elements": []}


def _graph(graph: Graph) -> dict[str, Any]:
    attrs, size = graph.op.attrs, size_text(graph)

    def attr(name: str, position: int | None) -> str:
        return f"attrs[{list(attrs).index(name)}].items[{position or 0}].{_FIELDS[attrs[name].kind]}"

    values = {name: host.computed_size(value, size, attr) for name, value in graph.computed_sizes.items()}
    for at, x in enumerate(graph.inputs):
        for axis, dim in enumerate(x.shape):
            if dim.name:
                values.setdefault(dim.name, f"given[{at}].dims[{axis}]")
    checks = [(host.check(check, size), f"{check} ({check.origin})") for check in graph.checks]
    for stage in graph.stages:  # the shim itself limits the inputs and outputs
        elements = host.dim(math.prod(stage.shape, start=Dim.of(1)), size)
        checks.append((f"{elements} <= {LARGEST_SIZE}", f"fewer than 2^31 elements at {stage.origin}"))
    named = zip(graph.op.inputs, graph.inputs, strict=False)
    names = {dim.name for tensor, x in named for dim in tensor.with_rank(len(x.shape)) or () if dim.name}
    return {
        "pins_sizes": bool(names - graph.op.shape_attrs - set(graph.sizes)),
        "title": ", ".join(map(str, graph.inputs)),
        "input_ranks": [len(buffer.shape) for buffer in graph.inputs],
        "attrs": [accepted(graph, attribute) for attribute in attrs.values()],
        "sizes": [(name, values[name]) for name in graph.sizes],
        "shapes": [[host.dim(dim, size) for dim in x.shape] for x in (*graph.inputs, *graph.outputs)],
        "checks": list(dict(checks).items()),
        "params": [
            {
                "field": "real" if param.dtype.kind == "f" else "integer",
                "value": host.param(param, size, attr),
                "failure": f"{param.origin}: {param.value} does not fit {param.dtype}, or divides by zero. "
                "Change the attribute.",
            }
            for param in graph.params
        ],
    }

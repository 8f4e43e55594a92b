"""The dtype and shape of every tensor in a model, and the values of the small constant ones.

ONNX's own shape inference stops at a custom node, and at shapes that a model computes from other shapes.
This goes node by node, so that a spec can answer for a custom node and such arithmetic can be evaluated.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from rknn_sobel.model import protos
from rknn_sobel.spec import Shape, format_shape

# Shapes, axes and attribute-like constants are far smaller; weights are left unread.
_MOST_CONSTANT_ELEMENTS = 4096


@dataclass(frozen=True)
class TensorType:
    """What is known of a tensor. ``dims`` is None for an unknown rank, and holds None for an unknown size."""

    dtype: np.dtype | None = None
    dims: tuple[int | None, ...] | None = None

    @staticmethod
    def of(proto: onnx.TypeProto) -> TensorType:
        tensor = proto.tensor_type
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type)) if tensor.elem_type else None
        sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
        dims = tuple(size if size >= 0 else None for size in sizes)
        return TensorType(dtype, dims if tensor.HasField("shape") else None)

    @property
    def shape(self) -> Shape | None:
        """The sizes, if all are known."""
        if self.dims is None or None in self.dims:
            return None
        return tuple(size for size in self.dims if size is not None)

    def value_info(self, name: str) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(self.dtype or np.dtype(np.float32))
        return helper.make_tensor_value_info(name, element, self.dims)

    def __str__(self) -> str:
        dims = "of unknown shape" if self.dims is None else format_shape(size or "?" for size in self.dims)
        return dims if self.dtype is None else f"{self.dtype} {dims}"


CustomInference = Callable[[onnx.NodeProto, "Tensors"], Sequence[TensorType] | None]


class Tensors:
    """``tensors[name]`` is a ``TensorType``. ``custom`` answers for the nodes that ONNX does not know."""

    def __init__(self, model: onnx.ModelProto, custom: CustomInference | None = None) -> None:
        graph = model.graph
        self.opset = protos.opset_of(model)
        self.readers = protos.readers(graph)
        self.outputs = [value.name for value in graph.output]
        self.constant = {tensor.name for tensor in graph.initializer}
        self.values: dict[str, np.ndarray] = {}
        declared = [*graph.value_info, *graph.output, *graph.input]
        self._types = {value.name: TensorType.of(value.type) for value in declared}
        for tensor in graph.initializer:
            dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type))
            self._types[tensor.name] = TensorType(dtype, tuple(tensor.dims))
            if math.prod(tensor.dims) <= _MOST_CONSTANT_ELEMENTS:
                self.values[tensor.name] = numpy_helper.to_array(tensor)
        for node in graph.node:
            if schema := protos.schema_of(node, self.opset):
                self._record(node, self._infer(node, schema))
                self._evaluate(node)
            elif custom:
                self._record(node, custom(node, self) or [])

    def __getitem__(self, name: str) -> TensorType:
        return self._types.get(name, TensorType())

    def is_folded(self, node: onnx.NodeProto) -> bool:
        """Whether the converter computes the node once, so that it never reaches the runtime."""
        return self.constant.issuperset(filter(None, node.output))

    def _record(self, node: onnx.NodeProto, inferred: Sequence[TensorType]) -> None:
        for name, new in zip(node.output, inferred, strict=False):
            old = self[name]
            dims = new.dims if new.shape is not None or old.dims is None else old.dims
            self._types[name] = TensorType(old.dtype if new.dtype is None else new.dtype, dims)

    def _infer(self, node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> list[TensorType]:
        names = list(protos.reads(node))
        if any(self[name].dtype is None for name in names):
            return []
        types = {name: self[name].value_info(name).type for name in names} | {"": onnx.TypeProto()}
        data = {
            name: numpy_helper.from_array(self.values[name], name) for name in names if name in self.values
        }
        opsets = [helper.make_opsetid("", self.opset)]
        try:
            found = shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            return []  # the converter is the judge of a node that ONNX finds wrong
        return [TensorType.of(found[name]) if name in found else TensorType() for name in node.output]

    def _evaluate(self, node: onnx.NodeProto) -> None:
        names = list(protos.reads(node))
        outputs = [name for name in node.output if name]
        if node.op_type in ("Shape", "Size") and names and (shape := self[names[0]].shape) is not None:
            feeds = {names[0]: np.broadcast_to(np.float32(0), shape)}
        elif self.constant.issuperset(names) and not node.op_type.startswith("Random"):
            feeds = {name: self.values[name] for name in names if name in self.values}
        else:
            return
        self.constant.update(outputs)
        size = max((math.prod(self[name].shape or ()) for name in outputs), default=0)
        if size > _MOST_CONSTANT_ELEMENTS or not feeds.keys() >= set(names):
            return
        untyped = helper.make_empty_tensor_value_info
        graph = helper.make_graph([node], "node", list(map(untyped, feeds)), list(map(untyped, outputs)))
        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, feeds)
        except Exception:  # it raises whatever NumPy does; the value just stays unknown
            return
        for name, value in zip(outputs, results, strict=False):
            if isinstance(value, np.ndarray | np.generic):
                self.values[name] = np.asarray(value)
                self._types[name] = TensorType(value.dtype, value.shape)

"""The user's model at full precision: ONNX Runtime for standard nodes, and the spec for the others."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from rknn_sobel.model import protos
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.rknn.converter.op_object import ToolkitOp


class CannotRunError(Exception):
    """ONNX Runtime does not take these nodes."""


class Runner:
    def __init__(
        self, model: onnx.ModelProto, stand_ins: Iterable[onnx.NodeProto], ops: Iterable[ToolkitOp]
    ) -> None:
        self.model = model
        self.stand_ins = {node.name: node for node in stand_ins}
        self.ops = {op.op_type: op for op in ops}
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.values: dict[str, np.ndarray] = {}

    def run(self, sample: Sequence[np.ndarray], wanted: Sequence[str]) -> list[np.ndarray]:
        self.values = {value.name: array for value, array in zip(self.model.graph.input, sample, strict=True)}
        nodes = list(self.model.graph.node)
        for is_ours, group in itertools.groupby(nodes, lambda node: node.name in self.stand_ins):
            stretch = list(group)
            nodes = nodes[len(stretch) :]
            if is_ours:
                for node in stretch:
                    self._run_ours(node)
            else:
                self._run_standard(
                    stretch, {*wanted, *(name for node in nodes for name in protos.reads(node))}
                )
        return [self._value(name) for name in wanted]

    def _value(self, name: str) -> np.ndarray:
        return self.values[name] if name in self.values else numpy_helper.to_array(self.weights[name])

    def _run_ours(self, node: onnx.NodeProto) -> None:
        ours = self.stand_ins[node.name]
        results = self.ops[ours.op_type].compute(ours, [self._value(name) for name in ours.input])
        self.values.update(zip(ours.output, results, strict=True))
        # Where ONNX defines the operator, its meaning counts, and a spec that departs from it shows.
        if protos.schema_of(node, protos.opset_of(self.model)):
            with contextlib.suppress(CannotRunError):
                self._run_standard([node], set(node.output))

    def _run_standard(self, nodes: list[onnx.NodeProto], wanted: set[str]) -> None:
        written = [name for node in nodes for name in node.output if name]
        read = {name for node in nodes for name in protos.reads(node)}.difference(written)
        feeds = {name: self.values[name] for name in read if name not in self.weights}
        outputs = [name for name in written if name in wanted]
        graph = helper.make_graph(
            nodes,
            "stretch",
            [TensorType(array.dtype, array.shape).value_info(name) for name, array in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [self.weights[name] for name in read if name in self.weights],
        )
        model = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=8)
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), providers=["CPUExecutionProvider"]
            )
            self.values.update(zip(outputs, session.run(outputs, feeds), strict=True))
        except Exception as error:  # its exceptions share no other base
            raise CannotRunError from error

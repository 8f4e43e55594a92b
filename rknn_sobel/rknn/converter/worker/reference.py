"""The user's model at full precision: ONNX Runtime for standard nodes, and the spec for the others."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from rknn_sobel.model import protos
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.rknn.converter.op_object import ToolkitOp
from rknn_sobel.rknn.converter.worker import arrays

_NODES_AT_ONCE = 16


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
        self.values: dict[str, Any] = {}
        self.summaries: dict[str, dict[str, Any]] = {}

    def run(self, sample: Sequence[np.ndarray], wanted: Sequence[str]) -> list[np.ndarray]:
        """Also fills ``summaries``. The model runs a few nodes at a time, to hold few tensors at once."""
        self.values = {value.name: array for value, array in zip(self.model.graph.input, sample, strict=True)}
        nodes = list(self.model.graph.node)
        last_reader = {name: position for position, node in enumerate(nodes) for name in protos.reads(node)}
        last_reader |= dict.fromkeys(wanted, len(nodes))
        self._summarise(-1, last_reader)
        for (is_ours, _), group in itertools.groupby(
            enumerate(nodes), lambda pair: (pair[1].name in self.stand_ins, pair[0] // _NODES_AT_ONCE)
        ):
            positions, stretch = zip(*group, strict=True)
            if is_ours:
                for node in stretch:
                    self._run_ours(node)
            else:
                self._run_standard(list(stretch))
            self._summarise(positions[-1], last_reader)
        return [self._value(name) for name in wanted]

    def _summarise(self, position: int, last_reader: Mapping[str, int]) -> None:
        for name, value in list(self.values.items()):
            if name not in self.summaries and isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                self.summaries[name] = arrays.summary(value)
            if last_reader.get(name, -1) <= position:
                del self.values[name]

    def _value(self, name: str) -> np.ndarray:
        return self.values[name] if name in self.values else numpy_helper.to_array(self.weights[name])

    def _run_ours(self, node: onnx.NodeProto) -> None:
        ours = self.stand_ins[node.name]
        results = self.ops[ours.op_type].compute(ours, [self._value(name) for name in ours.input])
        self.values.update(zip(ours.output, results, strict=True))
        # Where ONNX defines the operator, its meaning counts, and a spec that departs from it shows.
        if protos.schema_of(node, protos.opset_of(self.model)):
            with contextlib.suppress(CannotRunError):
                self._run_standard([node])

    def _run_standard(self, nodes: list[onnx.NodeProto]) -> None:
        written = [name for node in nodes for name in node.output if name]
        read = {name for node in nodes for name in protos.reads(node)}.difference(written)
        feeds = {name: self.values[name] for name in read if name not in self.weights}
        graph = helper.make_graph(
            nodes,
            "stretch",
            [_value_info(name, value) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in written],
            [self.weights[name] for name in read if name in self.weights],
        )
        model = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=9)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            self.values.update(zip(written, session.run(written, feeds), strict=True))
        except Exception as error:  # its exceptions share no other base
            raise CannotRunError(str(error)) from error


def _value_info(name: str, value: np.ndarray | list[np.ndarray]) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return TensorType(value.dtype, value.shape).value_info(name)
    element = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
    return helper.make_tensor_sequence_value_info(name, element, None)


def run(ops: Iterable[ToolkitOp], watch: Sequence[str]) -> None:
    """The job that ``converter/reference.py`` wrote."""
    stand_ins = onnx.GraphProto.FromString(Path("stand-ins.pb").read_bytes()).node
    runner, failure = Runner(onnx.load("model.onnx"), stand_ins, ops), ""
    try:
        np.savez("reference.npz", *runner.run(arrays.load_arrays("sample.npz"), watch))
    except CannotRunError as error:
        failure = str(error) or "it gave no cause"
    Path("reference.json").write_text(json.dumps({"failure": failure, "tensors": runner.summaries}))

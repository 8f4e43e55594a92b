"""An ONNX model at full precision: ONNX Runtime for standard nodes, and the spec for the others."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.model import TensorType, protos
from rknn_sobel.rknn.converter.op_object import ToolkitOp
from rknn_sobel.rknn.converter.worker import arrays
from rknn_sobel.spec import Op

_NODES_AT_ONCE = 16


@dataclass(frozen=True)
class Summary:
    """Of a tensor: see ``worker.arrays.summary``."""

    shape: Sequence[int]
    is_float: bool
    low: float
    high: float
    some: Sequence[float]

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)


@dataclass(frozen=True)
class Reference:
    """``values`` has the watched tensors, or is empty with a ``failure``. ``tensors`` is in running order."""

    values: dict[str, np.ndarray]
    tensors: dict[str, Summary]
    failure: str = ""


class _CannotRunError(Exception):
    """The cause is ONNX Runtime's message."""


def run_reference(
    model: onnx.ModelProto,
    stand_ins: Iterable[onnx.NodeProto],
    ops: Iterable[Op],
    sample: Sequence[np.ndarray],
    watch: Sequence[str],
) -> Reference:
    """``stand_ins`` are ``cst`` nodes of ``ops``. Each computes its namesake, unless ONNX defines that."""
    runner = _Runner(model, stand_ins, ops)
    try:
        return Reference(runner.run(sample, watch), runner.summaries)
    except _CannotRunError as error:
        return Reference({}, runner.summaries, " ".join(str(error).split())[:300].rstrip(". "))


class _Runner:
    def __init__(
        self, model: onnx.ModelProto, stand_ins: Iterable[onnx.NodeProto], ops: Iterable[Op]
    ) -> None:
        self.model = model
        self.stand_ins = {node.name: node for node in stand_ins}
        self.ops = {op.op_type: ToolkitOp(op) for op in ops}
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.values: dict[str, Any] = {}
        self.summaries: dict[str, Summary] = {}

    def run(self, sample: Sequence[np.ndarray], wanted: Sequence[str]) -> dict[str, np.ndarray]:
        """The model runs a few nodes at a time, so that every tensor is seen and few are held at once."""
        self.values = {value.name: array for value, array in zip(self.model.graph.input, sample, strict=True)}
        nodes = list(self.model.graph.node)
        last_reader = {name: position for position, node in enumerate(nodes) for name in protos.reads(node)}
        last_reader |= dict.fromkeys(wanted, len(nodes))
        self._summarise(-1, last_reader)
        for (is_ours, _), group in itertools.groupby(
            enumerate(nodes), lambda pair: (pair[1].name in self.stand_ins, pair[0] // _NODES_AT_ONCE)
        ):
            positions, stretch = zip(*group, strict=True)
            try:
                if is_ours:
                    raise _CannotRunError
                self._run_standard(stretch)
            except _CannotRunError:
                for node in stretch:
                    self._run_alone(node)
            self._summarise(positions[-1], last_reader)
        return {name: np.asarray(self._value(name)) for name in wanted}

    def _summarise(self, position: int, last_reader: Mapping[str, int]) -> None:
        for name, value in list(self.values.items()):
            if name not in self.summaries and isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
                self.summaries[name] = Summary(**arrays.summary(value))
            if last_reader.get(name, -1) <= position:
                del self.values[name]

    def _value(self, name: str) -> Any:
        return self.values[name] if name in self.values else numpy_helper.to_array(self.weights[name])

    def _run_alone(self, node: onnx.NodeProto) -> None:
        if ours := self.stand_ins.get(node.name):
            results = self.ops[ours.op_type].compute(ours, [self._value(name) for name in ours.input])
            self.values.update(zip(ours.output, results, strict=True))
            # Where ONNX defines the operator, its meaning counts, and a spec that departs from it shows.
            with contextlib.suppress(_CannotRunError):
                if protos.schema_of(node, protos.opset_of(self.model)):
                    self._run_standard([node])
            return
        try:
            self._run_standard([node])
        except _CannotRunError as error:
            try:  # ONNX Runtime lacks some operators, and many dtypes
                if "Non-zero status code returned while running" in str(error):
                    raise
                self._run_standard([node], in_numpy=True)
            except _CannotRunError:
                raise _CannotRunError(f"node {node.name}: {str(error).rpartition('Message: ')[2]}") from None

    def _run_standard(self, nodes: Sequence[onnx.NodeProto], in_numpy: bool = False) -> None:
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
        try:
            with np.errstate(all="ignore"):
                results = _evaluator(model, in_numpy).run(written, feeds)
        except Exception as error:  # their exceptions share no other base
            raise _CannotRunError(str(error)) from error
        self.values.update(
            zip(written, (np.asarray(r) if np.isscalar(r) else r for r in results), strict=True)
        )


def _evaluator(model: onnx.ModelProto, in_numpy: bool) -> Any:
    import onnxruntime
    from onnx.reference import ReferenceEvaluator

    if in_numpy:
        return ReferenceEvaluator(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena, options.log_severity_level = False, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _value_info(name: str, value: np.ndarray | list[np.ndarray] | None) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return TensorType(value.dtype, value.shape).value_info(name)
    element = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else onnx.TensorProto.FLOAT
    return helper.make_tensor_sequence_value_info(name, element, None)

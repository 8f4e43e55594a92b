"""ONNX Runtime as the peer of any op that has the name of an ONNX operator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from rknn_sobel.errors import RunError, ToolMissingError
from rknn_sobel.model import protos
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.verify.bench.peers import Peer

_QUIET = 4  # ONNX Runtime's "fatal": it would log each version of the operator that it refuses


def peers_of(op: Op, threads: int = 1) -> list[Peer]:
    if not onnx.defs.has(op.name):
        return []
    return [Peer("ONNX Runtime", functools.partial(_prepare, op, threads))]


def _prepare(op: Op, threads: int, /, *arrays: np.ndarray, **attrs: Any) -> Callable[[], list[np.ndarray]]:
    """Inputs and outputs are bound once, so that a call copies nothing."""
    session = _open(op, arrays, attrs, threads)
    feeds = {tensor.name: array for tensor, array in zip(op.inputs, arrays, strict=False)}
    results = session.run(None, feeds)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_cpu_input(name, array)
    for tensor, result in zip(op.outputs, results, strict=True):
        binding.bind_output(tensor.name, "cpu", 0, result.dtype, result.shape, result.ctypes.data)

    def call() -> list[np.ndarray]:
        session.run_with_iobinding(binding)
        return results

    return call


def _open(op: Op, arrays: Sequence[np.ndarray], attrs: Attrs, threads: int) -> Any:
    """A session for the newest version of the operator that takes these attributes."""
    try:
        import onnxruntime
    except ImportError:
        raise ToolMissingError("it is not installed. Run: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _QUIET
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # or it slows the next entry
    failure: Exception | None = None
    for schema in _versions(op.name):
        try:
            model = _model(op, schema, arrays, attrs).SerializeToString()
            return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors have no base class of their own
            failure = error
    raise RunError(f"it refuses this {op.name}: {str(failure).strip().splitlines()[0]}")


def _versions(op_type: str) -> Iterator[onnx.defs.OpSchema]:
    opset = onnx.defs.onnx_opset_version()
    while schema := protos.find_schema(op_type, opset):
        yield schema
        opset = schema.since_version - 1


def _model(op: Op, schema: onnx.defs.OpSchema, arrays: Sequence[np.ndarray], attrs: Attrs) -> onnx.ModelProto:
    """The standard node. Attributes that are inputs to ONNX become constants again."""
    inputs = [
        TensorType(array.dtype, array.shape).value_info(tensor.name)
        for tensor, array in zip(op.inputs, arrays, strict=False)
    ]
    folded = [name for formal in schema.inputs if (name := formal.name.lower()) in attrs]
    constants = [onnx.numpy_helper.from_array(np.atleast_1d(attrs[name]), name) for name in folded]
    outputs = [helper.make_empty_tensor_value_info(tensor.name) for tensor in op.outputs]
    node = helper.make_node(op.name, [value.name for value in inputs] + folded, [o.name for o in outputs])
    node.attribute.extend(
        helper.make_attribute(name, value)
        for name, value in attrs.items()
        if name not in folded and value != ()
    )
    graph = helper.make_graph([node], op.name, inputs, outputs, constants)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", schema.since_version)])

"""Running a plan at full precision: ONNX Runtime for its standard nodes, and the specs for the others."""

import itertools

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from rknn_sobel import api
from rknn_sobel.model import TensorType, open_model, plan
from rknn_sobel.rknn.converter import toolkit_op
from rknn_sobel.spec import wire
from tests.model.models import feeds_for
from tests.ops.common import run

onnxruntime.set_default_logger_severity(4)


def planned(proto, *arguments, opening=None, **options):
    return plan(open_model(proto, api.builtin_ops().values(), **opening or {}), *arguments, **options)


def onnx_runtime(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def run_plan(made, feeds, backend="graph"):
    """The outputs of the very model that the converter is given. Each spec also runs on ``backend``."""
    prepared, graph = made.prepared, made.prepared.proto.graph
    values = {
        each.name: each.convert(feeds[made.names.get(each.name, each.name)]) for each in prepared.inputs
    }
    weights = {tensor.name: tensor for tensor in graph.initializer}
    values |= {name: numpy_helper.to_array(tensor) for name, tensor in weights.items()}
    ours = {node.name: node for node in prepared.nodes}
    for is_ours, group in itertools.groupby(graph.node, lambda node: node.name in ours):
        nodes = list(group)
        for node in nodes if is_ours else ():
            results = _run_spec(node, ours[node.name], [values[name] for name in node.input], backend)
            values.update(zip(node.output, results, strict=True))
        if not is_ours:
            values |= _run_standard(nodes, values, weights, prepared.proto)
    return [values[output.name] for output in graph.output]


def _run_spec(node, matched, arrays, backend):
    op, results = matched.op, toolkit_op(matched.op).compute(node, arrays)
    if backend != "numpy":
        shaped = [array.reshape(shape) for array, shape in zip(arrays, matched.input_shapes, strict=True)]
        inputs = wire.in_dtypes(op.inputs, list(map(wire.to_float32, shaped)))
        for ours, theirs in zip(
            run(op, backend, inputs, matched.attrs), op.evaluate(inputs, matched.attrs), strict=True
        ):
            assert not op.mismatches(theirs, ours).any()
    # The converter shows a scalar as one element.
    return [y.reshape(shape) for y, shape in zip(results, matched.fit.output_shapes, strict=True)]


def _run_standard(nodes, values, weights, whole):
    written = [name for node in nodes for name in node.output if name]
    read = {name for node in nodes for name in node.input if name}.difference(written)
    feeds = {name: values[name] for name in read if name not in weights}
    graph = helper.make_graph(
        nodes,
        "standard",
        [TensorType(array.dtype, array.shape).value_info(name) for name, array in feeds.items()],
        list(map(helper.make_empty_tensor_value_info, written)),
        [weights[name] for name in read if name in weights],
    )
    proto = helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)
    return dict(zip(written, map(np.asarray, onnx_runtime(proto, feeds)), strict=True))


def without_padding(made, names, results):
    """The model's own outputs, cut to their counts. The padding must be zeros, and nothing dropped."""
    found = dict(zip(names, results, strict=False))
    extra = dict(zip((output.name for output in made.prepared.proto.graph.output), results, strict=True))
    for padding in made.paddings:
        assert not extra[padding.overflow].any()
        for name, axis in padding.outputs.items():
            found[name], rest = np.split(found[name], [int(extra[padding.count].item())], axis)
            assert not rest.any()
    return list(found.values())


def assert_same_as_onnx_runtime(proto, made, feeds=None, backend="graph"):
    feeds = feeds or feeds_for(proto)
    names = [output.name for output in proto.graph.output]
    results = without_padding(made, names, run_plan(made, feeds, backend))
    for ours, theirs in zip(results, onnx_runtime(proto, feeds), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=2e-5)

"""The suite's models, described once, and written for the stand-in or for the converter."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rknn_sobel.rknn.standin import Node, Tensor, build_model

SHAPE = (2, 3, 4)
RANKS = {0: (), 1: (6,), 2: (2, 3), 3: SHAPE, 4: (1, 2, 3, 4), 5: (1, 2, 3, 2, 2)}
CONSTANTS = {
    "floats": np.array([0.1, 4097], np.float32),
    "integers": np.array([[3, 70001]], np.int64),
    "scalar": np.array(7, np.float32),
    "weights": np.arange(12, dtype=np.float32).reshape(1, 3, 2, 2),
}
ATTRS = {
    "count": -(2**31),
    "counts": [1, -2, 3],
    "gain": 0.1,
    "gains": [0.5, -1.25],
    "mode": "bilinear",
    "modes": ["a", "b c"],
    "quoted": 'say "é"\\\n',
    "empty": "",
}


def _probe(inputs, outputs, name="probe0", op_type="cstProbe", attrs=None):
    return Node(op_type, name, inputs, outputs, attrs or {})


def _one(inputs, outputs, **options):
    return [tensor for tensor in inputs if tensor.data is None], outputs, [_probe(inputs, outputs, **options)]


def _chain(second_type, exact=False):
    x, middle, y = (Tensor(name, SHAPE, exact=exact) for name in ("x", "middle", "y"))
    return [x], [y], [_probe([x], [middle]), _probe([middle], [y], "probe1", second_type)]


_X, _Y = Tensor("x", SHAPE), Tensor("y", SHAPE)

# name: (inputs, outputs, nodes). An `exact` tensor is int64 in ONNX.
MODELS = {
    **{f"rank{rank}": _one([Tensor("x", shape)], [Tensor("y", shape)]) for rank, shape in RANKS.items()},
    "attrs": _one([_X], [_Y], attrs=ATTRS),
    "wide_integer": _one([_X], [_Y], attrs={"count": 2**31}),
    "several": _one(
        [_X, Tensor("b", (5,)), Tensor("c", (2, 2), exact=True)],
        [Tensor("y", (2, 3)), Tensor("z", (1, 1, 2, 4))],
    ),
    "constants": _one(
        [_X, *(Tensor(name, data.shape, data, data.dtype == np.int64) for name, data in CONSTANTS.items())],
        [_Y],
    ),
    "two_nodes": _chain("cstProbe"),
    "two_ops": _chain("cstOther"),
    "integers": _chain("cstProbe", exact=True),
    "known_op": _one([_X], [_Y], op_type="Floor"),
}


def for_standin(name):
    return build_model(*MODELS[name], nhwc_inputs=True, float16_io=True)


def for_converter(name):
    inputs, outputs, nodes = MODELS[name]
    tensors = {tensor.name: tensor for node in nodes for tensor in (*node.inputs, *node.outputs)}
    outer = {tensor.name for tensor in (*inputs, *outputs)}

    def declare(side):
        kinds = {True: onnx.TensorProto.INT64, False: onnx.TensorProto.FLOAT}
        return [helper.make_tensor_value_info(t.name, kinds[t.exact], t.shape) for t in side]

    def names(side):
        return [tensor.name for tensor in side]

    graph = helper.make_graph(
        [helper.make_node(n.op_type, names(n.inputs), names(n.outputs), n.name, **n.attrs) for n in nodes],
        name,
        declare(inputs),
        declare(outputs),
        [numpy_helper.from_array(t.data, t.name) for t in tensors.values() if t.data is not None],
        value_info=declare(t for t in tensors.values() if t.data is None and t.name not in outer),
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=8)

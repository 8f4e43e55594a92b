"""A GPU op from a hand-written OpenCL kernel. The runtime builds it, and ``compute`` starts it."""

import numpy as np

import rknn_sobel as rs
from rknn_sobel.rknn.standin import Node, Tensor, build_model

SOURCE = """
kernel void mirror(global const float *x, global float *y, int width, float gain) {
    int column = get_global_id(0), row = get_global_id(1);
    y[row * width + column] = gain * x[row * width + width - 1 - column];
}
"""


def init(node, inputs, outputs):
    node.data = node.attr("gain", 1.0)


def compute(node, inputs, outputs):
    (x,), (y,) = inputs, outputs
    width = x.shape[-1]
    node.run_kernel((width, x.size // width), x, y, width, node.data)


mirror = rs.CustomOp("cstMirror", compute, init=init, cl_source=SOURCE, cl_kernel_name="mirror")

x, y = Tensor("x", (2, 3)), Tensor("y", (2, 3))
model = build_model([x], [y], [Node("cstMirror", "mirror0", [x], [y], {"gain": 10.0})])

with rs.Session(model) as session:
    rs.register(session, mirror)
    (result,) = session.run(np.arange(6).reshape(2, 3))
    print(f"{result.tolist()} on {session.device_name}")

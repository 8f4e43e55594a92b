"""A board's application on rs.Session, with an op by hand. Arguments: MODEL.rknn X.npy Y.npy cpu|gpu"""

import sys

import numpy as np

import rknn_sobel as rs

KERNEL = """
kernel void affine(global const float *x, global float *y, float gain, int shift) {
    y[get_global_id(0)] = x[get_global_id(0)] * gain + shift;
}
"""


def init(node, inputs, outputs):
    sign = -1 if node.attr("mode") == "negate" else 1
    node.data = sign * node.attr("gain"), node.attr("shift")


def on_cpu(node, inputs, outputs):
    gain, shift = node.data
    outputs[0][...] = inputs[0] * gain + shift


def on_gpu(node, inputs, outputs):
    node.run_kernel(outputs[0].size, inputs[0], outputs[0], *node.data)


model, source, result, target = sys.argv[1:]
affine = (
    rs.CustomOp("cstAffine", on_gpu, init, cl_source=KERNEL, cl_kernel_name="affine")
    if target == "gpu"
    else rs.CustomOp("cstAffine", on_cpu, init)
)
with rs.Session(model) as session:
    rs.register(session, rs.load_op("SobelCustom"), affine, backend="numpy")
    np.save(result, session.run(np.load(source))[0])
    print(session.description)

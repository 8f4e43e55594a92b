"""A custom op from hand-written callbacks: a running average over the frames that each node has seen."""

import numpy as np

import rknn_sobel as rs
from rknn_sobel.rknn.standin import Node, Tensor, build_model


def init(node, inputs, outputs):
    if inputs[0].shape != outputs[0].shape:
        raise ValueError("the input and the output must have one shape")
    node.data = {"rate": node.attr("rate", 0.1), "average": np.zeros(inputs[0].shape, np.float32)}


def compute(node, inputs, outputs):
    average = node.data["average"]
    average += node.data["rate"] * (inputs[0] - average)
    outputs[0][...] = average


def destroy(node):
    print(f"{node.name} is done")


running_average = rs.CustomOp("cstRunningAverage", compute, init=init, destroy=destroy)

frame, smooth = Tensor("frame", (4, 4)), Tensor("smooth", (4, 4))
model = build_model(
    [frame], [smooth], [Node("cstRunningAverage", "average0", [frame], [smooth], {"rate": 0.5})]
)

with rs.Session(model) as session:
    rs.register(session, running_average)
    for _ in range(3):
        (result,) = session.run(np.full((4, 4), 8))
        print(result[0, 0])

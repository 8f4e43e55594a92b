import numpy as np

from rknn_sobel.ascend.chips import CHIPS
from rknn_sobel.ascend.compiler import schedule
from rknn_sobel.graph import trace
from rknn_sobel.oracle import inputs


def plans_of(op, soc="kirinx90"):
    return schedule(trace(op, backend="ascend"), CHIPS[soc]).plans


def noise(op, seed=0, **sizes):
    shapes = [tuple(dim.evaluate(sizes) for dim in tensor.dims) for tensor in op.inputs]
    return inputs.arrays(op, shapes, "noise", seed)


def wrong_outputs(compiled, arrays):
    """The names of the outputs that differ from the spec's."""
    op = compiled.op
    results = zip(
        op.outputs, op.evaluate(arrays, compiled.attrs), op.split_results(compiled(*arrays)), strict=True
    )
    return [tensor.name for tensor, expected, actual in results if np.any(op.mismatches(expected, actual))]

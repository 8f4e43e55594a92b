"""Run by the converter's interpreter: turns each ONNX model in a folder into a .rknn model beside it."""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
import onnx


def convert(path):
    from rknn.api import RKNN

    graph = onnx.load(path).graph
    declared = {info.name: info.type.tensor_type for info in (*graph.value_info, *graph.output)}

    def shapes(node):
        return [[dim.dim_value for dim in declared[name].shape.dim] for name in node.output]

    def dtypes(node):
        return [np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared[n].elem_type)) for n in node.output]

    class Probe:
        def shape_infer(self, node, in_shapes, in_dtypes):
            return shapes(node), dtypes(node)

        def compute(self, node, inputs):
            return [np.zeros(*pair) for pair in zip(shapes(node), dtypes(node), strict=True)]

    toolkit = RKNN()
    toolkit.config(target_platform="rk3588")
    for op_type in {node.op_type for node in graph.node if node.op_type.startswith("cst")}:
        toolkit.reg_custom_op(type(op_type, (Probe,), {"op_type": op_type})())
    assert toolkit.load_onnx(str(path)) == 0
    assert toolkit.build(do_quantization=False) == 0
    assert toolkit.export_rknn(str(path.with_suffix(".rknn"))) == 0


if __name__ == "__main__":
    import rknn.api  # noqa: F401  (slow, so done once, before the forks)

    # A process for each model: the converter takes an op type only once in a process.
    for model in sorted(Path(sys.argv[1]).glob("*.onnx")):
        worker = multiprocessing.get_context("fork").Process(target=convert, args=(model,))
        worker.start()
        worker.join()

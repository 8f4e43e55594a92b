"""aarch64 instructions an element for ops between two NPU layers, at 1x32x64x64.

python benchmarks/native.py [ROW]... [--runtime LIB] [--graph] [--source] [--platform rk3566] [--shape 1x20x7x7]
"""

from __future__ import annotations

import argparse
import contextlib
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import rknn_sobel as rs
from rknn_sobel.cpu.schedule import schedules
from rknn_sobel.cpu.source import source_of
from rknn_sobel.cpu.targets import targets_for
from rknn_sobel.graph.passes.native_types import quantization_attrs
from rknn_sobel.oracle.interpreter import evaluate
from rknn_sobel.rknn.board import Board
from rknn_sobel.rknn.board.kernel_count import count_kernel
from rknn_sobel.rknn.converter import Toolkit
from rknn_sobel.rknn.plugin.native_graph import native_graph
from rknn_sobel.spec import Op, Shape
from rknn_sobel.spec.native import INT8, NativeTensor, Quantization
from rknn_sobel.targets import PLATFORMS

OPS = Path(__file__).with_name("native_ops.py")
FLOAT16, QUANTIZATION = np.dtype("float16"), Quantization(0.013, 3)


@dataclass(frozen=True)
class Row:
    op: Op
    dtype: np.dtype

    def shapes(self, shape: Shape) -> list[Shape]:
        """A second input is a sampling grid."""
        return [shape, (shape[0], *shape[2:], 2)][: len(self.op.inputs)]

    def tensors(self, args: argparse.Namespace) -> list[NativeTensor]:
        chip = PLATFORMS[args.platform]
        block = (chip.c2_int8 if self.dtype == INT8 else chip.c2_float16) or 0
        return [NativeTensor(shape, self.dtype, block) for shape in (*self.shapes(args.shape), args.shape)]


ROWS = {
    "arctan": Row(rs.load_op("Atan"), FLOAT16),
    "gridsample": Row(rs.load_op("GridSample"), FLOAT16),
    "norm": Row(rs.load_op(f"{OPS}:PlaneNorm"), FLOAT16),
    "arctan8": Row(rs.load_op("Atan"), INT8),
    "stencil": Row(rs.load_op(f"{OPS}:Stencil"), FLOAT16),
    "softmax": Row(rs.load_op(f"{OPS}:ChannelSoftmax"), FLOAT16),
}


def kernel_alone(row: Row, args: argparse.Namespace) -> str:
    """Also checks the kernel's results against the graph's interpreter."""
    attrs, tensors = row.op.coerce_attrs(), row.tensors(args)
    graph = native_graph(row.op, attrs, tensors)
    if args.graph:
        print(graph)
    if args.source:
        print(source_of(schedules(graph, *targets_for(graph, "aarch64", True))[0], "kernel", "table_"))
    generator = np.random.default_rng(0)
    inputs = [x.store(generator.uniform(-1.1, 1.1, x.shape), QUANTIZATION) for x in tensors[:-1]]
    numbers = quantization_attrs([QUANTIZATION] * len(tensors))
    count, (result,) = count_kernel(graph, inputs, graph.bind([x.shape for x in inputs], numbers), "aarch64")
    (reference,) = evaluate(graph, inputs, numbers).outputs
    error = np.abs(result.astype(np.float32) - reference).max()
    return f"{count / math.prod(args.shape):6.2f}  (differs from the interpreter by up to {error:.2g})"


def between_convolutions(row: Row, shape: Shape) -> onnx.ModelProto:
    """Each input of the op comes from a convolution of its own."""
    generator, nodes, weights = np.random.default_rng(0), [], []

    def convolve(source: str, result: str, channels: int) -> None:
        values = generator.normal(0, channels**-0.5, (channels, channels, 1, 1)).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"{result}_weights"))
        nodes.append(helper.make_node("Conv", [source, f"{result}_weights"], [result], f"to_{result}"))

    shapes = {f"x{number}": each for number, each in enumerate(row.shapes(shape))}
    for name, each in shapes.items():
        convolve(name, f"{name}_op", each[1])
    nodes.append(helper.make_node(row.op.name, [f"{name}_op" for name in shapes], ["op"], "op"))
    convolve("op", "y", shape[1])
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, each) for name, each in side.items()]
        for side in (shapes, {"y": shape})
    )
    graph = helper.make_graph(nodes, row.op.name, inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=8)


def whole_run(row: Row, args: argparse.Namespace, toolkit: Toolkit) -> str:
    """The bundle that deploy makes, with the convolutions' outputs injected."""
    generator, tensors = np.random.default_rng(0), row.tensors(args)[:-1]
    sample = [generator.uniform(-1, 1, x.shape).astype(np.float32) for x in tensors]
    with tempfile.TemporaryDirectory() as folder:
        bundle = rs.deploy(
            between_convolutions(row, args.shape),
            Path(folder, "bundle"),
            op=[row.op],
            platform=args.platform,
            calibration=[sample] if row.dtype == INT8 else None,
            force=True,
            toolkit=toolkit,
        )
        places = {layer.name: at for at, layer in enumerate(bundle.layers, len(tensors))}
        figures = []
        for native in ("0", "1"):
            environment = {"RKNN_SOBEL_NATIVE": native}
            with Board(bundle.path / "model.rknn", args.runtime, bundle.plugins, environment, counts=True) as board:
                for number, (x, values) in enumerate(zip(tensors, sample, strict=True)):
                    board.npu_layers.inject(places[f"to_x{number}_op"], x.store(values, QUANTIZATION).tobytes())
                figures.append(board.count(*sample).run / math.prod(args.shape))
    return "{:6.2f} on float32, {:6.2f} native".format(*figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--graph", action="store_true", help="print the native graph")
    parser.add_argument("--source", action="store_true", help="print its C")
    parser.add_argument("--platform", default="rk3588")
    parser.add_argument(
        "--shape", type=lambda text: tuple(map(int, text.split("x"))), default=(1, 32, 64, 64)
    )
    parser.add_argument("--runtime", help="a librknnrt.so: count the whole rknn_run, not the kernel alone")
    args = parser.parse_args()
    with Toolkit() if args.runtime else contextlib.nullcontext() as toolkit:
        for name in args.rows or ROWS:
            result = whole_run(ROWS[name], args, toolkit) if toolkit else kernel_alone(ROWS[name], args)
            print(f"{name:12}{result}", flush=True)


if __name__ == "__main__":
    main()

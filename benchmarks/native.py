"""aarch64 instructions an element for ops between two NPU layers, at 1x32x64x64.

python benchmarks/native.py [ROW]... [--graph] [--source] [--platform rk3566] [--shape 1x20x7x7]
"""

from __future__ import annotations

import argparse
import math
from dataclasses import dataclass

import numpy as np

import rknn_sobel as rs
from rknn_sobel.cpu.schedule import schedules
from rknn_sobel.cpu.source import source_of
from rknn_sobel.cpu.targets import targets_for
from rknn_sobel.graph.passes.native_types import quantization_attrs
from rknn_sobel.oracle.interpreter import evaluate
from rknn_sobel.rknn.board.kernel_count import count_kernel
from rknn_sobel.rknn.plugin.native_graph import native_graph
from rknn_sobel.spec import Op, Shape
from rknn_sobel.spec.native import INT8, NativeTensor, Quantization
from rknn_sobel.targets import PLATFORMS

IMAGES = "float32[N,C,H,W]"
FLOAT16 = np.dtype("float16")


@rs.op("PlaneNorm", inputs={"x": IMAGES}, outputs={"y": IMAGES}, atol=1e-4, rtol=1e-4)
def plane_norm(x: np.ndarray) -> np.ndarray:
    deviation = x - x.mean((2, 3), keepdims=True)
    return deviation / np.sqrt((deviation * deviation).mean((2, 3), keepdims=True) + 1e-5)


@rs.op("Stencil", inputs={"x": IMAGES}, outputs={"y": IMAGES})
def stencil(x: np.ndarray) -> np.ndarray:
    height, width = x.shape[2:]
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), mode="edge")
    weights = ((1, 2, 1), (2, -12, 2), (1, 2, 1))
    taps = [weights[i][j] * padded[:, :, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return np.abs(sum(taps[1:], taps[0]))


@rs.op("ChannelSoftmax", inputs={"x": IMAGES}, outputs={"y": IMAGES}, atol=1e-6, rtol=1e-4)
def channel_softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


@dataclass(frozen=True)
class Row:
    op: Op
    dtype: np.dtype

    def shapes(self, shape: Shape) -> list[Shape]:
        """A second input is a sampling grid."""
        return [shape, (shape[0], *shape[2:], 2)][: len(self.op.inputs)]


ROWS = {
    "arctan": Row(rs.load_op("Atan"), FLOAT16),
    "gridsample": Row(rs.load_op("GridSample"), FLOAT16),
    "norm": Row(plane_norm, FLOAT16),
    "arctan8": Row(rs.load_op("Atan"), INT8),
    "stencil": Row(stencil, FLOAT16),
    "softmax": Row(channel_softmax, FLOAT16),
}


def kernel_alone(row: Row, args: argparse.Namespace) -> str:
    """Also checks the kernel's results against the graph's interpreter."""
    chip, attrs = PLATFORMS[args.platform], row.op.coerce_attrs()
    block = (chip.c2_int8 if row.dtype == INT8 else chip.c2_float16) or 0
    tensors = [NativeTensor(shape, row.dtype, block) for shape in (*row.shapes(args.shape), args.shape)]
    graph = native_graph(row.op, attrs, tensors)
    if args.graph:
        print(graph)
    if args.source:
        print(source_of(schedules(graph, *targets_for(graph, "aarch64", True))[0], "kernel", "table_"))
    generator, quantization = np.random.default_rng(0), Quantization(0.013, 3)
    inputs = [x.store(generator.uniform(-1.1, 1.1, x.shape), quantization) for x in tensors[:-1]]
    numbers = quantization_attrs([quantization] * len(tensors))
    count, (result,) = count_kernel(graph, inputs, graph.bind([x.shape for x in inputs], numbers), "aarch64")
    (reference,) = evaluate(graph, inputs, numbers).outputs
    error = np.abs(result.astype(np.float32) - reference).max()
    return f"{count / math.prod(args.shape):6.2f}  (differs from the interpreter by up to {error:.2g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join(ROWS))
    parser.add_argument("--graph", action="store_true", help="print the native graph")
    parser.add_argument("--source", action="store_true", help="print its C")
    parser.add_argument("--platform", default="rk3588")
    parser.add_argument(
        "--shape", type=lambda text: tuple(map(int, text.split("x"))), default=(1, 32, 64, 64)
    )
    args = parser.parse_args()
    for name in args.rows or ROWS:
        print(f"{name:12}{kernel_alone(ROWS[name], args)}", flush=True)


if __name__ == "__main__":
    main()

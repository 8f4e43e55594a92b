"""``rknn-sobel onnx``: a one-node model in the form that a stack accepts."""

from __future__ import annotations

import argparse
import os

from rknn_sobel.ascend.op_types import op_type_for
from rknn_sobel.cli import options
from rknn_sobel.errors import InputError
from rknn_sobel.model import STACKS, one_node_model
from rknn_sobel.model.tensors import TensorType
from rknn_sobel.support import files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_op(parser)
    parser.add_argument("--stack", required=True, choices=STACKS, help="whose converter will read it")
    options.add_shapes(
        parser, "each input's shape in the spec's layout, as 1x763x1024x3 (default: an example)"
    )
    options.add_output(parser, "FILE", "the .onnx to write")


def run(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() != ".onnx" and os.path.isfile(args.output):
        raise InputError(f"{args.output}: exists, and is not an .onnx file. Give -o FILE.onnx.")
    op, attrs = options.chosen_op(args)
    model = one_node_model(op, args.stack, args.shape, attrs)
    files.write_bytes(args.output, model.SerializeToString())
    inputs, outputs = (
        ", ".join(f"{value.name}: {TensorType.of(value.type)}" for value in side)
        for side in (model.graph.input, model.graph.output)
    )
    print(f"Wrote {args.output}: {model.graph.node[0].op_type}({inputs}) -> {outputs}")
    if args.stack == "ascend" and op_type_for(op.name) != op.name:
        print(f"CANN has its own {op.name}, so the node is a {op_type_for(op.name)}, as in the op's project.")
    return 0

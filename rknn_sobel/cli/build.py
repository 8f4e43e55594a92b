"""``rknn-sobel build``: one plugin, for this machine or for a board."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from rknn_sobel import api, targets
from rknn_sobel.cli import model_options, options, progress
from rknn_sobel.errors import InputError
from rknn_sobel.rknn import plugin
from rknn_sobel.spec import Attrs, Op
from rknn_sobel.support import files, toolchain

if TYPE_CHECKING:
    from rknn_sobel.model import ModelNode
    from rknn_sobel.model.loading import InputShapes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_op(parser)
    parser.add_argument(
        "--backend",
        choices=plugin.BACKENDS,
        default="cpu",
        help="what computes the op (default: %(default)s)",
    )
    parser.add_argument(
        "--arch",
        type=targets.arch_name,
        choices=toolchain.ARCHES,
        default="host",
        help="the CPU that it will run on; RK356x, RK3576 and RK3588 are aarch64 (default: %(default)s)",
    )
    parser.add_argument(
        "--model",
        type=Path,
        metavar="M.onnx",
        help="build for the attributes and ranks that this model's nodes have",
    )
    model_options.add_input_shape(parser)
    options.add_output(parser, "PATH", "a file that ends in .so, or a folder for librkcst_*.so")


def run(args: argparse.Namespace) -> int:
    op, attrs = options.chosen_op(args)
    given = {name: attrs[name] for name in options.split_attrs(args.attr)}
    input_shapes = model_options.input_shapes(args)
    if input_shapes and not args.model:
        raise InputError("--input-shape is for a --model. Leave it out: a plugin serves every size.")
    nodes = _nodes(args.model, input_shapes, op, given) if args.model else []
    with progress.if_slow(f"Building the {args.backend} plugin of {op.op_type}..."):
        built = plugin.build_plugin(op, args.backend, args.arch, attrs, nodes)
    target = args.output if args.output.suffix == ".so" else args.output / built.name
    files.write_bytes(target, built.read_bytes(), executable=True)
    print(
        f"Wrote {target}: the {args.backend} plugin of {op.op_type}, for {toolchain.resolve_arch(args.arch)}."
    )
    return 0


def _nodes(model: Path, input_shapes: InputShapes, op: Op, given: Attrs) -> list[ModelNode]:
    """The op's nodes. Each may lack an attribute that ``--attr`` gives, so each is listed with those too."""
    from rknn_sobel.model import model_nodes

    if model.suffix == ".rknn":
        raise InputError(f"{model}: a converted model cannot be read. Give the .onnx that it was made from.")
    nodes = model_nodes(model, op, api.builtin_ops().values(), input_shapes)
    if not nodes:
        raise InputError(
            f"{model}: has no {op.name} or {op.op_type} node. Name the op with --op; "
            "rknn-sobel scan lists those that the model needs."
        )
    return nodes + [dataclasses.replace(node, attrs={**node.attrs, **given}) for node in nodes if given]

"""``rknn-sobel build``: a plugin or a standalone kernel, for this machine or for a board."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Mapping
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

_MADE_BY = b", made by rknn-sobel from "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_op(parser)
    parser.add_argument(
        "--backend",
        choices=plugin.BACKENDS,
        default="cpu",
        help="what computes the op (default: %(default)s)",
    )
    parser.add_argument(
        "--standalone",
        action="store_true",
        help="instead of a plugin, lib<op>.so and <op>.h: the op as a C function on its own dtypes",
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
    options.add_output(
        parser, "PATH", "a file that ends in .so, or a folder for librkcst_*.so or a standalone kernel"
    )


def run(args: argparse.Namespace) -> int:
    op, attrs = options.chosen_op(args)
    if args.standalone:
        return _build_standalone(args, op, attrs)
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


def _build_standalone(args: argparse.Namespace, op: Op, attrs: Attrs) -> int:
    from rknn_sobel.rknn.standalone import build_standalone

    if args.backend != "cpu" or args.model:
        flag = "--model" if args.model else f"--backend {args.backend}"
        raise InputError(f"a standalone kernel runs on the CPU, outside any model. Leave {flag} out.")
    if args.output.suffix == ".so":
        raise InputError(f"{args.output}: a standalone kernel is a library and a header. Give -o a folder.")
    shapes = model_options.input_shapes(args)
    if isinstance(shapes, Mapping):
        names = [tensor.name for tensor in op.inputs_for(len(shapes))]
        if set(names) != set(shapes):
            raise InputError(
                f"--input-shape names {', '.join(shapes)}, but {op.name} takes {', '.join(names)}."
            )
        shapes = [shapes[name] for name in names]
    with progress.if_slow(f"Building the standalone kernel of {op.name}..."):
        built = build_standalone(op, args.arch, attrs, shapes)
    library, header = args.output / built.library.name, args.output / built.header.name
    if header.is_file() and _MADE_BY not in files.read_bytes(header, "Choose another folder."):
        raise InputError(
            f"{header}: was not made by rknn-sobel, and is kept. Move it, or choose another folder."
        )
    files.write_bytes(library, built.library.read_bytes(), executable=True)
    files.write_bytes(header, built.header.read_bytes())
    print(
        f"Wrote {library} and {header}: {op.name} as a C function, for {toolchain.resolve_arch(args.arch)}."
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

"""The flags that ``scan``, ``convert``, ``new`` and ``build`` share, and the commands that we suggest."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from rknn_sobel import api, targets
from rknn_sobel.cli import options
from rknn_sobel.errors import InputError
from rknn_sobel.spec import Op, format_shape
from rknn_sobel.support import parsing

if TYPE_CHECKING:
    from rknn_sobel.model.loading import InputShapes


def add_reading(parser: argparse.ArgumentParser, op_help: str) -> None:
    """What it takes to read a model."""
    parser.add_argument(
        "--op",
        action="extend",
        nargs="+",
        default=[],
        metavar="REF",
        help=f"{op_help}: {options.OP_HELP}; repeats",
    )
    add_input_shape(parser)


def add_input_shape(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-shape",
        action="append",
        default=[],
        type=options.argument_type(parsing.named_shape),
        metavar="[NAME=]S",
        help="an input's shape, as 1x3x480x640; repeats, by name or in the inputs' order",
    )


def add(parser: argparse.ArgumentParser, op_help: str) -> None:
    """What it takes to read a model and to convert it."""
    add_reading(parser, op_help)
    parser.add_argument(
        "--platform",
        default=targets.DEFAULT_PLATFORM,
        type=targets.platform_name,
        help=f"the chip: {', '.join(targets.CUSTOM_OP_PLATFORMS)} (default: %(default)s)",
    )
    parser.add_argument(
        "--toolkit-python",
        metavar="PYTHON",
        help="a Python that has rknn-toolkit2 (default: RKNN_TOOLKIT_PYTHON, or what convert --setup made)",
    )


def add_cut(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--inputs", action="extend", nargs="+", metavar="NAME", help="start the model at these tensors")
    add("--outputs", action="extend", nargs="+", metavar="NAME", help="end the model at these tensors")
    add("--pin", action="append", metavar="NAME=VALUE", help="make an input a constant; repeats")


def add_samples(parser: argparse.ArgumentParser) -> None:
    """The data that ``convert`` and ``deploy`` quantise on, and compare on."""
    add, channels = parser.add_argument, options.argument_type(parsing.channels)
    add(
        "--calibration",
        type=Path,
        metavar="DIR|LIST",
        help="quantise to int8, on the images, .npy or .npz files in a folder, or listed in a text file",
    )
    add("--mean", type=channels, default=(), metavar="R,G,B", help="subtracted from the input")
    add("--std", type=channels, default=(), metavar="R,G,B", help="then divides the input")
    add(
        "--sample",
        action="append",
        type=Path,
        metavar="FILE",
        help="an image or .npy for each input, or one .npz by input name, to compare on (default: noise)",
    )


def input_shapes(args: argparse.Namespace) -> InputShapes:
    named = [bool(name) for name, _ in args.input_shape]
    if any(named) and not all(named):
        raise InputError("some --input-shape flags name their input and some do not. Name all, or none.")
    names = [name for name, _ in args.input_shape if name]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"--input-shape names {repeated[0]} twice. Only deploy takes several sizes: give one."
        )
    return dict(args.input_shape) if any(named) else [shape for _, shape in args.input_shape]


def named_ops(args: argparse.Namespace) -> dict[Op, str]:
    """The ops of ``--op``, each with what the user typed."""
    by_name = {op.name: (op, ref) for ref in args.op for op in [api.load_op(ref)]}
    return dict(by_name.values())


def shape_flags(args: argparse.Namespace) -> list[str]:
    """``--input-shape`` as it was given, for a suggested command."""
    shapes = [f"{name}={format_shape(shape)}".removeprefix("=") for name, shape in args.input_shape]
    return [word for shape in shapes for word in ("--input-shape", shape)]


def cut_flags(args: argparse.Namespace) -> list[str]:
    """``--inputs``, ``--outputs`` and ``--pin`` as they were given."""
    given = {"--inputs": args.inputs, "--outputs": args.outputs, "--pin": args.pin}
    return [word for flag, values in given.items() for value in values or () for word in (flag, value)]


def command(*words: object) -> str:
    """A line that can be pasted into a shell."""
    return shlex.join(["rknn-sobel", *map(str, words)])

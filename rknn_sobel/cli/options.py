"""The flags that several commands share."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from rknn_sobel import api
from rknn_sobel.errors import InputError
from rknn_sobel.spec import AttrValue, Op
from rknn_sobel.support import parsing

Value = TypeVar("Value")

OP_HELP = "a built-in op's name, FILE.py, FILE.py:Name or package.module:Name"


def add_op(parser: argparse.ArgumentParser) -> None:
    """``--op`` and ``--attr``; ``chosen_op`` reads them."""
    parser.add_argument(
        "--op", default=api.DEFAULT_OP, metavar="REF", help=f"{OP_HELP} (default: %(default)s)"
    )
    add_attr(parser)


def add_attr(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--attr",
        action="append",
        default=[],
        metavar="K=V",
        help="an attribute's value; tuples as k=1,2; repeats",
    )


def add_shapes(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--shape", type=shape, action="append", metavar="S", help=meaning)


def add_output(
    parser: argparse.ArgumentParser, metavar: str, meaning: str, default: str | None = None
) -> None:
    """``-o``, which is required unless it has a default."""
    path = None if default is None else Path(default)
    parser.add_argument(
        "-o", "--output", required=not path, type=Path, default=path, metavar=metavar, help=meaning
    )


def add_report(parser: argparse.ArgumentParser) -> None:
    """The flags of ``check`` and ``bench``."""
    parser.add_argument("--device", help="the OpenCL device: its number, or part of its name")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def chosen_op(args: argparse.Namespace) -> tuple[Op, dict[str, AttrValue]]:
    """The op, and the value of every attribute."""
    op = api.load_op(args.op)
    return op, op.coerce_attrs(split_attrs(args.attr))


def split_attrs(pairs: Iterable[str]) -> dict[str, str]:
    return dict(parsing.pair(pair, "--attr") for pair in pairs)


def argument_type(parse: Callable[[str], Value]) -> Callable[[str], Value]:
    """For argparse, which shows the message of no other error than its own."""

    def checked(text: str) -> Value:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error).rstrip(".")) from None

    return checked


shape = argument_type(parsing.shape)

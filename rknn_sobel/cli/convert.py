"""``rknn-sobel convert``: an ONNX model becomes an ``.rknn`` file, by Rockchip's toolkit."""

from __future__ import annotations

import argparse
import collections
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rknn_sobel import api, targets
from rknn_sobel.cli import model_options, progress
from rknn_sobel.cli.main import report
from rknn_sobel.deploy import sample_files
from rknn_sobel.errors import InputError
from rknn_sobel.model import TensorType
from rknn_sobel.rknn import converter
from rknn_sobel.spec import Op


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.rknn", help="the file to write")
    model_options.add(parser, "a spec that replaces every node of its name")
    model_options.add_samples(parser)
    parser.add_argument("--force", action="store_true", help="write the model even if a check refuses it")
    parser.add_argument(
        "--setup", action="store_true", help="install Rockchip's toolkit, and print its interpreter's path"
    )


def run(args: argparse.Namespace) -> int:
    if args.setup:
        if args.model or args.toolkit_python:
            raise InputError("--setup installs into a place of its own, and takes no model. Run it alone.")
        print(converter.set_up(report))
        return 0
    if args.model is None or args.output is None:
        raise InputError(
            "convert needs a model and a file to write: rknn-sobel convert MODEL.onnx -o FILE.rknn"
        )
    named = model_options.named_ops(args)
    samples = _sample_arguments(args)
    with progress.if_slow("Converting with Rockchip's toolkit..."):
        conversion = converter.convert(
            args.model,
            args.output,
            named,
            platform=args.platform,
            spare_ops=api.builtin_ops().values(),
            input_shapes=model_options.input_shapes(args),
            mean=args.mean,
            std=args.std,
            force=args.force,
            toolkit=args.toolkit_python,
            **samples,
        )
    _print_report(conversion, args, named)
    return 0


def _sample_arguments(args: argparse.Namespace) -> dict[str, Any]:
    if not (args.calibration or args.sample):
        return {}
    inputs = converter.input_types(args.model, model_options.input_shapes(args))
    arguments: dict[str, Any] = {}
    if args.sample:
        arguments["sample"] = sample_files.read(args.sample, inputs)
    if args.calibration:
        arguments["calibration"] = _calibration(
            sample_files.calibration_files(args.calibration, inputs), inputs
        )
    return arguments


def _calibration(
    samples: list[tuple[Path, ...]], inputs: dict[str, TensorType]
) -> Iterator[list[np.ndarray]]:
    with progress.bar(len(samples), "sample", "calibration") as step:
        for paths in samples:
            yield sample_files.read(paths, inputs)
            step()


def _print_report(conversion: converter.Conversion, args: argparse.Namespace, named: dict[Op, str]) -> None:
    inner = [layer for layer in conversion.layers if not layer.is_io]
    kinds = collections.Counter(f"{layer.target} {layer.dtype.lower()}" for layer in inner)
    print(f"Wrote {conversion.path} for {args.platform}, with {conversion.toolkit}.")
    print(f"  layers  {', '.join(f'{count} {kind}' for kind, count in sorted(kinds.items()))}")
    for each in conversion.inputs:
        print(f"  input   {each.name}: {converter.how_to_feed(each)}")
    for name, tensor in conversion.outputs:
        print(f"  output  {name}: {tensor}")
    for node in conversion.nodes:
        attrs = "".join(f", {name}={value!r}" for name, value in node.attrs.items())
        print(f"  custom  {node.name}: {node.op.op_type}{attrs}")
    if conversion.comparisons:
        print(
            f"The toolkit's simulator, beside the model and its specs at full precision, on {_source(args)}:"
        )
    for comparison in conversion.comparisons:
        print(f"  {comparison.name}: {comparison}")
    if conversion.nodes:
        print("Next, build the plugins that the board needs:")
    for op, backend in conversion.plugin_backends().items():
        flags = ("--op", named.get(op, op.name), "--backend", backend, "--arch", targets.DEFAULT_BOARD_ARCH)
        model = ("--model", args.model, *model_options.shape_flags(args))
        print(f"  {model_options.command('build', *flags, *model, '-o', 'plugins')}")
    sys.stdout.flush()
    for note in conversion.notes:
        report(f"note: {note}")


def _source(args: argparse.Namespace) -> str:
    return "the sample" if args.sample else "the first calibration sample" if args.calibration else "noise"

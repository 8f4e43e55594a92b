"""``rknn-sobel deploy``: an ONNX model becomes a folder that runs on the board."""

from __future__ import annotations

import argparse
import collections
import json
import sys
from pathlib import Path

from rknn_sobel import targets
from rknn_sobel.cli import model_options, options, progress
from rknn_sobel.cli.main import report
from rknn_sobel.deploy import settings
from rknn_sobel.deploy.bundle import Bundle
from rknn_sobel.deploy.deployment import deploy
from rknn_sobel.deploy.report import FILE_NAME
from rknn_sobel.rknn.runtime.locate import RUNTIME_VARIABLE
from rknn_sobel.spec import format_shape

_PASSED_ON = (
    "platform arch op backend inputs outputs pin calibration mean std sample config runtime no_native force"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.onnx")
    options.add_output(parser, "DIR", "the folder to write")
    model_options.add(parser, "a spec that replaces every node of its name")
    add(
        "--arch",
        help=f"the board's system: {', '.join(settings.ARCHES)} (default: {targets.DEFAULT_BOARD_ARCH})",
    )
    add(
        "--backend",
        action="append",
        metavar="[OP=]B",
        help="cpu, opencl or numpy, for one op or all; repeats",
    )
    model_options.add_cut(parser)
    model_options.add_samples(parser)
    add("--config", action="append", metavar="KEY=VALUE", help="a setting of the converter's config; repeats")
    add(
        "--runtime",
        type=Path,
        metavar="LIB",
        help=f"a librknnrt.so to try it in (default: ${RUNTIME_VARIABLE})",
    )
    add(
        "--no-native",
        action="store_true",
        help="keep every plugin on the runtime's float32 tensors, and fuse no CPU nodes",
    )
    add("--force", action="store_true", help="write the bundle even if a check refuses it")
    add("--json", action="store_true", help="print the manifest and the findings as JSON")


def run(args: argparse.Namespace) -> int:
    flags = {name: getattr(args, name) for name in _PASSED_ON.split()}
    shapes = model_options.shape_flags(args)[1::2]
    with progress.stopping_cleanly(), progress.steps() as step:
        bundle = deploy(
            args.model, args.output, input_shape=shapes, toolkit=args.toolkit_python, progress=step, **flags
        )
    if args.json:
        print(json.dumps(bundle.as_json(), indent=1))
        return 0
    for line in _lines(bundle):
        progress.print_line(line)
    sys.stdout.flush()
    for note in bundle.notes:
        report(f"note: {note}")
    return 0


def _lines(bundle: Bundle) -> list[str]:
    manifest = bundle.manifest
    actions = collections.Counter(decision.action for decision in bundle.decisions)
    kinds = collections.Counter(f"{layer.target} {layer.dtype.lower()}" for layer in bundle.layers)
    layers = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    rows = [
        ("nodes", ", ".join(f"{count} {action}" for action, count in actions.most_common())),
        ("layers", f"{layers}; {bundle.npu_runs} NPU run(s)"),
        *(("plugin", f"{plugin.file} ({plugin.backend})") for plugin in manifest.plugins),
    ]
    for tensor in bundle.inputs:
        others = "".join(f"; or {format_shape(shape)}" for shape in tensor.shapes[1:])
        rows.append(("input", f"{tensor.name}: {tensor.how}{others}"))
    for tensor in bundle.outputs:
        shapes = " or ".join(format_shape(shape) or "scalar" for shape in tensor.shapes)
        rows.append(("output", f"{tensor.name}: {tensor.dtype} {shapes}{tensor.how and f', {tensor.how}'}"))
    rows += [("fixed", repair) for repair in bundle.repairs]
    lines = [f"Wrote {bundle.path} for {manifest.platform} ({manifest.arch})."]
    lines += [f"  {label:<7} {text}" for label, text in rows]
    if bundle.checks:
        lines.append(f"The converter's simulator, beside ONNX Runtime, on {bundle.sample}:")
    lines += [f"  {check.name}: {check}" for check in bundle.checks]
    lines += [bundle.runtime] if bundle.runtime else []
    lines += [f"Not checked: {each}" for each in bundle.unchecked]
    return [*lines, f"The report is {bundle.path / FILE_NAME}."]

"""``rknn-sobel bench``: an op on each backend, beside its peers; or Arm instructions, counted."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from pathlib import Path

from rknn_sobel import api, targets
from rknn_sobel.cli import options, progress
from rknn_sobel.errors import InputError
from rknn_sobel.rknn.runtime.locate import RUNTIME_VARIABLE
from rknn_sobel.verify.bench import Bench, Report
from rknn_sobel.verify.bench.instructions import count_op
from rknn_sobel.verify.bench.model import count_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_op(parser)
    add = parser.add_argument
    options.add_shapes(parser, "each input's shape, as 1x763x1024x3 (default: about that size)")
    add(
        "--backend",
        action="extend",
        nargs="+",
        default=[],
        choices=api.BACKENDS,
        help="time only these, and fail if one cannot run (default: all that can)",
    )
    add(
        "--peer",
        type=Path,
        action="append",
        default=[],
        metavar="FILE.py",
        help="a file of @rs.peer functions (default: the spec's namesake in the folder peers beside it)",
    )
    add("--threads", type=int, default=1, help="for the cpu backend and its peers (default: %(default)s)")
    add("--seconds", type=float, default=3, help="about how long to measure (default: %(default)s)")
    add(
        "--arch",
        type=targets.arch_name,
        choices=targets.BOARD_ARCHES,
        help="count the cpu plugin's Arm instructions under qemu, in place of timing",
    )
    add("--model", type=Path, metavar="DIR", help="count one inference of this bundle, in Rockchip's runtime")
    add(
        "--runtime",
        type=Path,
        metavar="LIB",
        help=f"a librknnrt.so for --model (default: ${RUNTIME_VARIABLE})",
    )
    options.add_report(parser)


def run(args: argparse.Namespace) -> int:
    if not 1 <= args.threads <= 1024 or not 0 <= args.seconds <= 3600:
        raise InputError("--threads must be from 1 to 1024, and --seconds from 0 to 3600.")
    if args.model:
        return _count_model(args)
    if args.runtime:
        raise InputError("--runtime is for a bundle. Name one with --model.")
    if args.arch and (set(args.backend) - {"cpu"} or args.peer or args.threads != 1):
        raise InputError("--arch counts the cpu plugin on one thread. Drop --backend, --peer and --threads.")
    with contextlib.redirect_stdout(sys.stderr):  # what a spec prints must not get into the JSON
        op, attrs = options.chosen_op(args)
        bench = Bench(op, attrs, args.shape, threads=args.threads, device=args.device, required=args.backend)
        with bench, progress.if_slow(f"Building and measuring {op.name}..."):
            report = count_op(bench, args.arch) if args.arch else bench.run(args.seconds, args.peer)
    print(json.dumps(report.as_json(), indent=2) if args.json else report)
    failed = [entry for entry in report.entries if entry.failed] if isinstance(report, Report) else []
    for entry in failed:
        progress.say(f"{entry.title}: {entry.remark}")
    return int(bool(failed))


def _count_model(args: argparse.Namespace) -> int:
    if args.op != api.DEFAULT_OP or args.attr or args.shape or args.backend or args.peer or args.threads != 1:
        raise InputError("--model counts a bundle as it is. Give it only --runtime and --json.")
    with progress.if_slow(f"Counting {args.model}..."):
        report = count_model(args.model, args.runtime, args.arch)
    print(json.dumps(report.as_json(), indent=2) if args.json else report)
    return 0

"""``rknn-sobel check``: every backend against the spec."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from pathlib import Path

from rknn_sobel import api
from rknn_sobel.cli import options, progress
from rknn_sobel.verify.check import Checker


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_op(parser)
    add = parser.add_argument
    add(
        "--backend",
        action="extend",
        nargs="+",
        choices=api.BACKENDS,
        metavar="B",
        help="check only these of %(choices)s, and fail if one cannot run (default: all that can)",
    )
    add("--project", type=Path, metavar="DIR", help="check this Ascend C project, with your edits")
    add("--soc", help="the Ascend chip to emulate (default: the project's, or kirinx90)")
    options.add_report(parser)
    options.add_output(
        parser, "DIR", "where a failing case's files go (default: %(default)s)", "check-failures"
    )


def run(args: argparse.Namespace) -> int:
    with contextlib.redirect_stdout(sys.stderr):  # what a spec prints must not get into the JSON
        op, attrs = options.chosen_op(args)
        checker = Checker(op, attrs, args.backend, device=args.device, soc=args.soc, project=args.project)
        with progress.bar(checker.steps, "case") as step:
            report = checker.run(args.output, step)
    print(json.dumps(report.as_json(), indent=2) if args.json else report)
    for result in report.results:
        if result.exit_code:
            progress.say(f"{result.title}: {result.reason}")
    return report.exit_code

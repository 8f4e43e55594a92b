"""``rknn-sobel ascend``: the Ascend C operator project for an op."""

from __future__ import annotations

import argparse

from rknn_sobel.ascend import chips
from rknn_sobel.ascend.project import write_project
from rknn_sobel.cli import model_options, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_op(parser)
    parser.add_argument(
        "--soc", default=chips.DEFAULT_SOC, help=f"the chip: {', '.join(chips.CHIPS)} (default: %(default)s)"
    )
    options.add_shapes(
        parser,
        "each input's shape in the test data, the model and the app, as 1x763x1024x3; "
        "the kernel serves every size",
    )
    parser.add_argument("--app", action="store_true", help="add the HarmonyOS app, in DIR/app")
    options.add_output(parser, "DIR", "the project's folder")


def run(args: argparse.Namespace) -> int:
    op, attrs = options.chosen_op(args)
    project = write_project(op, args.output, args.soc, attrs, args.shape, args.app)
    with_app = ", with its app" if args.app else ""
    print(f"Wrote {args.output}: the Ascend C project of {op.name} for {project.chip.soc}{with_app}.")
    for plan in project.plans:
        print(plan)
    given = [word for pair in args.attr for word in ("--attr", pair)]
    check = model_options.command("check", "--op", args.op, *given, "--project", args.output)
    print(f"Build it as {args.output / 'README.md'} says. Check it here with: {check}")
    return 0

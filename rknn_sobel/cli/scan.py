"""``rknn-sobel scan``: which nodes of a model need a custom op, and which of those a spec covers."""

from __future__ import annotations

import argparse
import collections
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rknn_sobel import api, onnx_io
from rknn_sobel.cli import model_options
from rknn_sobel.errors import InputError, ToolMissingError
from rknn_sobel.onnx_io import Finding, Model, Verdict, rewrite, vendor
from rknn_sobel.rknn import board, converter
from rknn_sobel.rknn.converter import conversion, install
from rknn_sobel.spec import Op

_MOST_NAMES = 3


@dataclass
class _Asked:
    """Who gave the verdicts. None stands for our table."""

    converter: str | None = None
    runtime: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    model_options.add(parser, "a spec of yours that covers the nodes of its name")
    parser.add_argument(
        "--runtime",
        default=os.environ.get("RKNN_SOBEL_RUNTIME") or None,
        metavar="librknnrt.so",
        help="a real runtime to try each CPU node in (default: RKNN_SOBEL_RUNTIME)",
    )
    parser.add_argument("--table", action="store_true", help="use our table, and start no vendor tool")
    parser.add_argument("--json", action="store_true", help="print every node, as JSON")


def run(args: argparse.Namespace) -> int:
    named = model_options.named_ops(args)
    conversion.check_platform(args.platform)
    model = onnx_io.open_model(
        args.model, [*api.builtin_ops().values(), *named], model_options.input_shapes(args)
    )
    asked, notes = _Asked(), list(model.notes)
    findings = None if args.table else _ask(model, args, asked, notes)
    findings = findings or onnx_io.scan(model)
    steps = _next_steps(findings, args, named)
    if args.json:
        nodes = [_as_json(finding) for finding in findings]
        print(
            json.dumps(
                {"model": str(args.model), **vars(asked), "nodes": nodes, "notes": notes, "next": steps},
                indent=2,
            )
        )
    else:
        _print_report(findings, args, asked, notes, steps)
    return 0


def _ask(model: Model, args: argparse.Namespace, asked: _Asked, notes: list[str]) -> list[Finding] | None:
    """The real tools' findings, or None, with a note on why, if they cannot be asked."""
    runtime = board.inspect_runtime(args.runtime) if args.runtime else None
    if runtime and runtime.is_standin:
        raise InputError(
            f"{args.runtime}: is the stand-in, which runs no .rknn file. Name a real librknnrt.so."
        )
    try:
        python = converter.find_toolkit(args.toolkit_python)
    except ToolMissingError as error:
        if args.toolkit_python or os.environ.get(install.VARIABLE):
            raise
        notes.append(f"{'the runtime cannot be asked without the converter. ' if runtime else ''}{error}")
        return None
    try:
        rewrite.require_fixed_inputs(model)
    except InputError as error:
        notes.append(str(error))
        return None
    if runtime:
        asked.runtime = f"{runtime} {board.choose_machine(runtime)}"
    with converter.Toolkit(python) as toolkit:
        asked.converter = f"{toolkit} for {args.platform}"
        return converter.survey(model, toolkit, args.platform, args.runtime)


def _next_steps(findings: list[Finding], args: argparse.Namespace, named: dict[Op, str]) -> list[str]:
    if any(finding.needs_spec for finding in findings):
        return [model_options.command("new", "--from", args.model)]
    if any(finding.verdict is Verdict.DATA_DEPENDENT for finding in findings):
        return []
    refs = [ref for op, ref in named.items() if any(finding.op is op for finding in findings)]
    flags = [*(word for ref in refs for word in ("--op", ref)), *model_options.shape_flags(args)]
    flags += ["--toolkit-python", args.toolkit_python] if args.toolkit_python else []
    output = args.model.with_suffix(".rknn")
    return [model_options.command("convert", args.model, *flags, "--platform", args.platform, "-o", output)]


def _as_json(finding: Finding) -> dict[str, Any]:
    return {
        "name": finding.name,
        "op_type": finding.op_type,
        "verdict": finding.verdict.value,
        "source": finding.source,
        "needs_custom_op": finding.needs_custom_op,
        "covered_by": finding.op.name if finding.op else None,
        "detail": finding.detail or finding.obstacle,
    }


def _print_report(
    findings: list[Finding], args: argparse.Namespace, asked: _Asked, notes: list[str], steps: list[str]
) -> None:
    counts = collections.Counter(finding.verdict for finding in findings)
    fine = {Verdict.NPU: "on the NPU", Verdict.CPU: "on the CPU", Verdict.FOLDED: "constant"}
    parts = [f"{counts[verdict]} {words}" for verdict, words in fine.items() if counts[verdict]]
    parts += [f"{counts[Verdict.UNKNOWN]} not known"] if counts[Verdict.UNKNOWN] else []
    troubles = sum(count for verdict, count in counts.items() if verdict.is_trouble)
    print(f"{args.model}: {len(findings)} node(s): {', '.join([*parts, f'{troubles} that will not run'])}.")
    print(f"  converter  {asked.converter or f'not asked: our table of {vendor.VERSIONS} answers'}")
    print(f"  runtime    {asked.runtime or 'not asked: our table answers; --runtime names one to ask'}")
    groups = collections.defaultdict(list)
    for finding in findings:
        if finding.verdict not in (Verdict.NPU, Verdict.FOLDED):
            groups[finding.op_type, finding.verdict, finding.source, _advice(finding)].append(finding)
    for (op_type, verdict, _, advice), group in groups.items():
        names = [finding.name for finding in group[:_MOST_NAMES]]
        names += [f"{len(group) - _MOST_NAMES} more"] if len(group) > _MOST_NAMES else []
        print(f"\n{op_type} ({', '.join(names)})")
        print(f"  {'; '.join(filter(None, [verdict.words, group[0].detail]))} [{group[0].source}]")
        if advice:
            print(f"  {advice}")
    for note in notes:
        print(f"\nNote: {note}")
    for step in steps:
        print(f"\nNext: {step}")


def _advice(finding: Finding) -> str:
    if finding.verdict is Verdict.DATA_DEPENDENT:
        return "no custom op can mend it: end the model before it, and do the rest in the application"
    if finding.verdict is Verdict.UNKNOWN:
        return "the converter and a --runtime can tell whether it runs"
    if not finding.verdict.is_trouble:
        return ""
    if finding.op:
        return f"covered by the spec {finding.op.name} ({finding.op.source_file.name})"
    return f"not covered: {finding.obstacle or 'it needs a spec'}"

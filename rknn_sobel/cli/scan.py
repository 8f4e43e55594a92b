"""``rknn-sobel scan``: which nodes of a model need a custom op, and which of those a spec covers."""

from __future__ import annotations

import argparse
import collections
import json
from pathlib import Path
from typing import Any

from rknn_sobel import api
from rknn_sobel.cli import model_options, progress
from rknn_sobel.model import Finding, Verdict, open_model, scan, vendor
from rknn_sobel.rknn import converter
from rknn_sobel.rknn.converter import conversion
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.spec import Op

_MOST_NAMES = 3
_COUNTED_AS = {
    Verdict.NPU: "on the NPU",
    Verdict.CPU: "on the CPU",
    Verdict.FOLDED: "constant",
    Verdict.UNKNOWN: "not known",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    model_options.add(parser, "a spec of yours that covers the nodes of its name")
    parser.add_argument(
        "--runtime",
        default=locate.named_runtime(),
        metavar="librknnrt.so",
        help="a real runtime to try each CPU node in (default: RKNN_SOBEL_RUNTIME)",
    )
    parser.add_argument("--table", action="store_true", help="use our table, and start no vendor tool")
    parser.add_argument("--json", action="store_true", help="print every node, as JSON")


def run(args: argparse.Namespace) -> int:
    named = model_options.named_ops(args)
    conversion.check_platform(args.platform)
    model = open_model(args.model, [*api.builtin_ops().values(), *named], model_options.input_shapes(args))
    if args.table:
        answer = converter.Scan(scan(model), model.notes)
    else:
        with progress.if_slow("Asking Rockchip's converter..."):
            answer = converter.scan(model, args.platform, args.toolkit_python, args.runtime)
    step = _next_step(answer.findings, args, named)
    if args.json:
        print(json.dumps(_as_json(answer, args.model, step), indent=2))
    else:
        _print_report(answer, args.model, step)
    return 0


def _next_step(findings: list[Finding], args: argparse.Namespace, named: dict[Op, str]) -> str | None:
    refs = [ref for op, ref in named.items() if any(finding.op is op for finding in findings)]
    flags = [*(word for ref in refs for word in ("--op", ref)), *model_options.shape_flags(args)]
    if any(finding.needs_spec for finding in findings):
        return model_options.command("new", "--from", args.model, *flags)
    if any(finding.verdict is Verdict.DATA_DEPENDENT for finding in findings):
        return None
    flags += ["--toolkit-python", args.toolkit_python] if args.toolkit_python else []
    output = args.model.with_suffix(".rknn")
    return model_options.command("convert", args.model, *flags, "--platform", args.platform, "-o", output)


def _as_json(answer: converter.Scan, model: Path, step: str | None) -> dict[str, Any]:
    nodes = [
        {
            "name": finding.name,
            "op_type": finding.op_type,
            "verdict": finding.verdict.value,
            "source": finding.source,
            "needs_custom_op": finding.needs_custom_op,
            "covered_by": finding.op.name if finding.op else None,
            "detail": "; ".join(filter(None, [finding.detail, finding.obstacle])),
        }
        for finding in answer.findings
    ]
    asked = {"converter": answer.converter, "runtime": answer.runtime}
    return {"model": str(model), **asked, "nodes": nodes, "notes": answer.notes, "next": step}


def _print_report(answer: converter.Scan, model: Path, step: str | None) -> None:
    print(f"{model}: {_summary(answer.findings)}.")
    print(f"  converter  {answer.converter or f'not asked: our table of {vendor.VERSIONS} answers'}")
    print(f"  runtime    {answer.runtime or 'not asked: our table answers; --runtime names one to ask'}")
    groups = collections.defaultdict(list)
    for finding in answer.findings:
        if finding.verdict not in (Verdict.NPU, Verdict.FOLDED):
            groups[finding.op_type, finding.verdict, finding.source, _advice(finding)].append(finding)
    for (op_type, verdict, source, advice), group in groups.items():
        names = [finding.name for finding in group[:_MOST_NAMES]]
        names += [f"{len(group) - _MOST_NAMES} more"] if len(group) > _MOST_NAMES else []
        print(f"\n{op_type} ({', '.join(names)})")
        print(f"  {'; '.join(filter(None, [verdict.words, group[0].detail]))} [{source}]")
        if advice:
            print(f"  {advice}")
    for note in answer.notes:
        print(f"\nNote: {note}")
    if step:
        print(f"\nNext: {step}")


def _summary(findings: list[Finding]) -> str:
    counts = collections.Counter(finding.verdict for finding in findings)
    parts = [f"{counts[verdict]} {words}" for verdict, words in _COUNTED_AS.items() if counts[verdict]]
    troubles = sum(finding.verdict.is_trouble for finding in findings)
    return f"{len(findings)} node(s): {', '.join([*parts, f'{troubles} that will not run'])}"


def _advice(finding: Finding) -> str:
    if finding.verdict is Verdict.DATA_DEPENDENT:
        return "no custom op can fix it: end the model before it, and do the rest in the application"
    if finding.verdict is Verdict.UNKNOWN:
        return "the converter and a --runtime can tell whether it runs"
    if not finding.verdict.is_trouble:
        return ""
    if finding.op:
        return f"covered by the spec {finding.op.name} ({finding.op.source_file.name})"
    return f"not covered: {finding.obstacle or 'it needs a spec'}"

"""``rknn-sobel scan``: which nodes of a model would not run, and what ``deploy`` does about each."""

from __future__ import annotations

import argparse
import collections
import json
from pathlib import Path
from typing import Any

from rknn_sobel import api
from rknn_sobel.cli import model_options, progress
from rknn_sobel.model import Action, Decision, Finding, Verdict, open_model, vendor
from rknn_sobel.rknn import converter
from rknn_sobel.rknn.converter import conversion
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.spec import Op
from rknn_sobel.support import parsing
from rknn_sobel.targets import PLATFORMS

_MOST_NAMES = 3
_COUNTED_AS = {
    Verdict.NPU: "on the NPU",
    Verdict.CPU: "on the CPU",
    Verdict.FOLDED: "constant",
    Verdict.UNKNOWN: "not known",
}
_DONE_BY_DEPLOY = {
    Action.REWRITE: "deploy rewrites it",
    Action.CUSTOM: "deploy generates a spec for it",
    Action.FUSED: "deploy generates one spec for it and its neighbours",
    Action.REFUSE: "not covered",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    model_options.add(parser, "a spec of yours that covers the nodes of its name")
    model_options.add_cut(parser)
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
    model = open_model(
        args.model,
        [*api.builtin_ops().values(), *named],
        model_options.input_shapes(args),
        inputs=args.inputs or (),
        outputs=args.outputs or (),
        pins=dict(parsing.pair(text, "--pin") for text in args.pin or ()),
    )
    with progress.if_slow("Planning..." if args.table else "Asking Rockchip's converter..."):
        answer = converter.scan(
            model, args.platform, args.toolkit_python, args.runtime, list(named), by_table=args.table
        )
    if args.json:
        print(json.dumps(_as_json(answer, args, named), indent=2))
    else:
        _print_report(answer, args.model, _next_step(answer, args, named, "deploy"))
    return 0


def _next_step(
    answer: converter.Scan, args: argparse.Namespace, named: dict[Op, str], verb: str
) -> str | None:
    """None where a refusal's own words say what to do."""
    refs = [ref for op, ref in named.items() if any(finding.op is op for finding in answer.findings)]
    flags = [*(word for ref in refs for word in ("--op", ref)), *model_options.shape_flags(args)]
    refused = [finding for finding in answer.findings if _action(answer, finding) is Action.REFUSE]
    is_unknown = any(each.verdict is Verdict.CUSTOM and not (each.op or each.obstacle) for each in refused)
    if is_unknown and PLATFORMS[args.platform].has_custom_ops:
        return model_options.command("new", "--from", args.model, *flags)
    if refused:
        return None
    flags += model_options.cut_flags(args)
    flags += ["--toolkit-python", args.toolkit_python] if args.toolkit_python else []
    output = args.model.with_name(args.model.stem + (".rknn" if verb == "convert" else "_bundle"))
    return model_options.command(verb, args.model, *flags, "--platform", args.platform, "-o", output)


def _action(answer: converter.Scan, finding: Finding) -> Action | None:
    """With no plan, only a node that nothing could compute is known to be refused."""
    if decision := answer.decisions.get(finding.name):
        return decision.action
    return Action.REFUSE if finding.verdict is Verdict.CUSTOM and not finding.op else None


def _is_convert_enough(answer: converter.Scan, args: argparse.Namespace) -> bool:
    def is_covered(finding: Finding) -> bool:
        if finding.verdict.is_trouble:
            return finding.op is not None
        return _action(answer, finding) in (Action.KEEP, Action.REWRITE, None)

    return not model_options.cut_flags(args) and all(map(is_covered, answer.findings))


def _as_json(answer: converter.Scan, args: argparse.Namespace, named: dict[Op, str]) -> dict[str, Any]:
    nodes = [
        {
            "name": finding.name,
            "op_type": finding.op_type,
            "verdict": finding.verdict.value,
            "source": finding.source,
            "needs_custom_op": finding.needs_custom_op,
            "covered_by": finding.op.name if finding.op else None,
            "detail": "; ".join(filter(None, [finding.detail, finding.obstacle])),
            **_decision_as_json(answer.decisions.get(finding.name)),
        }
        for finding in answer.findings
    ]
    asked = {"converter": answer.converter, "runtime": answer.runtime}
    step = _next_step(answer, args, named, "convert" if _is_convert_enough(answer, args) else "deploy")
    return {"model": str(args.model), **asked, "nodes": nodes, "notes": answer.notes, "next": step}


def _decision_as_json(decision: Decision | None) -> dict[str, Any]:
    facts = decision.as_json() if decision else {}
    return {key: facts.get(key) for key in ("action", "reason", "rules", "ops")}


def _print_report(answer: converter.Scan, model: Path, step: str | None) -> None:
    print(f"{model}: {_summary(answer.findings)}.")
    print(f"  converter  {answer.converter or f'not asked: our table of {vendor.VERSIONS} answers'}")
    print(f"  runtime    {answer.runtime or 'not asked: our table answers; --runtime names one to ask'}")
    if actions := collections.Counter(decision.action for decision in answer.decisions.values()):
        print(
            f"  plan       {', '.join(f'{actions[each]} {each.value}' for each in Action if actions[each])}"
        )
    groups = collections.defaultdict(list)
    for finding in answer.findings:
        advice = _advice(finding, answer.decisions.get(finding.name))
        if advice or finding.verdict not in (Verdict.NPU, Verdict.FOLDED):
            groups[finding.op_type, finding.verdict, finding.source, advice].append(finding)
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


def _advice(finding: Finding, decision: Decision | None) -> str:
    if decision is None and finding.needs_spec and finding.verdict is Verdict.CUSTOM:
        return f"not covered: {finding.obstacle or 'it needs a spec'}"
    if finding.op and (finding.op.name in decision.ops if decision else finding.verdict.is_trouble):
        return f"covered by the spec {finding.op.name} ({finding.op.source_file.name})"
    if decision is None or decision.action is Action.KEEP:
        return ""
    return f"{_DONE_BY_DEPLOY[decision.action]}: {decision.reason}"

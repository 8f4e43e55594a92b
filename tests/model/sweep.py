"""ONNX's node tests, each through ``deploy``, the converter's simulator and Rockchip's runtime.

    python -m tests.model.sweep RESULTS.jsonl [--cases N] [--write] [OPERATOR...]

RKNN_SOBEL_RUNTIME names the runtime. Cases that RESULTS.jsonl has are not run again, and ``--write`` makes
docs/operators.md from it.
"""

import argparse
import collections
import json
import tempfile
from pathlib import Path

import numpy as np

import rknn_sobel as rs
from rknn_sobel.deploy.running import InRuntime, InSimulator
from rknn_sobel.model import Action, vendor
from rknn_sobel.rknn import converter
from rknn_sobel.rknn.runtime import locate
from tests.model.node_cases import cases_by_operator, some
from tests.model.running import planned

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
MARK = "<!-- The rest is written by tests/model/sweep.py. -->\n"
CASES_FOR_EACH = 2
# The ways in which a case runs, in the order of the page. Any other outcome is "refused", or a failure.
WAYS = {
    "npu": "Stays, on the NPU",
    "cpu": "Stays, in the runtime's own CPU kernel",
    "constant": "Becomes a constant",
    "rewrite": "Is rewritten",
    "plugin": "Gets a compiled plugin",
}


def run_case(case, toolkit, runtime):
    """The outcome, with its cause. ``repairs`` are faults that the plan did not foresee."""
    result = {"case": case.name, "operator": case.op_type, "cause": "", "repairs": []}
    with tempfile.TemporaryDirectory() as folder:
        try:
            bundle = rs.deploy(
                case.model, Path(folder, "b"), sample=case.feeds, toolkit=toolkit, runtime=runtime
            )
        except rs.Error as error:
            return result | {"outcome": "refused", "cause": str(error)}
        result |= {"outcome": _way(case, bundle), "repairs": bundle.repairs}
        arrays = [case.feeds[tensor.name] for tensor in bundle.inputs]
        try:
            with InSimulator(bundle.path, toolkit=toolkit) as simulator:
                runs = {"simulator": simulator.run(*arrays)}
            with InRuntime(bundle.path, runtime) as board:
                outputs = board.run(*arrays)
                runs |= {} if any("mock NPU" in each for each in board.warnings) else {"runtime": outputs}
        except rs.Error as error:
            return result | {"outcome": "crashes", "cause": str(error)}
    for place, outputs in runs.items():
        if not all(_agrees(case, *pair) for pair in zip(outputs, case.expected, strict=False)):
            return result | {"outcome": "wrong", "cause": f"in the {place}"}
    return result | {"compared_in": list(runs)}


def _way(case, bundle):
    if bundle.plugins:
        return "plugin"
    decision = planned(case.model).decisions[0]
    if "constant" in decision.reason and decision.action is Action.KEEP:
        return "constant"
    if decision.action is Action.REWRITE or bundle.repairs:
        return "rewrite"
    is_on_cpu = any(
        layer.target != "NPU" and layer.op_type not in ("Reshape", "Transpose") for layer in bundle.layers
    )
    return "cpu" if is_on_cpu else "npu"


def _agrees(case, ours, theirs):
    """Within float16's rounding, of the inputs too."""
    if case.op_type in vendor.DATA_DEPENDENT:
        theirs = np.pad(theirs, [(0, a - b) for a, b in zip(ours.shape, theirs.shape, strict=True)])
    if ours.shape != theirs.shape:
        return False
    if case.op_type in vendor.RANDOM:
        return set(np.unique(ours)) <= {0, 1}
    inputs_are_rounded = any(
        x.dtype.kind == "f" and (x != x.astype(np.float16)).any() for x in case.feeds.values()
    )
    if theirs.dtype.kind != "f":
        # Rounding moves a value across a step of a quantiser, or swaps two that are nearly equal.
        off = np.abs(ours.astype(np.int64) - theirs.astype(np.int64))
        is_stepped = "Quantize" in case.op_type or "QLinear" in case.op_type
        return off.max() <= 1 if is_stepped else np.mean(off > 0) <= 0.02 * inputs_are_rounded
    scale = np.abs(theirs[np.isfinite(theirs)].astype(np.float64)).max(initial=1e-3)
    return np.allclose(ours, theirs, rtol=0.01, atol=0.01 * scale, equal_nan=True)


def sweep(operators, count, toolkit, runtime, known=()):
    for operator in operators:
        for case in some(cases_by_operator()[operator], count):
            if case.name not in known:
                yield run_case(case, toolkit, runtime)


def operators_by_outcome(results):
    found = collections.defaultdict(set)
    for result in results:
        found[result["outcome"]].add(result["operator"])
    return found


def share_that_runs(results):
    """Of the operators, those of which at least half the cases run."""
    runs = collections.defaultdict(list)
    for result in results:
        runs[result["operator"]].append(result["outcome"] in WAYS)
    return sum(np.mean(each) >= 0.5 for each in runs.values()), len(runs)


def page(results):
    found, (good, total) = operators_by_outcome(results), share_that_runs(results)
    running = set().union(*(found[way] for way in WAYS))
    rows = {words: found[way] for way, words in WAYS.items()}
    rows |= {"Some cases are refused": found["refused"] & running, "Refused": found["refused"] - running}
    counts = collections.Counter(result["outcome"] for result in results)
    lines = [
        f"Of {len(results)} cases, {sum(counts[way] for way in WAYS)} run, {counts['refused']} are refused, "
        f"{counts['crashes']} crash and {counts['wrong']} give wrong values.",
        f"{good} of {total} operators run in at least half of their cases.",
        "",
        "| With `deploy` | Operators |",
        "|---|---|",
        *(f"| {words} | {', '.join(sorted(operators))} |" for words, operators in rows.items()),
    ]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--cases", type=int, default=CASES_FOR_EACH)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_intermixed_args()
    args.results.touch()
    results = list(map(json.loads, args.results.read_text().splitlines()))
    known, operators = {result["case"] for result in results}, args.operators or cases_by_operator()
    with converter.Toolkit() as toolkit, args.results.open("a") as file:
        for result in sweep(operators, args.cases, toolkit, locate.named_runtime(), known):
            results.append(result)
            print(json.dumps(result), file=file, flush=True)
    if args.write:
        PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + "\n" + page(results))


if __name__ == "__main__":
    main()

"""Times ops as users write them on one thread of `cpu`, beside their peers and their own NumPy functions.

python benchmarks/cases.py                     the ops in benchmarks/edge_ops
python benchmarks/cases.py FILE.py [OP ...]    those of another file with a list CASES

A case has an ``op``, its ``attrs``, ``make(rng, big)`` for its inputs, and ``peer(*inputs)`` or None. That
gives the call that a user would otherwise make; with none, the peer is the op's own function.
"""

from __future__ import annotations

import argparse
import os
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import rknn_sobel as rs


def fastest(calls: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """Each call's time in ms: the least of its medians over turns of 20 ms."""
    best, end = [float("inf")] * len(calls), time.perf_counter() + seconds
    while time.perf_counter() < end or float("inf") in best:
        for at, call in enumerate(calls):
            call()
            times, turn = [], time.perf_counter() + 0.02
            while (start := time.perf_counter()) < turn or not times:
                call()
                times.append(time.perf_counter() - start)
            best[at] = min(best[at], 1000 * statistics.median(times))
    return best


def measure(case: Any, seconds: float) -> tuple[float, list[float]]:
    """The seconds that building takes, and the times of ours, the function and the peer."""
    op, arrays = case.op, case.make(np.random.default_rng(0), True)
    start = time.perf_counter()
    compiled = op.compile("cpu", threads=1, **case.attrs)
    out = compiled(*arrays)
    built = time.perf_counter() - start
    values = op.coerce_attrs(case.attrs)
    for expected, actual in zip(op.evaluate(arrays, values), op.split_results(out), strict=True):
        if op.mismatches(expected, actual).any():
            raise rs.Error("the result is wrong")
    calls = [lambda: compiled(*arrays, out=out), lambda: op.function(*arrays, **values)]
    return built, fastest([*calls, case.peer(*arrays)] if case.peer else calls, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--seconds", type=float, default=1, help="for each op")
    args = parser.parse_args()
    print("| Op | Build | Ours | NumPy | Peer | Speed |\n| --- | --- | --- | --- | --- | --- |")
    speeds, failed = [], False
    files = [args.file] if args.file else sorted(Path(__file__).parent.glob("edge_ops/set*.py"))
    for case in (case for file in files for case in runpy.run_path(str(file))["CASES"]):
        if case.op.name in args.ops or not args.ops:
            try:
                built, (ours, own, *peer) = measure(case, args.seconds)
            except rs.Error as error:
                print(f"| {case.op.name} | {error} |", flush=True)
                failed = True
                continue
            speeds.append((peer or [own])[0] / ours)
            cells = [f"{built:.1f} s", *(f"{ms:.3g} ms" for ms in (ours, own, *peer)), *[""] * (not peer)]
            print(f"| {case.op.name} | {' | '.join(cells)} | {speeds[-1]:.2f}× |", flush=True)
    if speeds:
        print(f"\nGeometric mean {statistics.geometric_mean(speeds):.2f}×, least {min(speeds):.2f}×.")
    sys.exit(failed)


if __name__ == "__main__":
    main()

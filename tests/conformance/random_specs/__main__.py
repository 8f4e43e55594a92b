"""The long run. Spec number n is written from seed n, so a run can resume, and a spec run alone."""

import argparse
import collections
import dataclasses
import functools
import hashlib
import json
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tqdm import tqdm

from tests.conformance.random_specs import trial

_PACKS_A_WORKER = 40  # loaded code is never unloaded


class Worker:
    """A child process, so that a backend that crashes costs only the spec that made it."""

    def __init__(self):
        self._pool, self._packs = None, 0

    def run(self, seeds, backend, tier):
        if self._pool is None or self._packs >= _PACKS_A_WORKER:
            self.close()
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._packs += 1
        try:
            return self._pool.submit(trial.run_seeds, seeds, backend, tier).result()
        except BrokenProcessPool:
            self.close()
        alone = (
            [self.run([seed], backend, tier)[0] for seed in seeds]
            if len(seeds) > 1
            else [trial.Outcome("right")]
        )
        if all(outcome.verdict != "wrong" for outcome in alone):
            alone[0] = trial.Outcome("wrong", f"the process crashed or hung on {seeds}", len(seeds))
        return alone

    def close(self):
        if self._pool is not None:
            self._pool.shutdown()
        self._pool, self._packs = None, 0


spec_for = functools.cache(trial.spec_for)


def digest(seed, tier):
    return hashlib.sha256(repr(spec_for(seed, tier)).encode()).hexdigest()[:12]


def read_log(path, seeds, tiers):
    """The last outcome of each spec on each backend. Lines from an older writer's specs do not count."""
    lines = path.read_text().splitlines() if path.exists() else []
    entries = (json.loads(line) for line in lines if line.endswith("}"))  # a killed run may leave half of one
    return {
        (entry["seed"], entry["backend"]): trial.Outcome(entry["verdict"], entry["reason"], entry["pack"])
        for entry in entries
        if entry["seed"] in seeds and entry["backend"] in tiers
        if entry["spec"] == digest(entry["seed"], tiers[entry["backend"]])
    }


def append_to_log(path, seed, backend, tier, outcome):
    entry = {"seed": seed, "spec": digest(seed, tier), "backend": backend, **dataclasses.asdict(outcome)}
    with path.open("a") as log:
        log.write(json.dumps(entry) + "\n")


def packs(seeds, spec_of, size):
    """An op has one tolerance, so only specs that agree in it can share a build."""
    waiting = collections.defaultdict(list)
    for seed in seeds:
        tolerance = spec_of(seed).tolerance
        waiting[tolerance].append(seed)
        if len(waiting[tolerance]) == size:
            yield waiting.pop(tolerance)
    yield from waiting.values()


def summary(outcomes, seeds, backends):
    everywhere = sum(all((seed, backend) in outcomes for backend in backends) for seed in seeds)
    lines = [f"{everywhere} of {len(seeds)} specs have run on {', '.join(backends)}."]
    for backend in backends:
        own = {seed: outcomes[seed, backend] for seed in seeds if (seed, backend) in outcomes}
        counts = collections.Counter(outcome.verdict for outcome in own.values())
        shared = sum(outcome.verdict == "right" and outcome.pack > 1 for outcome in own.values())
        lines.append(
            f"{backend}: {len(own)} run, {counts['right']} right ({shared} of them in a shared build), "
            f"{counts['refused']} refused, {counts['wrong']} wrong"
        )
        refusals = collections.Counter(_gist(o.reason) for o in own.values() if o.verdict == "refused")
        lines += [f"  refused {count}: {reason}" for reason, count in refusals.most_common()]
        lines += [f"  wrong, spec {seed}: {o.reason}" for seed, o in own.items() if o.verdict == "wrong"]
    return "\n".join(lines)


def _gist(refusal):
    return re.sub(r"^\S+:\d+: | cannot be compiled for.*", "", refusal)


def parse_arguments(argv):
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="how many specs (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first spec's number")
    parser.add_argument("--backend", nargs="+", choices=trial.TARGETS, default=trial.BACKENDS)
    parser.add_argument(
        "--tier", type=int, choices=(1, 2), help="default: the highest that each backend takes"
    )
    parser.add_argument("--pack", type=int, default=8, help="specs in one build (default: %(default)s)")
    parser.add_argument("--log", type=Path, default=Path("random-specs.jsonl"), help="kept, to resume from")
    parser.add_argument("--summary", action="store_true", help="only print the log's counts")
    parser.add_argument("--show", type=int, metavar="N", help="print spec N, and run it alone")
    return parser.parse_args(argv)


def main(argv=None):
    args = parse_arguments(argv)
    tiers = {backend: args.tier or trial.tier_of(backend) for backend in args.backend}
    if args.show is not None:
        specs = {tier: spec_for(args.show, tier) for tier in tiers.values()}
        print(*specs.values())
        outcomes = {(args.show, name): trial.run([specs[tier]], name)[0] for name, tier in tiers.items()}
        seeds = [args.show]
    else:
        seeds = range(args.first, args.first + args.count)
        outcomes = read_log(args.log, seeds, tiers)
        for backend, tier in () if args.summary else tiers.items():
            # What was wrong runs again, since it may have been fixed.
            done = {seed for (seed, name), o in outcomes.items() if name == backend and o.verdict != "wrong"}
            todo = [seed for seed in seeds if seed not in done]
            groups = packs(todo, functools.partial(spec_for, tier=tier), args.pack)
            for seed, outcome in _run_all(groups, backend, tier, len(todo)):
                outcomes[seed, backend] = outcome
                append_to_log(args.log, seed, backend, tier, outcome)
    print(summary(outcomes, seeds, args.backend))
    return int(any(o.verdict == "wrong" for (_, backend), o in outcomes.items() if backend in args.backend))


def _run_all(all_packs, backend, tier, total):
    worker = Worker()
    with tqdm(total=total, desc=backend, unit="spec", disable=None) as bar:
        for seeds in all_packs:
            yield from zip(seeds, worker.run(seeds, backend, tier), strict=True)
            bar.update(len(seeds))
    worker.close()


if __name__ == "__main__":
    sys.exit(main())

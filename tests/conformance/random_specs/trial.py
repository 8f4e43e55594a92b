"""Runs random specs on a backend. Several share one build, since building costs far more than running."""

import contextlib
import random
import signal
import traceback
from dataclasses import dataclass

from rknn_sobel import api
from rknn_sobel.ascend.chips import CHIPS
from rknn_sobel.errors import MismatchError, UnsupportedError
from rknn_sobel.oracle.judge import Judge
from rknn_sobel.verify.runners import PluginRunner
from tests.conformance.random_specs.spec import pack
from tests.conformance.random_specs.traced import compile_graph
from tests.conformance.random_specs.writer import IN_32_BITS, write_spec
from tests.cpu import fenced

BACKENDS = ("graph", "cpu", "opencl", "ascend")
PLUGINS = ("cpu-plugin", "opencl-plugin", "numpy-plugin")  # in the stand-in runtime, on float32 tensors
CORES = tuple(name for name, (arch, *_) in fenced.MACHINES.items() if arch != "host")  # cpu, under qemu
TARGETS = (*BACKENDS, *PLUGINS, *CHIPS, *CORES)
_CPU_SECONDS_A_PACK = 300  # CPU time, so that a busy machine does not look like a hang


@dataclass(frozen=True)
class Outcome:
    verdict: str  # "right", "refused" or "wrong"; a crash or a failed build is wrong
    reason: str = ""
    pack: int = 1  # how many specs shared the build


def tier_of(backend):
    """The highest that the backend takes."""
    return IN_32_BITS if backend == "ascend" or backend in CHIPS else 2


def spec_for(seed, tier):
    return write_spec(random.Random(seed), tier)


def run_seeds(seeds, backend, tier):
    """For a process of its own, which a hang ends."""
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_A_PACK)
    return run([spec_for(seed, tier) for seed in seeds], backend)


def run(specs, backend):
    """An outcome for each spec. One that is not right in a pack runs again alone, and is judged by that."""
    outcomes = _run_together(specs, backend)
    if len(specs) == 1:
        return outcomes
    if all(outcome.verdict != "right" for outcome in outcomes):
        middle = len(specs) // 2
        again = run(specs[:middle], backend) + run(specs[middle:], backend)
    else:
        again = [
            o if o.verdict == "right" else run([spec], backend)[0]
            for spec, o in zip(specs, outcomes, strict=True)
        ]
    first_wrong = next((at for at, outcome in enumerate(outcomes) if outcome.verdict == "wrong"), None)
    if first_wrong is not None and all(outcome.verdict != "wrong" for outcome in again):
        # The pack is a valid spec too, so this is a fault although no part shows it.
        again[first_wrong] = Outcome("wrong", f"only in its pack: {outcomes[first_wrong].reason}", len(specs))
    return again


def _run_together(specs, backend):
    try:
        reasons = _faults(specs, backend)
    except MismatchError as error:
        reasons = [str(error)] * len(specs)
    except UnsupportedError as error:
        return [Outcome("refused", str(error), len(specs))] * len(specs)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        reasons = [f"{type(error).__name__} in {place.name}: {error}"] * len(specs)
    return [Outcome("wrong" if reason else "right", reason, len(specs)) for reason in reasons]


def _faults(specs, backend):
    """For each spec, its first wrong result in words, or nothing."""
    judges = [Judge(spec.op, spec.attrs) for spec in specs]
    freedoms = {"plugin": backend in PLUGINS, "may_flush": backend.startswith("opencl")}
    reasons = [""] * len(specs)
    with _built(*pack(specs), backend) as function:
        for row in zip(*(spec.cases for spec in specs), strict=True):
            triples = zip(judges, specs, row, strict=True)
            cases = [judge.case(spec.arrays(case), case.kind) for judge, spec, case in triples]
            results = iter(function([array for case in cases for array in case.arrays]))
            for at, case in enumerate(cases):
                verdict = case.verdict([next(results) for _ in case.expected], **freedoms)
                if verdict.differences and not reasons[at]:
                    reasons[at] = f"{case}: {verdict.differences[0]}"
    return reasons


def _built(op, attrs, backend):
    if backend in PLUGINS:
        return PluginRunner(op, op.coerce_attrs(attrs), backend.removesuffix("-plugin"))
    if backend in CORES:
        return contextlib.nullcontext(lambda arrays: fenced.run(op, [arrays], backend, **attrs)[0])
    if backend == "graph":
        compiled = compile_graph(op, attrs)
    elif backend in CHIPS:
        compiled = api.compile_op(op, "ascend", attrs, soc=backend, verify=False)
    else:
        compiled = api.compile_op(op, backend, attrs)
    return contextlib.nullcontext(lambda arrays: op.split_results(compiled(*arrays)))

"""A seeded sample of the random specs, and proof that the harness around them can fail."""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings

from rknn_sobel.oracle import interpreter
from rknn_sobel.spec import Dim
from tests.conformance.random_specs import __main__ as long_run
from tests.conformance.random_specs import statements, strategies, trial
from tests.conformance.random_specs.spec import Spec, Tensor

SEEDED = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))

OPERATORS = "+ - * / // % >> << & | ^ < <= > >= == !="
FUNCTIONS = """abs minimum maximum clip where floor ceil rint sqrt exp log tanh
    pad transpose moveaxis stack concatenate sum min max array"""
VOCABULARY = [
    *(f" {operator} " for operator in OPERATORS.split()),
    *(f"np.{name}(" for name in FUNCTIONS.split()),
    *(f"astype(np.{name}" for name in statements.DTYPES),
    *("~", "...", "None]", "::-1", "::2", ".shape[", "'edge'", "'reflect'", "constant_values", "for k"),
    *("def make", "'x2'", "'y1'", "level=", "gain=", "mode='plain'", "taps=", "margin="),
]
STAGED = """sort argsort lexsort partition median percentile searchsorted digitize interp unravel_index
    put put_along_axis add.at maximum.at logical_or.at bincount histogram gradient cumprod maximum.accumulate
    fft.rfft fft.irfft fft.fft fft.ifft lib.stride_tricks.sliding_window_view"""
STAGED_VOCABULARY = [
    *(f"np.{name}(" for name in STAGED.split()),
    "i] = ",
    "i] += ",
    "t in range(",
    "reversed(",
]


@seed(1)
@settings(SEEDED, max_examples=60)
@given(strategies.specs(tier=1))
def test_the_traced_graph_equals_numpy(spec):
    assert trial.run([spec], "graph") == [trial.Outcome("right")]


@pytest.mark.parametrize("backend", ["graph", "cpu", "opencl"])
def test_tier_2_equals_numpy(backend):
    specs = [trial.spec_for(number, tier=2) for number in range(8, 24 if backend == "graph" else 14)]
    for numbers in long_run.packs(range(len(specs)), specs.__getitem__, 8):
        chosen = [specs[number] for number in numbers]
        for spec, outcome in zip(chosen, trial.run(chosen, backend), strict=True):
            assert outcome.verdict == "right", f"{outcome.reason}\n{spec}"


@pytest.fixture(scope="module")
def sample():
    """Drawn first and built later, so that several can share a build."""
    drawn = {}

    @seed(2)
    @settings(SEEDED, max_examples=64, phases=[Phase.generate])
    @given(strategies.specs(tier=1))
    def draw(spec):
        drawn[spec.source] = spec

    draw()
    return list(drawn.values())[::-4]  # neighbours are often variants of each other


@pytest.mark.parametrize("backend", ["cpu", "opencl", "ascend"])
def test_the_backend_equals_numpy(sample, backend):
    right = 0
    for numbers in long_run.packs(range(len(sample)), sample.__getitem__, 8):
        specs = [sample[number] for number in numbers]
        for spec, outcome in zip(specs, trial.run(specs, backend), strict=True):
            assert outcome.verdict != "wrong", f"{outcome.reason}\n{spec}"
            assert outcome.verdict == "right" or backend == "ascend", outcome.reason
            right += outcome.verdict == "right"
    assert right >= 10


def test_the_writer_uses_all_of_tier_1():
    text = "".join(trial.spec_for(number, tier=1).source for number in range(600))
    assert [word for word in VOCABULARY if word not in text] == []


def test_most_tier_2_specs_need_stages_and_together_they_use_all_kinds():
    sources = [trial.spec_for(number, tier=2).source for number in range(300)]
    assert [word for word in STAGED_VOCABULARY if word not in "".join(sources)] == []
    assert sum(any(word in source for word in STAGED_VOCABULARY) for source in sources) > 0.75 * len(sources)


def test_a_fault_is_traced_to_its_spec_within_a_pack(monkeypatch):
    specs = (trial.spec_for(number, tier=1) for number in range(20))
    innocent = [spec for spec in specs if not spec.tolerance and "reflect" not in spec.source][:3]
    x, y = (Tensor(name, np.dtype("int16"), (Dim.of("W") + more,)) for name, more in (("x", 0), ("y", 4)))
    guilty = Spec([x], [y], {}, {}, ["y = np.pad(x, 2, 'reflect')"], 0.0, innocent[0].cases)
    monkeypatch.setitem(interpreter._INDEX_FUNCTIONS, "reflect", lambda at, size: np.clip(at, 0, size - 1))
    outcomes = trial.run([*innocent, guilty], "graph")
    assert [(o.verdict, o.pack) for o in outcomes] == [("right", 4)] * 3 + [("wrong", 1)]


def test_the_long_run_resumes_and_counts(tmp_path, capsys):
    log = tmp_path / "log.jsonl"
    for count in (3, 5):
        assert long_run.main(["--count", str(count), "--backend", "graph", "--log", str(log)]) == 0
    assert len(log.read_text().splitlines()) == 5
    assert re.search(r"graph: 5 run, 5 right .*0 refused, 0 wrong", capsys.readouterr().out)

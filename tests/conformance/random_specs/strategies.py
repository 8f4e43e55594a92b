"""The writer as Hypothesis strategies. Hypothesis makes each of its choices, and so can shrink a spec."""

from hypothesis import strategies as st

from tests.conformance.random_specs.writer import write_spec


def specs(tier):
    return st.randoms(use_true_random=False).map(lambda random: write_spec(random, tier))

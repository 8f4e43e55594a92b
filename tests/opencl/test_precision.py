"""What a tolerance lets go, what it must not, and when float64 is needed."""

import numpy as np
import pytest

from tests import tier1
from tests.opencl import specs
from tests.opencl.common import program_of, wrong_cases
from tests.opencl.test_operations import TEMPTING, of_dtype, random_floats

LOOSE = {"rtol": 1e-5, "atol": 1e-44}
ESTIMATED = ["a / b", "np.sqrt(a)", "a / np.sqrt(b)", "np.hypot(a, b)"]
# A rounding more or less in these would show at once.
SENSITIVE = [
    *("np.floor(a / b)", "(a / b < 1) * a", "np.fmod(a * b, 1)", "np.sqrt(1 - a / a)", "a * b - b * b"),
    *("(a + 12582912) - 12582912", "a / b - 1", "a * b * b", "a * b / b", "a * 3 - a", "(a - 1) * 1000"),
]


def kernels(text, **options):
    return program_of(tier1.packed(of_dtype("float32", [text]), **options)).kernels


@pytest.mark.parametrize(
    "text", ["a * b", "a / b", "np.sqrt(a + b)", "1 / (1 + np.exp(-a))", "np.tanh(a) * b + a"]
)
def test_a_tolerance_drops_fences_and_correct_rounding(text):
    exact = ("rs_keep", "rs_div_", "rs_sqrt_")
    assert any(name in kernels(text) for name in exact)
    assert not any(name in kernels(text, **LOOSE) for name in exact)


def test_a_softmax_and_its_like_have_no_fence():
    assert "rs_keep" not in program_of(specs.norms).kernels


@pytest.mark.parametrize("options", [{"rtol": 1e-7}, {"atol": 1e-3}])
def test_a_tolerance_that_does_not_cover_an_estimate_gets_none(options):
    assert "rs_div_" in kernels("a / b", **options)


def test_nan_infinity_cancellation_and_steps_come_out_as_numpy_s():
    chosen = of_dtype("float32", [*ESTIMATED, *SENSITIVE, *TEMPTING])
    near = specs.normal((1, 4096))
    for operands in (None, [near, near], [near, np.nextafter(near, 9)]):
        assert wrong_cases(chosen, "cpu", operands, **LOOSE) == []


def test_estimates_of_any_bits():
    operands = [random_floats(2**18, seed) for seed in (1, 2)]
    assert wrong_cases(of_dtype("float32", ESTIMATED), "gpu", operands, **LOOSE) == []


def test_float64_that_float32_can_stand_for_needs_no_double():
    texts = [
        "(a / 255).astype(np.float32)",
        "((a + b * 0.5) / 2).astype(np.uint8)",
        "np.sqrt(a * 1.0).astype('f')",
    ]
    chosen = of_dtype("uint8", [*texts, "np.floor(a * 0.25) > b"])
    program = program_of(tier1.packed(chosen))
    assert program.float64 is None and "double" not in program.source
    assert wrong_cases(chosen, "cpu") == []


@pytest.mark.parametrize(
    "text", ["(a * 0.1).astype(np.float32)", "(a / 255 * b).astype(np.float32)", "a / 2"]
)
def test_any_other_does(text):
    program = program_of(tier1.packed(of_dtype("uint8", [text])))
    assert program.float64 and "double" in program.source


def test_a_hypot_with_a_tolerance_needs_no_double_and_is_all_but_exact():
    op = tier1.packed(of_dtype("float32", ["np.hypot(a, b)"]), rtol=1e-6)
    a, b = np.mgrid[:300, :300].astype(np.float32)
    assert program_of(op).float64 is None
    assert np.array_equal(op.compile("opencl")(a, b), np.hypot(a, b))

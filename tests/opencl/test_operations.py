"""Each operation against NumPy, under the flags that the RKNN runtime forces."""

import numpy as np
import pytest

from rknn_sobel import opencl
from rknn_sobel.graph import Wire, trace
from rknn_sobel.opencl import arithmetic
from rknn_sobel.spec import wire
from tests import tier1, tier2
from tests.opencl.common import DEVICE_TYPES, keeps_denormals, wrong_cases, wrong_outputs

each_device_type = pytest.mark.parametrize("device_type", DEVICE_TYPES)

# What an optimiser is tempted by. The divisions show the sign of a zero.
TEMPTING = [
    *("a - a", "a * 0", "a / a", "(a + b) - b", "a * b - a * b * 3", "(a + 1000) + 0.001", "a * 3 * 0.1"),
    *("a / 3 / b", "(a < b) * a", "np.where(a < b, 0, a) * b", "a - b < 0", "a < np.inf", "a != a"),
    *("np.sqrt(a) * np.sqrt(a)", "np.maximum(a, -np.inf)", "a + np.nan", "np.fmod(a, b)", "np.fmod(a, 4)"),
]
SIGNED_ZEROS = [
    *(f"1 / np.{name}(a)" for name in ("floor", "ceil", "rint", "abs", "sqrt")),
    *("1 / -(a - b)", "1 / (a * 0)", "1 / (a + 0)", "1 / (0 - a)", "1 / np.fmod(a, b)"),
]
CURVES = [
    *(f"np.{name}(a)" for name in ("exp", "log", "tanh", "sin", "cos", "tan", "arctan")),
    "np.arctan2(a, b)",
]


def of_dtype(dtype, expressions):
    return [tier1.Case(expression, dtype) for expression in expressions]


def random_floats(count, seed):
    """Any bits at all."""
    x = np.random.default_rng(seed).integers(0, 2**32, (1, count), np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):
        return (
            x if keeps_denormals() else np.where((abs(x) > 2.0**-40) & (abs(x) < 2.0**40), x, np.float32(1))
        )


@each_device_type
@pytest.mark.parametrize("dtype", tier1.DTYPES)
def test_tier_1(dtype, device_type):
    assert wrong_cases(tier1.cases(dtype), device_type) == []


@each_device_type
@pytest.mark.parametrize("dtype", ["uint16", "int64", "float64"])
def test_tier_2(dtype, device_type):
    assert wrong_cases(tier1.cases(dtype, tier2.TIER2), device_type) == []


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64", "float64"])
def test_scalar_code(dtype):
    """Comparisons and selections mean other things on scalars than on vectors. A scan's terms are scalars."""
    chosen = tier1.cases(dtype, tier2.TIER2) + tier1.cases(dtype)
    one = np.ones(1, dtype)
    results = {case.expression: f"{case.reference(one, one).dtype}[1]" for case in chosen}
    op = tier1.make_op(dict.fromkeys("ab", f"{dtype}[1]"), results)
    a, b = (x.reshape(-1, 1)[::23] for x in tier1.operands(dtype, keeps_denormals()))
    assert wrong_outputs(op, [list(pair) for pair in zip(a, b, strict=True)], "gpu", results) == []


def test_a_scalar_comparison_of_float64_counts_as_an_int():
    op = tier1.make_op({"a": "float64[1]", "b": "int32[1]"}, {"np.maximum(b - (a < 2), 0)": "int32[1]"})
    assert wrong_outputs(op, [[np.float64([a]), np.int32([5])] for a in (1, 3)], "gpu") == []


@pytest.mark.parametrize("expressions", [TEMPTING, SIGNED_ZEROS], ids=["tempting", "signed zeros"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_fast_math_changes_nothing(dtype, expressions):
    assert wrong_cases(of_dtype(dtype, expressions), "cpu") == []


def test_the_flags_do_break_unfenced_code(monkeypatch):
    monkeypatch.setattr(arithmetic, "_keep", lambda code, like: arithmetic.Text(code.within()))
    assert len(wrong_cases(of_dtype("float32", ["a * b + a", "a + b - a"]), "cpu")) == 2


@each_device_type
def test_division_and_roots_of_any_bits(device_type):
    chosen = of_dtype("float32", ["a / b", "np.sqrt(a)", "np.fmod(a, b)", "a.astype(np.float16)"])
    assert wrong_cases(chosen, device_type, [random_floats(2**19, seed) for seed in (1, 2)]) == []


@pytest.mark.long
def test_the_root_and_the_float16_of_every_float():
    chosen = of_dtype("float32", ["np.sqrt(a)", "a.astype(np.float16)"])
    steps = np.arange(2**24, dtype=np.uint32)[None]
    calls = ([(steps + np.uint32(top << 24)).view(np.float32)] * 2 for top in range(128))
    assert wrong_outputs(tier1.packed(chosen), calls, "cpu", chosen) == []


def test_every_float16():
    a = np.arange(2**16, dtype=np.uint16).view(np.float16)[None]
    chosen = of_dtype("float16", ["a", "a.astype(np.float32)", "a * b", "a + b", "a / b", "np.sqrt(a)"])
    assert wrong_cases(chosen, "cpu", [a, np.roll(a, 12345)]) == []


def test_shortcuts_for_known_ranges():
    """Each of these skips a fence, rounds cheaply, or divides with fma."""
    wide, small = "(a & 0xFFFFFF).astype(np.float32)", "(a & 4095).astype(np.float32)"
    expressions = [
        *(f"{wide} / {divisor}" for divisor in (255, 3, 0.229, 1.9999999)),
        f"({wide} * 2.0**-12).astype(np.float16)",
        f"({small} * 2.0**-24).astype(np.float16)",
        f"({wide} - 16777215 + {small}) * 2",
        f"{small} * {small} - {small} * 3",
    ]
    op = tier1.packed(chosen := of_dtype("int32", expressions))
    kernels = opencl.generate(trace(op)).kernels
    assert (
        "rs_divide_by_constant" in kernels and "rs_round_normal_half" in kernels and "rs_div_" not in kernels
    )
    a = np.arange(0, 2**24, 7, dtype=np.int32)[None]
    assert wrong_outputs(op, [[a, a]], "cpu", chosen) == []


@each_device_type
@pytest.mark.parametrize("dtype", tier1.FLOATS)
def test_curves(dtype, device_type):
    assert wrong_cases(of_dtype(dtype, CURVES), device_type, **tier1.TOLERANCES[dtype]) == []


def test_curves_of_float64():
    assert wrong_cases(of_dtype("float64", CURVES), "cpu", rtol=1e-14, atol=1e-300) == []


@pytest.mark.parametrize(("dtype", "rtol"), [("float16", 2e-3), ("float32", 1e-5), ("float64", 1e-12)])
def test_powers(dtype, rtol):
    a, b = tier1.operands(dtype, denormals=False)
    a = np.where(abs(a) == np.finfo(dtype).max, 3, a)  # PoCL's float64 pow is wrong there
    assert (
        wrong_cases(of_dtype(dtype, ["a ** b"]), "cpu", [a, b], rtol=rtol, atol=np.finfo(dtype).tiny.item())
        == []
    )


def test_curves_keep_within_five_units_in_the_last_place():
    spread = np.random.default_rng(3).uniform(-12, 12, (2, 1, 2**18)).astype(np.float32)
    a, b = (np.concatenate([random_floats(2**18, seed), spread[seed]], 1) for seed in (0, 1))
    chosen = of_dtype("float32", CURVES)
    for case, actual in zip(chosen, tier1.packed(chosen).compile("opencl")(a, b), strict=True):
        with np.errstate(all="ignore"):
            true = case.reference(a.astype(np.float64), b.astype(np.float64))
            errors = abs(actual - true) / np.spacing(abs(true).astype(np.float32))
            same = (actual == true.astype(np.float32)) | (np.isnan(actual) & np.isnan(true))
        assert errors[~same].max() <= 5, case


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64", "float16"])
def test_runtime_tensors_round_and_saturate(dtype):
    op = tier1.make_op({"a": f"{dtype}[H,W]"}, {"a": f"{dtype}[H,W]", "a > 0": "bool[H,W]"})
    graph = trace(op, wire=Wire())
    x = tier1.operands("float32", keeps_denormals())[0]
    outputs = [np.empty_like(x), np.empty_like(x)]
    opencl.Kernel(graph)([x], outputs, graph.bind([x.shape], {}))
    expected = [wire.to_float32(y) for y in op(wire.from_float32(x, np.dtype(dtype)))]
    assert np.array_equal(outputs, expected, equal_nan=True)

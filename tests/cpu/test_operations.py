"""Each operation against NumPy, in the fast schedule and in the one for short rows, on each kind of CPU."""

import numpy as np
import pytest

from rknn_sobel import cpu
from rknn_sobel.graph import Wire, trace
from rknn_sobel.spec import wire
from tests import tier1
from tests.cpu import fenced
from tests.tier2 import CURVES, TIER2


def wrong_cases(chosen, machine, **options):
    a, b = tier1.operands(chosen[0].dtype)
    calls = [[a, b], [a.reshape(-1, 1)[:21], b.reshape(-1, 1)[-21:]]]
    wrong = fenced.wrong_outputs(tier1.packed(chosen, **options), calls, machine)
    return [
        f"{chosen[at]}: {[x[place] for x in calls[shapes[0] != a.shape]]} gives {got!r}, not {want!r}"
        for at, shapes, place, want, got in wrong
    ]


def machines(dtypes):
    """Float16 is where CPUs differ most."""
    quick = {("float16", "cortex-a76"), ("float32", "cortex-a7")}
    return [
        pytest.param(dtype, name, marks=() if name == "host" or (dtype, name) in quick else pytest.mark.long)
        for dtype in dtypes
        for name in fenced.MACHINES
        if name != "avx2"  # host-avx2 stands for it
    ]


@pytest.mark.parametrize(("dtype", "machine"), machines(tier1.DTYPES))
def test_tier_1(dtype, machine, capfd):
    assert wrong_cases(tier1.cases(dtype), machine) == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("dtype", "machine"), machines(["uint16", "int64", "float64"]))
def test_tier_2(dtype, machine):
    assert wrong_cases(tier1.cases(dtype, TIER2), machine) == []


@pytest.mark.parametrize(("dtype", "machine"), machines(tier1.FLOATS))
def test_curves(dtype, machine):
    assert wrong_cases(tier1.cases(dtype, CURVES), machine, **tier1.TOLERANCES[dtype]) == []


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_curves_keep_within_three_units_in_the_last_place(dtype):
    """Of bit patterns from the whole range, and of everyday values. Long double is the reference."""
    bits = 8 * np.dtype(dtype).itemsize
    patterns = np.arange(2**17, dtype=f"uint{bits}") * (2 ** (bits - 17) + 3)
    x = np.concatenate([patterns.view(dtype), np.linspace(-90, 90, 2**17, dtype=dtype)])
    names = [f"np.{name}(a)" for name in ("exp", "log", "tanh", "arctan", "sin", "cos")]
    names += ["np.arctan2(a, a[::-1])", "a**2.25", "a**-0.75", "a**3", "a**4", "a**-2", "np.fmod(a, 180)"]
    results = tier1.make_op({"a": f"{dtype}[W]"}, dict.fromkeys(names, f"{dtype}[W]"), rtol=1e-6).compile()(x)
    for name, actual in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            true = eval(name, {"np": np, "a": x.astype(np.longdouble)})
            near = np.abs(actual - true) <= 3 * np.spacing(np.abs(true).astype(dtype))
            is_same = (actual == true.astype(dtype)) | (np.isnan(actual) & np.isnan(true))
        assert (near | is_same).all(), name


@pytest.mark.parametrize("bits", [23, 24])
def test_the_cheap_rounding_to_float16_is_exact_for_every_value(bits):
    expression = f"((a & {2**bits - 1}).astype(np.float32) * 2.0**-12).astype(np.float16)"
    op = tier1.make_op({"a": "int32[W]"}, {expression: "float16[W]"})
    a = np.arange(2**bits, dtype=np.int32)
    assert np.array_equal(op.compile()(a), op(a))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "int64"])
def test_runtime_tensors_round_and_saturate(dtype):
    op = tier1.make_op({"a": f"{dtype}[H,W]"}, {"a": f"{dtype}[H,W]", "a % 101": f"{dtype}[H,W]"})
    graph = trace(op, wire=Wire())
    x = tier1.operands("float32")[0]
    outputs = [np.empty_like(x), np.empty_like(x)]
    cpu.Kernel(graph)([x], outputs, graph.bind([x.shape], {}))
    assert np.array_equal(outputs, wire.to_float32(np.array(op(wire.from_float32(x, np.dtype(dtype))))))


# What a compiler turns into single instructions, which must not happen where a step wraps around.
IDIOMS = [
    *(
        f"({total}) {shift}"
        for total in ("a + 4", "a + b", "a + b + 1", "a - b", "a * b + 4", "a * 3 + b + 4")
        for shift in (">> 1", ">> 3", "// 8", "// 7")
    ),
    *(
        "(a + 64) >> 7",
        "(a + (1 << (b & 3))) >> ((b & 3) + 1)",
        "(a * 4) >> 2",
        "(a << 2) // 4",
        "(a * 6) % 3",
    ),
    *(
        "np.abs(a - b)",
        "np.maximum(a, b) - b",
        "np.maximum(a - b, 0)",
        "a + 1 > a",
        "np.minimum(a + 9, b + 9)",
    ),
]
WIDENED = [
    *(f"(A + B + 1) >> {count}" for count in (1, 2, 9)),
    *(f"(A * B + {1 << count - 1}) >> {count}" for count in (7, 8, 15)),
    *(
        "(A - B) >> 1",
        "np.abs(A - B)",
        "A + B",
        "A - B",
        "A * B >> 8",
        "(A * 3 + B * 5 + 4) >> 3",
        "-A",
        "~A",
    ),
]


@pytest.mark.parametrize(("dtype", "machine"), machines(tier1.INTEGERS))
def test_idioms_that_have_instructions_of_their_own(dtype, machine):
    limits = np.iinfo(dtype)
    wide = [text.replace("A", "a.astype(np.int32)").replace("B", "b.astype(np.int32)") for text in WIDENED]
    narrowed = [f"({text}).astype(np.{dtype})" for text in wide]
    clipped = [f"np.clip({text}, {limits.min}, {limits.max}).astype(np.{dtype})" for text in wide]
    assert wrong_cases([tier1.Case(text, dtype) for text in (*IDIOMS, *narrowed, *clipped)], machine) == []


FOUND = [
    *("a / 0.0", "a / -0.0", "a // 0.0", "a % 0.0", "a / ((b > 3) & (b < 2))"),
    "np.where(abs(b) < 999, b, 0).astype(np.int16).astype(np.uint8)",
    "np.maximum(np.sqrt(np.where(a < b, np.int16(-2), np.int16(0))), 0.001)",
    "np.maximum(np.where(a < b, np.float32(np.nan), 0), 0.001)",
    "(np.where(abs(b) < 999, b, 0).clip(-32768, 32767).astype(np.int16) + 2) // 4",
    "np.abs(np.where(abs(b) < 999, b, 0).astype(np.int32) << 31).clip(-9, None)",
    "np.where((a < b) * np.int16(-32768) <= -128, a, b)",
]


def test_what_an_optimiser_might_wrongly_simplify():
    assert wrong_cases([tier1.Case(text, "float32") for text in FOUND], "host") == []


def test_an_integer_and_a_bool_compile_in_finite_time():
    op = tier1.make_op({"x": "bool[H,W,2]"}, {"(x * np.int16([3, 255]) + 10) & x": "int16[H,W,2]"})
    x = np.random.default_rng(0).random((3, 70, 2)) < 0.5
    assert np.array_equal(op.compile()(x), op(x))


def test_bytes_become_float16_with_no_warning(capfd):
    assert wrong_cases([tier1.Case("a.astype(np.float16)", "uint8")], "host") == []
    assert capfd.readouterr() == ("", "")

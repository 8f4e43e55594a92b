import numpy as np
import pytest

from rknn_sobel.ascend.chips import CHIPS
from rknn_sobel.ascend.emulator import EmulatedProject
from rknn_sobel.ascend.project import write_project
from tests import tier1
from tests.ascend.common import wrong_outputs

# The chips differ in what they select and compare, and in how they cast to half.
QUICK = [*(("kirinx90", dtype) for dtype in tier1.DTYPES), ("ascend910b", "int16"), ("ascend910b", "float16")]
CASES = [
    pytest.param(soc, dtype, marks=() if (soc, dtype) in QUICK else pytest.mark.long)
    for soc in CHIPS
    for dtype in tier1.DTYPES
]


@pytest.mark.parametrize(("soc", "dtype"), CASES)
def test_each_exact_operation_equals_numpy(soc, dtype):
    cases = tier1.cases(dtype)
    wrong = wrong_outputs(tier1.packed(cases).compile("ascend", soc=soc), tier1.operands(dtype))
    assert [str(cases[int(name.removeprefix("y"))]) for name in wrong] == []


@pytest.mark.parametrize("dtype", tier1.FLOATS)
def test_each_approximate_operation_is_within_its_tolerance(dtype):
    cases = tier1.cases(dtype, tier1.APPROXIMATE | dict.fromkeys(["a**3", "a**-2"], tier1.FLOATS))
    assert tier1.wrong_cases(cases, "ascend", **tier1.TOLERANCES[dtype]) == []


def test_integer_division_does_not_rely_on_the_last_bit_of_div(tmp_path):
    op = tier1.make_op(dict.fromkeys("ab", "int32[W]"), {"a // b": "int32[W]", "a % b": "int32[W]"})
    write_project(op, tmp_path)
    generator = np.random.default_rng(0)
    b = generator.integers(-(2**31), 2**31, 200_000) >> generator.integers(0, 31, 200_000)
    near_multiples = generator.integers(-(2**31), 2**31, b.size) // (b | 1) * b + generator.integers(
        -1, 2, b.size
    )
    edges = [operand.ravel() for operand in tier1.operands("int32")]
    arrays = [
        np.concatenate([x, edge]).astype(np.int32) for x, edge in zip([near_multiples, b], edges, strict=True)
    ]
    for last_bit in (-1, 0, 1):
        outputs = EmulatedProject(tmp_path, last_bit=last_bit).run(arrays).outputs
        assert np.array_equal(outputs, op(*arrays))


@pytest.mark.long
def test_division_by_a_constant_is_exact_for_every_dividend():
    wide = "(a.astype(np.int32) * 63 + b)"
    results = {f"{wide} // {divisor}": "int32[W]" for divisor in (3, -7, 255, 1000, 65535, 2**30 + 1)}
    op = tier1.make_op({"a": "int16[W]", "b": "int8[W]"}, results)
    a, b = np.meshgrid(np.arange(-(2**15), 2**15, dtype=np.int16), np.arange(63, dtype=np.int8))
    assert wrong_outputs(op.compile("ascend"), [a.ravel(), b.ravel()]) == []


def test_types_beyond_tier_1_work_where_32_bits_are_enough():
    results = {
        "a.astype(np.int16).sum(-1) - 300": "int64[W]",
        "b.sum(-1).astype(np.int32)": "int32[W]",
        "(b.astype(np.int64) << (a & 63)).astype(np.int16)": "int16[W,3]",
        "c[1:] * c[:-1] + 3": "uint16[W-1]",
        "np.where(a > 99.5, 1.0, 0.25).astype(np.float32)": "float32[W,3]",
    }
    op = tier1.make_op({"a": "uint8[W,3]", "b": "int32[W,3]", "c": "uint16[W]"}, results)
    bits = np.random.default_rng(0).integers(0, 2**32, (5000, 3))
    assert (
        wrong_outputs(op.compile("ascend"), [bits.astype("u1"), bits.astype("i4"), bits[:, 0].astype("u2")])
        == []
    )


def test_one_kernel_serves_every_value_of_an_attribute():
    op = tier1.from_source(
        "@rs.op('Mix', {'x': 'int16[W]'}, {'y': 'int16[W]', 'z': 'float16[W]'})\n"
        "def mix(x, *, step=3, shifts=(1, 2), gain=0.5):\n"
        "    return x // step + (x >> shifts[0]) + (x << shifts[1]), x.astype(np.float16) * (gain + 1)\n"
    )
    x = tier1.edge_values("int16")
    for attrs in [{}, {"step": -7, "shifts": (15, 16), "gain": 1e5}, {"step": 0, "gain": float("nan")}]:
        assert wrong_outputs(op.compile("ascend", **attrs), [x]) == []

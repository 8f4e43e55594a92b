"""Every call of the allow-lists, in every dtype and rounding mode, against NumPy. One build serves a chip."""

import functools
import itertools

import numpy as np
import pytest

from rknn_sobel.ascend.chips import CHIPS
from rknn_sobel.ascend.emulator import EmulatedProject
from rknn_sobel.ascend.naming import c_type
from tests.ascend.emulator.projects import write_project

COUNT = 4096
KERNEL = """
#include "kernel_operator.h"
using namespace AscendC;
extern "C" void probe(GM_ADDR first, GM_ADDR second, GM_ADDR result, GM_ADDR, GM_ADDR tiling) {
    GET_TILING_DATA(sizes, tiling);
    GlobalTensor<uint8_t> x, x2, y;
    x.SetGlobalBuffer(first);
    x2.SetGlobalBuffer(second);
    y.SetGlobalBuffer(result);
    TPipe pipe;
    TBuf<> A, B, D, M;
    for (TBuf<>* buffer : (TBuf<>*[]){&A, &B, &D, &M}) pipe.InitBuffer(*buffer, 4 * n);
    DataCopy(A.Get<uint8_t>(), x, sizes.inputBytes);
    DataCopy(B.Get<uint8_t>(), x2, sizes.inputBytes);
    PipeBarrier<PIPE_ALL>();
    const auto m = M.Get<uint8_t>();
CASES
    PipeBarrier<PIPE_ALL>();
    DataCopy(y, D.Get<uint8_t>(), sizes.outputBytes);
}
"""
ROUNDINGS = {
    "NONE": np.rint,
    "RINT": np.rint,
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ROUND": lambda x: np.trunc(x + np.copysign(0.5, x)),
}
COMPARISONS = {
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
    "EQ": np.equal,
    "NE": lambda a, b: (a < b) | (a > b),  # false for a NaN
}
BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
BINARY |= {"Min": np.minimum, "Max": np.maximum, "And": np.bitwise_and, "Or": np.bitwise_or}
UNARY = {"Abs": np.abs, "Sqrt": np.sqrt, "Not": np.invert, "Relu": lambda a: np.maximum(a, 0)}
UNARY |= {
    "Exp": lambda a: np.exp(a.astype(float)).astype("f").astype(a.dtype),
    "Ln": lambda a: np.log(a.astype(float)).astype("f").astype(a.dtype),
}


@functools.cache
def operands(dtype):
    """Every pair of edge values, then random bits, then small numbers with ties among them."""
    rng = np.random.default_rng(1)
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        edges = [0, -0.0, 0.5, -1.5, 2.5, 255.5, np.inf, -np.inf, np.nan, info.max, info.min, info.tiny]
        edges += [info.smallest_subnormal, 65504, 65519, 65520, 2049, -2051, 32767.5, 2**31, 2**-25]
    else:
        info = np.iinfo(dtype)
        edges = [0, 1, -1, info.max, info.min, info.max - 1, 2049, -2051, 2**24 + 1, -(2**25) - 6]
    with np.errstate(all="ignore"):
        pairs = np.array(list(itertools.product(edges, repeat=2))).astype(dtype).T
        noise = np.frombuffer(rng.bytes(2 * 2048 * dtype.itemsize), dtype).reshape(2, -1)
        small = rng.integers(-1200, 1200, (2, COUNT)) / 4
    return np.concatenate([pairs, noise, small.astype(int if dtype.kind != "f" else float).astype(dtype)], 1)[
        :, :COUNT
    ]


def to_float(exact, dtype, mode):
    """Rounds by looking at the two neighbours, which is not how the core does it."""
    nearest = exact.astype(dtype)
    below = np.where(nearest > exact, np.nextafter(nearest, dtype.type(-np.inf)), nearest)
    above = np.where(nearest < exact, np.nextafter(nearest, dtype.type(np.inf)), nearest)
    inward, outward = np.where(exact < 0, above, below), np.where(exact < 0, below, above)
    odd = inward.view(f"u{dtype.itemsize}") % 2 == 1
    tie = exact - below == above - exact
    choices = {"FLOOR": below, "CEIL": above, "TRUNC": inward, "ODD": np.where(odd, inward, outward)}
    return {**choices, "ROUND": np.where(tie, outward, nearest)}.get(mode, nearest)


def cast(a, _, target, mode, chip):
    exact, target = a.astype(np.float64), np.dtype(target)
    if target.kind != "f":
        info = np.iinfo(target)
        return np.clip(np.nan_to_num(ROUNDINGS[mode](exact)), info.min, info.max).astype(target)
    if target == a.dtype:
        return ROUNDINGS[mode](exact).astype(target)
    if target == np.float16 and chip.cast_to_half_saturates:
        exact = np.clip(np.nan_to_num(exact), -65504, 65504)
    return to_float(exact, target, mode)


def shift_left(a, bits):
    shifted = (a.astype(np.int64) << bits).astype(a.dtype)
    sign = np.iinfo(a.dtype).min
    return (shifted & np.iinfo(a.dtype).max) | (a & a.dtype.type(sign))


def sums_of_even_blocks(a, _):
    lanes = a.reshape(-1, 4, 2, 32 // a.itemsize)[:16, :, 0].reshape(16, -1)[:, :32]
    while lanes.shape[1] > 1:
        lanes = lanes[:, ::2] + lanes[:, 1::2]
    return lanes


def extremes(a, _, find):
    """Each with its index, whose bits are stored as they are."""
    lanes = a.reshape(-1, 256 // a.itemsize)[:32, :50]
    index = find(lanes, axis=1)
    return np.stack([lanes[np.arange(32), index], index.astype(f"u{a.itemsize}").view(a.dtype)], 1)


def calls_of(chip):
    """Yields the source dtype, the C++ and the reference of each case."""

    def each(call, code, reference):
        return [(dtype, code, reference) for dtype in sorted(chip.calls.get(call, ())) if "64" not in dtype]

    def bits(function):
        return lambda a, b: np.packbits(function(a, b), bitorder="little")

    for call, f in BINARY.items():
        yield from each(call, f"{call}(d, a, b, n)", f)
        yield from each(f"{call}s", f"{call}s(d, a, T(-3), n)", lambda a, _, f=f: f(a, a.dtype.type(-3)))
    for call, f in UNARY.items():
        yield from each(call, f"{call}(d, a, n)", lambda a, _, f=f: f(a))
    for k in (0, 3, 16):
        yield from each("ShiftRight", f"ShiftRight(d, a, T({k}), n)", lambda a, _, k=k: a >> k)
        yield from each("ShiftLeft", f"ShiftLeft(d, a, T({k}), n)", lambda a, _, k=k: shift_left(a, k))
    for mode, f in COMPARISONS.items():
        row, tail = "EQ" if mode == "EQ" else "", f"CMPMODE::{mode}, n)"
        yield from each(f"Compare{row}", f"Compare(D.Get<uint8_t>(), a, b, {tail}", bits(f))
        with_one = bits(lambda a, _, f=f: f(a, 1))
        yield from each(f"Compares{row}", f"CompareScalar(D.Get<uint8_t>(), a, T(1), {tail}", with_one)
    for (source, target), modes in chip.casts.items():
        for mode in sorted(modes):
            code = f"Cast(D.Get<{c_type(target)}>(), a, RoundMode::CAST_{mode}, n)"
            yield source, code, functools.partial(cast, target=target, mode=mode, chip=chip)

    def mask(b, period=COUNT):
        return np.resize(np.unpackbits(b.view(np.uint8), bitorder="little")[:period], COUNT)

    select = "Select(d, B.Get<uint8_t>(), a, {}, SELMODE::VSEL_{}, n)".format
    yield from each("Select", select("b", "TENSOR_TENSOR_MODE"), lambda a, b: np.where(mask(b), a, b))
    yield from each("Select", select("T(7)", "TENSOR_SCALAR_MODE"), lambda a, b: np.where(mask(b), a, 7))
    yield from each(
        "Select", select("b", "CMPMASK_SPR"), lambda a, b: np.where(mask(b, 256 // a.itemsize), a, b)
    )
    yield from each("Duplicate", "Duplicate(d, T(9), n)", lambda a, _: np.full_like(a, 9))
    counting = "CreateVecIndex(d, T(-2048), n)"
    yield from each("CreateVecIndex", counting, lambda a, _: np.arange(-2048, 2048).astype(a.dtype))
    gather = "auto i = M.Get<int32_t>(); CreateVecIndex(i, 0, 64); Muls(i, i, int(3 * sizeof(T)), 64); "
    gather += "Gather(d, a, M.Get<uint32_t>(), 5 * sizeof(T), 64)"
    yield from each("Gather", gather, lambda a, _: a[5::3][:64])
    yield from each("WholeReduceSum", "WholeReduceSum(d, a, 32, 16, 1, 2, 8)", sums_of_even_blocks)
    for word, find in (("Min", np.argmin), ("Max", np.argmax)):
        reference = functools.partial(extremes, find=find)
        yield from each(f"WholeReduce{word}", f"WholeReduce{word}(d, a, 50, 32, 1, 1, 8)", reference)
    yield from each("DataCopyLocal", "DataCopy(d, a, n)", lambda a, _: a)
    yield from each(
        "TransposeBlock",
        "Transpose(a, a); Or(D.Get<int16_t>(), A.Get<int16_t>(), A.Get<int16_t>(), 256)",
        lambda a, _: a[:256].reshape(16, 16).T,
    )
    transpose = "Transpose(d, a, m, {{2, 3, 4, 16, TransposeType::TRANSPOSE_{}}})".format
    yield from each(
        "Transpose", transpose("NHWC2NCHW"), lambda a, _: a[:384].reshape(2, 64, 3).swapaxes(1, 2)
    )
    yield from each(
        "Transpose", transpose("NCHW2NHWC"), lambda a, _: a[:384].reshape(2, 3, 64).swapaxes(1, 2)
    )
    yield from each("DataCopyPad", PADDED_ROWS, padded_rows)
    rows = "DataCopy(d, x.ReinterpretCast<T>(), DataCopyParams{3, 2, 1, 0})"
    yield from each(
        "DataCopy", rows, lambda a, _: a.view(np.uint8)[:288].reshape(3, 96)[:, :64].copy().view(a.dtype)
    )


PADDED_ROWS = "DataCopyPad(d, x.ReinterpretCast<T>()[1], {3, 3 * sizeof(T), 2 * sizeof(T), 0, 0}, "
PADDED_ROWS += "DataCopyPadExtParams<T>{true, 2, 1, T(9)})"


def padded_rows(a, _):
    rows = a[1:16].reshape(3, 5)[:, :3]
    return np.pad(rows, [(0, 0), (2, 32 // a.itemsize - 5)], constant_values=9)


def build(folder, chip, cases, **options):
    lines = [
        f"if (TILING_KEY_IS({key})) {{ using T = {c_type(dtype)}; "
        f"const auto a = A.Get<T>(), b = B.Get<T>(), d = D.Get<T>(); {code}; }}"
        for key, (dtype, code, _) in enumerate(cases)
    ]
    kernel = f"constexpr int n = {COUNT};" + KERNEL.replace("CASES", "\n".join(lines))
    return EmulatedProject(write_project(folder, kernel), chip.soc, **options)


def results(project, cases):
    for key, (dtype, code, reference) in enumerate(cases):
        a, b = (np.ascontiguousarray(row) for row in operands(dtype))
        with np.errstate(all="ignore"):
            expected = np.ravel(reference(a, b))
        [raw] = project.run(
            [a.view(np.uint8), b.view(np.uint8)], {"case": key, "size": expected.nbytes}
        ).outputs
        yield f"{code} in {dtype}", raw.view(expected.dtype), expected


@pytest.mark.parametrize("soc", CHIPS)
def test_every_allowed_call_computes_what_numpy_does(tmp_path, soc):
    cases = list(calls_of(CHIPS[soc]))
    assert len(cases) > 150
    for name, actual, expected in results(build(tmp_path, CHIPS[soc], cases), cases):
        np.testing.assert_array_equal(actual, expected, name)


@pytest.mark.parametrize("step", [-1, 1])
def test_last_bit_moves_only_the_calls_that_a_chip_may_round_wrongly(tmp_path, step):
    chip = CHIPS["kirinx90"]
    cases = [case for case in calls_of(chip) if case[1].startswith(("Div", "Sqrt", "Exp", "Ln", "Mul("))]
    for name, actual, expected in results(build(tmp_path, chip, cases, last_bit=step), cases):
        ordinary = np.isfinite(expected) & (expected != 0) & (abs(expected.astype(float)) < 60000)
        bits = f"i{expected.itemsize}"
        moved = (actual.view(bits) - expected.view(bits))[ordinary]
        assert set(moved) == {0 if name.startswith("Mul") else step}, name

"""What the CPU button computes is the spec, since the NPU's result is judged by it."""

import ctypes
import hashlib

import numpy as np
import pytest

from tests import tier1
from tests.ascend.app.phone import run, write_sources


def compute(folder, op, arrays, attrs=None):
    shapes = [array.shape for array in arrays]
    source, library = write_sources(folder, op, shapes, attrs) / "cpu_op.cpp", folder / "cpu_op.so"
    checks = ["-Wall", "-Werror", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    run("g++", "-std=c++17", "-ffp-contract=off", *checks, "-shared", "-fPIC", source, "-o", library)
    outputs = [np.empty(s, t.dtype) for t, s in zip(op.outputs, op.output_shapes(shapes, attrs), strict=True)]
    pointers = [(ctypes.c_void_p * len(side))(*(a.ctypes.data for a in side)) for side in (arrays, outputs)]
    ctypes.CDLL(str(library)).ComputeOnCpu(*pointers)
    return outputs


def wrong_outputs(folder, op, arrays, attrs=None):
    with np.errstate(all="ignore"):
        pairs = zip(op.evaluate(arrays, attrs), compute(folder, op, arrays, attrs), strict=True)
    return [at for at, (expected, actual) in enumerate(pairs) if op.mismatches(expected, actual).any()]


def test_sobel_gives_the_golden_hash(tmp_path):
    [y] = compute(tmp_path, tier1.SOBELS[0], [tier1.golden_input()])
    assert hashlib.sha256(y).hexdigest() == tier1.GOLDEN_SHA256


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "float16", "float32"])
def test_every_exact_operation(tmp_path, dtype):
    cases = tier1.cases(dtype)
    assert [
        str(cases[at]) for at in wrong_outputs(tmp_path, tier1.packed(cases), tier1.operands(dtype))
    ] == []


def test_slices_pads_and_tables(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (2, 9, 11, 3), np.uint8)
    assert wrong_outputs(tmp_path, tier1.packed_moves(), [x]) == []


def test_attributes_scalars_functions_and_names_that_cpp_has(tmp_path):
    op = tier1.from_source(
        "@rs.op('Names', inputs={'inputs': 'float32[int,half]', 'v0': 'uint8[]'},\n"
        "       outputs={'float': 'float32[int,half]', 'i0': 'float16[]'}, rtol=1e-5)\n"
        "def names(inputs, v0, *, gain=1.0, taps=(1, 2)):\n"
        "    lut = np.array([-np.inf, np.nan, *range(254)], np.float16)\n"
        "    return np.tanh(inputs) * gain + np.log(np.exp(inputs) + taps[1]), lut[v0]\n"
    )
    arrays = [np.linspace(0, 3, 35, dtype=np.float32).reshape(5, 7), np.array(0, np.uint8)]
    assert wrong_outputs(tmp_path, op, arrays, {"gain": 0.1, "taps": (4, 7)}) == []


def test_scans_and_reductions_over_axes_too_long_to_unroll(tmp_path):
    results = {"x.max(-1)": "int16[H,9]", "x.min((1, 2))": "int16[H]", "x.sum(2, np.int32)": "int32[H,9]"}
    results |= {f"x.cumsum({axis}, np.int32)": "int32[H,9,200]" for axis in (0, 2)}
    x = np.random.default_rng(0).integers(-30000, 30000, (3, 9, 200), np.int16)
    assert wrong_outputs(tmp_path, tier1.make_op({"x": "int16[H,9,200]"}, results), [x]) == []

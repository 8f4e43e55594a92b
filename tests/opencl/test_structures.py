"""Each kind of kernel, at sizes on both sides of its vectors, groups and parts."""

import hashlib

import numpy as np
import pytest

from rknn_sobel import opencl
from rknn_sobel.graph import Wire, trace
from tests import tier1, tier2
from tests.opencl.common import DEVICE_TYPES, build, wrong_outputs

each_device_type = pytest.mark.parametrize("device_type", DEVICE_TYPES)
each_sobel = pytest.mark.parametrize("op", tier1.SOBELS, ids=lambda op: op.name)


# oclgrind runs these in the GPU's shape every time.
@pytest.mark.parametrize("device_type", ["cpu", pytest.param("gpu", marks=pytest.mark.long)])
@pytest.mark.parametrize("name", tier2.SPECS)
def test_structure(name, device_type):
    calls = [[tier2.noise(shape)] for shape in [*tier2.SHAPES, (2, 6, 4133)]]
    assert wrong_outputs(tier2.make(name), calls, device_type) == []


@each_device_type
def test_moves(device_type):
    calls = [[tier2.noise((*shape, 3), np.uint8)] for shape in [*tier2.SHAPES, (1, 3, 3)]]
    assert wrong_outputs(tier1.packed_moves(), calls, device_type, tier1.MOVES) == []


@each_device_type
def test_the_golden_hash(device_type):
    y = build(tier1.SOBELS[0], device_type)(tier1.golden_input())
    assert hashlib.sha256(y.tobytes()).hexdigest() == tier1.GOLDEN_SHA256


@each_device_type
@each_sobel
def test_sobels_at_every_small_size(op, device_type):
    shapes = [
        (1 + size % 2, *sides, 3) for size in range(3, 71) for sides in ((size, 73 - size), (size, size))
    ]
    calls = [[tier2.noise(shape, np.uint8) // 8 + 100] for shape in shapes]
    assert wrong_outputs(op, calls, device_type) == []


@each_sobel
@pytest.mark.parametrize("wire", [None, Wire(), Wire(frozenset("x"))])
def test_a_stencil_is_one_kernel_with_no_scratch(op, wire):
    program = opencl.generate(trace(op, wire=wire))
    assert len(program.launches) == 1 and not program.scratch


@each_device_type
def test_an_index_from_data_is_clamped(device_type):
    op = tier1.make_op({"x": "float32[H,W]", "at": "int64[K]"}, {"x[:, at]": "float32[H,K]"})
    x, at = tier2.noise((3, 5), np.float32), np.array([0, 4, -1, -5, 5, -6, 2**40, -(2**62), 2**31])
    assert np.array_equal(build(op, device_type)(x, at), x[:, [0, 4, 4, 0, 4, 0, 4, 0, 4]])


@each_device_type
def test_a_long_float_sum_stays_accurate(device_type):
    sums = ["x.sum(1)", "(x * x.max(1, keepdims=True)).sum(1)"]
    op = tier1.make_op({"x": "float32[H,W]"}, dict.fromkeys(sums, "float32[H]"), rtol=1e-5)
    assert wrong_outputs(op, [[np.full((2, 1_000_003), 0.1, np.float32)]], device_type) == []


def test_a_float_sum_down_columns_is_in_numpy_s_order():
    op = tier1.make_op({"x": "float32[H,W]"}, {"(x / 7).sum(0)": "float32[W]"})
    assert wrong_outputs(op, [[tier2.noise((500, 21), np.float32)]], "cpu") == []

"""Updates that collide, and ranks with ties."""

import numpy as np
import pytest

from rknn_sobel.spec.signature import evaluate_shape
from tests import tier1
from tests.opencl import specs
from tests.opencl.common import DEVICE_TYPES, build, program_of, wrong_outputs

each_device_type = pytest.mark.parametrize("device_type", DEVICE_TYPES)


@each_device_type
def test_colliding_updates_give_numpy_s_bytes_and_those_out_of_range_are_dropped(device_type):
    assert wrong_outputs(specs.scatters, map(specs.scatter_inputs, (1, 100_003)), device_type) == []
    at, v = specs.scatter_inputs(50)
    wild = np.int32([9, -10, 2**31 - 1, -(2**31), 2**30])
    actual = build(specs.scatters, device_type)(np.concatenate([at, wild]), np.concatenate([v, v[:5]]))
    same = [np.array_equal(a, b) for a, b in zip(actual, specs.scatters(at, v), strict=True)]
    assert same == [True, True, True, False, True, True, True]  # the histogram wraps its indices


@each_device_type
def test_a_histogram_is_shared_out(device_type):
    op = tier1.make_op({"x": "uint8[L]"}, {"np.bincount(x, minlength=256)": "int64[256]"})
    program = program_of(op, device_type)
    (work,) = (launch.work[device_type] for launch in program.launches if launch.arguments[0].kind == "input")
    assert evaluate_shape(work.global_size, {"L": 10**6})[0] > 10 * work.local_size[0]
    assert "local uint" in program.kernels


@each_device_type
def test_sorts_are_stable_from_either_end(device_type):
    shapes = [(3, 5), (200, 6), (5, 8), (5, 33), (2, 511), (1, 100_003)]
    assert wrong_outputs(specs.sorts, [[specs.ties(shape)] for shape in shapes], device_type) == []

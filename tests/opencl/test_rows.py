"""A row's reductions in one kernel, through local memory."""

import numpy as np
import pyopencl as cl
import pytest

import rknn_sobel as rs
from rknn_sobel import opencl
from rknn_sobel.graph import trace_for
from tests import tier1
from tests.opencl import specs
from tests.opencl.common import DEVICE_TYPES, program_of, wrong_outputs

MEAN = "x.mean(-1, keepdims=True)"
ONE_KERNEL = {
    "(e := np.exp(x - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)": "float32[B,T,D]",
    "(s := x - x.max(-1, keepdims=True)) - np.log(np.exp(s).sum(-1, keepdims=True))": "float32[B,T,D]",
    f"(x - {MEAN}) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * g + g": "float32[B,T,D]",
    "x * (1 / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)) * g": "float32[B,T,D]",
    "x.argmax(-1)": "int64[B,T]",
}


@pytest.mark.parametrize("text", ONE_KERNEL)
def test_it_is_one_kernel_with_no_scratch(text):
    inputs = {"x": "float32[B,T,D]", "g": "float32[D]"}
    program = program_of(tier1.make_op(inputs, {text: ONE_KERNEL[text]}, atol=1e-5, rtol=1e-4))
    assert len(program.launches) == 1 and not program.scratch and "local float" in program.kernels


def test_so_is_the_built_in_instance_normalization():
    op = rs.load_op("InstanceNormalization")
    assert len(opencl.generate(trace_for(op, None, op.example)).launches) == 1


@pytest.mark.parametrize("device_type", DEVICE_TYPES)
def test_rows_of_any_length(device_type):
    shapes = [(1, 1), (300, 3), (5000, 17), (70, 33), (9, 255), (3, 1025), (9, 70001)]
    calls = [[specs.normal(shape)] for shape in shapes] + [[specs.ties((40, 3))]]
    with np.errstate(all="ignore"):
        assert wrong_outputs(specs.norms, calls, device_type) == []


@pytest.mark.parametrize("group", [6, 200])
def test_any_work_group_will_do(monkeypatch, group):
    enqueue = cl.enqueue_nd_range_kernel
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda q, k, *_: enqueue(q, k, (2 * group,), (group,)))
    calls = [[specs.normal(shape)] for shape in [(301, 5), (11, 70), (7, 1500)]]
    assert len(program_of(specs.norms).launches) == 1
    assert wrong_outputs(specs.norms, calls, "gpu") == []


def test_a_few_long_rows_are_split_into_parts():
    program = program_of(specs.norms)
    assert program.for_sizes({"R": 100, "L": 10**6}) is program.for_sizes({"R": 2, "L": 1000}) is program
    assert len(program.for_sizes({"R": 2, "L": 10**6}).launches) > 1
    fixed = program_of(tier1.make_op({"x": "int32[2,1000000]"}, {"x.max(1)": "int32[2]"}))
    assert len(fixed.launches) == 2 and not fixed.large


def test_a_mean_down_columns_is_one_kernel():
    op = tier1.make_op({"x": "float32[N,C,L]"}, {"x.mean(1)": "float32[N,L]"})
    assert len(program_of(op).launches) == 1
    assert wrong_outputs(op, [[specs.normal((3, 70, 21))]], "cpu") == []


def test_a_float_product_is_in_numpy_s_order():
    op = tier1.make_op({"x": "float32[R,L]"}, {"(1 + x / 8).prod(1)": "float32[R]"})
    assert wrong_outputs(op, [[specs.normal((19, 300))]], "cpu") == []

"""Loops inside one kernel, and loops that the host repeats."""

import pytest

from rknn_sobel.opencl import generator
from rknn_sobel.spec.signature import evaluate_shape
from tests import tier1
from tests.opencl import specs
from tests.opencl.common import program_of, wrong_outputs

IIR = tier1.from_source(
    "@rs.op('Iir', {'x': 'float32[T,D]'}, {'y': 'float32[T,D]'})\n"
    "def iir(x):\n"
    "    y = x.copy()\n"
    "    for t in range(1, len(x)):\n"
    "        y[t] = y[t - 1] * 0.5 + x[t]\n"
    "    return y\n"
)
CALLS = [[specs.normal(shape)] for shape in [(1, 1), (1, 9), (2, 3), (7, 37), (5, 700)]]


# oclgrind runs these in the GPU's shape every time.
@pytest.mark.parametrize("device_type", ["cpu", pytest.param("gpu", marks=pytest.mark.long)])
@pytest.mark.parametrize("op", [specs.recurrences, specs.greedy], ids=lambda op: op.name)
def test_in_one_kernel(op, device_type):
    assert not program_of(op).loops
    assert wrong_outputs(op, CALLS, device_type) == []


@pytest.mark.parametrize("op", [specs.recurrences, specs.greedy], ids=lambda op: op.name)
def test_from_the_host(monkeypatch, op):
    monkeypatch.setattr(generator, "whole_loop", lambda *_: None)
    assert program_of(op).loops
    assert wrong_outputs(op, CALLS, "cpu") == []


def test_independent_columns_get_a_work_item_each():
    launch = program_of(IIR).launches[1]
    assert evaluate_shape(launch.work["gpu"].global_size, {"T": 9, "D": 640}) == (640, 1, 1)


def test_a_round_costs_a_row():
    sizes = {"T": 1000, "D": 2**16}
    program = program_of(IIR).for_sizes(sizes)
    (loop,) = program.loops
    assert all(program.launches[at].work["gpu"].global_size[0].names == {"D"} for at in loop.launches)
    assert len(list(program.order(sizes))) == 999 * len(loop.launches) + 2

"""Run by test_oclgrind.py, inside oclgrind. Prints each wrong result, then how many ops ran."""

import sys

import numpy as np

import rknn_sobel as rs
from rknn_sobel.opencl import devices, helpers
from tests import tier1, tier2
from tests.opencl import specs
from tests.opencl.common import wrong_outputs

ODD_SHAPES = [(2, 11, 19), (1, 7, 7)]


def images(channels, dtype):
    return [[tier2.noise((*shape, *channels), dtype)] for shape in ODD_SHAPES]


def stencils():
    sizes = [(1, 3, 3, 3), (2, 37, 5, 3), (1, 5, 69, 3)]
    for op in tier1.SOBELS:
        yield op, [[tier2.noise(size, np.uint8)] for size in sizes]
    yield tier1.packed_moves(), images([3], np.uint8)


def structures():
    for name in tier2.SPECS:
        yield tier2.make(name), images([], np.int32)
    yield tier2.make("sum of rows"), [[tier2.noise((1, 3, 1031))]]
    grid = np.random.default_rng(0).choice(np.float32([-1, 0.3, 1, 7, -1e30, np.inf, np.nan]), (2, 3, 5, 2))
    yield rs.load_op("GridSample"), [[tier2.noise((2, 3, 5, 7), np.float32), grid]]


def teams():
    yield specs.norms, [[specs.normal(shape)] for shape in [(5, 3), (2, 277)]]
    yield specs.scatters, [specs.scatter_inputs(67)]
    yield specs.sorts, [[specs.ties(shape)] for shape in [(9, 7), (2, 75)]]
    yield specs.recurrences, [[specs.normal(shape)] for shape in [(1, 3), (4, 37)]]
    yield specs.greedy, [[specs.normal((3, 70))]]


def operations():
    for dtype in tier1.DTYPES:
        pair = [x.ravel()[::13][:301].reshape(7, 43) for x in tier1.operands(dtype)]
        yield tier1.packed(tier1.cases(dtype)), [pair]
        if dtype in tier1.FLOATS:
            yield tier1.packed(tier1.cases(dtype, tier2.CURVES), **tier1.TOLERANCES[dtype]), [pair]


def main(group, device_type, *sabotage):
    assert "Oclgrind" in devices.choose_device().name
    if sabotage:
        families = [(pattern, text.replace(*sabotage)) for pattern, text in helpers._families()]
        helpers._families = lambda: families
    jobs = list(globals()[group]())
    for op, calls in jobs:
        for line in wrong_outputs(op, calls, device_type):
            print(line)
    print(len(jobs), "ops ran")


if __name__ == "__main__":
    main(*sys.argv[1:])

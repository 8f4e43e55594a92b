"""The opencl plugin, on the OpenCL device that this machine has, with a spy in front of the driver."""

import os
import re

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, standin
from rknn_sobel.rknn.plugin import LEFT_TO_CPU, build_plugin
from rknn_sobel.rknn.runtime.ffi import abi, ffi, open_library
from tests.rknn.plugin.common import tint
from tests.rknn.specs import pixels

FRAMES = 3


@pytest.fixture
def watch(spy):
    """Runs some frames, which must be right and leave no object. Gives launches, imports and the log."""

    def run(mali, fail=""):
        environment = {**os.environ, "LD_PRELOAD": spy(mali), "SPY_FAIL": fail}
        model = rs.one_node_model(tint, [(1, 9, 37, 3)], {"gain": 3}, offset=68)
        host = board.Board(model, standin.library(), [build_plugin(tint, "opencl")], environment=environment)
        for x in pixels(FRAMES, 1, 9, 37, 3):
            np.testing.assert_array_equal(host.run(x)[0], tint(x, gain=3))
        log = host.close()
        launches, imports, left = map(int, re.findall(r"-?\d+", log.splitlines()[-1]))
        assert left == 0
        return launches, imports, log

    return run


def test_the_op_describes_its_kernel():
    op = open_library(build_plugin(tint, "opencl")).get_custom_op()
    source = ffi.string(op.cl_kernel_source)
    assert (op.target, op.cl_source_size) == (abi.RKNN_TARGET_TYPE_GPU, len(source) + 1)
    assert b"void " + ffi.string(op.cl_kernel_name) + b"(" in source
    assert not op.compute_native


@pytest.mark.parametrize(
    ("mali", "fail", "imports"),
    [(False, "", 0), (True, "", 2 * FRAMES), (True, "clImportMemoryARM", 0), (False, "local size", 0)],
    ids=["virt_addr", "imported", "import refused", "work-group refused"],
)
def test_the_kernel_runs_at_the_tensors_offset(watch, mali, fail, imports):
    *counts, log = watch(mali, fail)
    assert counts == [FRAMES, imports]
    assert LEFT_TO_CPU not in log


@pytest.mark.parametrize("call", ["clCreateBuffer", "clEnqueueNDRangeKernel"])
def test_the_cpu_takes_over_from_a_gpu_that_fails_and_says_so_once(watch, call):
    launches, _, log = watch(False, call)
    assert launches == 0
    assert log.splitlines()[:-1] == [
        f"cstTint:tint0: the GPU cannot run this node ({call} failed with error -5), {LEFT_TO_CPU}."
    ]

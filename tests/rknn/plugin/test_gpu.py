"""The opencl plugin, on the OpenCL device that this machine has, with a spy in front of the driver."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel import opencl
from rknn_sobel.graph import Wire, trace
from rknn_sobel.rknn import board, standin
from rknn_sobel.rknn.plugin import LEFT_TO_CPU, build_plugin
from rknn_sobel.rknn.runtime.ffi import abi, ffi, open_library
from tests.rknn.plugin.common import HOSTS, gcc, tint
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


@rs.op("Smooth", inputs={"x": "float32[T,D]"}, outputs={"y": "float32[T,D]"})
def smooth(x):
    y = x - x.max(1, keepdims=True)
    for t in range(1, len(x)):
        for earlier in range(t - 1):
            y[t] += y[earlier] * 0.25
        y[t] *= 0.5
    return y


@pytest.mark.parametrize(("fail", "width"), [("", 300), ("local size", 300), ("", 70001)])
def test_loops_and_rows_run_in_one_kernel_each_or_from_the_host_when_large(spy, fail, width):
    environment = {**os.environ, "LD_PRELOAD": spy(False), "SPY_FAIL": fail}
    x = np.random.default_rng(0).standard_normal((4, width), np.float32)
    model = rs.one_node_model(smooth, [x.shape], offset=68)
    host = board.Board(model, standin.library(), [build_plugin(smooth, "opencl")], environment=environment)
    np.testing.assert_array_equal(host.run(x)[0], smooth(x))
    sizes = {"T": 4, "D": width}
    program = opencl.generate(trace(smooth, wire=Wire())).for_sizes(sizes)
    assert len(program.loops) == (2 if width > 300 else 0)
    assert host.close().endswith(f" {len(list(program.order(sizes)))} launches, 0 imports, 0 objects left\n")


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


def test_the_plugin_uses_the_runtimes_library_and_not_another_that_the_host_links(spy, tmp_path):
    (tmp_path / "other.c").write_text("#include <stdlib.h>\nint clFinish(void *queue) { abort(); }")
    other = gcc(tmp_path / "other.so", "-shared", "-fPIC", tmp_path / "other.c")
    environment = {**os.environ, "LD_PRELOAD": f"{other} {spy(False)}"}
    x = pixels(1, 9, 37, 3)
    result = board.run_host(
        rs.one_node_model(tint, [x.shape]), [build_plugin(tint, "opencl")], [x], "host", environment
    )
    np.testing.assert_array_equal(result.outputs[0], tint(x))
    assert result.log.endswith("spy: 1 launches, 0 imports, 0 objects left\n")


def test_opencl_after_fork_is_an_error_and_the_parent_goes_on():
    script = """
import os, signal, numpy as np, rknn_sobel as rs
from rknn_sobel.rknn.runtime.ffi import ffi
from tests.rknn.plugin.common import tint
x = np.ones((1, 9, 37, 3), np.uint8)

def opened():
    session = rs.Session(rs.one_node_model(tint, [x.shape]))
    rs.register(session, tint, backend="opencl")
    return session

def from_c():
    with session.context() as context:
        session.runtime.call("rknn_run", context, ffi.NULL)

kernel, session = tint.compile("opencl"), opened()
kernel(x), session.run(x)
for call in (lambda: kernel(x), lambda: tint.compile("opencl")(x), lambda: session.run(x), opened, from_c):
    if os.fork() == 0:
        signal.alarm(60)
        try:
            call()
        except rs.RunError as error:
            print("before this process was forked" in str(error), flush=True)
        session.close()
        os._exit(0)
    assert os.wait()[1] == 0
print(np.array_equal(kernel(x), session.run(x)[0]))
"""
    said = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=HOSTS.parents[3], timeout=300
    )
    assert said.split() == ["True"] * 6

"""The plugins as ``build`` makes them, in a plain C host."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, elf
from rknn_sobel.rknn.plugin import BACKENDS, LEFT_TO_CPU, build_plugin
from tests.rknn.plugin.common import SOBEL, tint
from tests.rknn.specs import GOLDEN, golden_input, pixels, sha256_as_uint8


def in_c_host(op, backend, x, attrs=None, output=None, arch="host", **environment):
    model = rs.one_node_model(op, [x.shape], attrs, output and [output], offset=32)
    if backend == "opencl":
        environment = dict(os.environ)  # PoCL needs a linker and a cache; the others run with no variables
    result = board.run_host(model, [build_plugin(op, backend, arch)], [x], arch, environment)
    assert LEFT_TO_CPU not in result.log
    return result.outputs[0]


def planar(x):
    return x.transpose(0, 3, 1, 2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("arrange", "output"),
    [
        (lambda x: x, (1, 1, 761, 1022)),
        (lambda x: x[0], (1, 761, 1022)),
        (lambda x: x[0], (761, 1022)),
        (planar, (1, 1, 761, 1022)),
    ],
    ids=["NHWC", "HWC", "HWC to HW", "NCHW"],
)
def test_the_golden_hash_in_every_layout(backend, arrange, output):
    assert sha256_as_uint8(in_c_host(SOBEL, backend, arrange(golden_input()), output=output)) == GOLDEN


@pytest.mark.parametrize(
    ("arch", "core"), [("aarch64", "cortex-a76"), ("aarch64", "cortex-a53"), ("armhf", "cortex-a7")]
)
def test_the_golden_hash_under_qemu(arch, core):
    """The A76 has float16 arithmetic, and the A53 has none."""
    assert sha256_as_uint8(in_c_host(SOBEL, "cpu", golden_input(), arch=arch, QEMU_CPU=core)) == GOLDEN


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_spec_with_an_attribute_in_every_layout(backend):
    x = pixels(1, 9, 37, 3)
    y = tint(x, gain=-5)
    for given, wanted in [(x, y), (x[0], y[0]), (planar(x), y), (x, planar(y)), (planar(x), planar(y))]:
        np.testing.assert_array_equal(in_c_host(tint, backend, given, {"gain": -5}, wanted.shape), wanted)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "armhf"])
def test_it_exports_two_names_and_needs_only_glibc_2_17(backend, arch):
    plugin = build_plugin(SOBEL, backend, arch)
    assert elf.library_arch(plugin.read_bytes(), "", "") == arch
    table = subprocess.check_output(["readelf", "--dyn-syms", "--dynamic", "--wide", plugin], text=True)
    symbols = [line.split() for line in table.splitlines() if re.search(" (GLOBAL|WEAK) ", line)]
    assert {fields[7] for fields in symbols if fields[6] != "UND"} == {"get_custom_op", "get_rknn_custom_op"}
    assert all("@GLIBC_" in fields[7] for fields in symbols if fields[6] == "UND" and fields[4] != "WEAK")
    assert max(map(int, re.findall(r"@GLIBC_2\.(\d+)", table))) <= 17
    needed = re.findall(r"Shared library: \[(lib\w+|ld)", table)
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libdl", "libpthread", "ld"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_finding_a_plugin_in_the_cache_imports_no_compiler(backend):
    script = f"""
import sys, rknn_sobel as rs
from rknn_sobel.rknn.plugin import build_plugin
plugin = build_plugin(rs.load_op("SobelCustom"), {backend!r})
print(plugin, *{{"rknn_sobel.cpu.source", "jinja2", "pyopencl"}} & set(sys.modules))
"""
    plugin = build_plugin(SOBEL, backend)
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{plugin}\n"

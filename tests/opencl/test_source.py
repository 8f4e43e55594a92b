"""The generated text: that it is current, readable, and safe from a spec's names."""

import contextlib
import re
import runpy
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest

import rknn_sobel as rs
from rknn_sobel import api, opencl
from rknn_sobel.graph import Wire, trace
from rknn_sobel.opencl.devices import choose_device
from rknn_sobel.opencl.values import swizzle
from tests import tier1
from tests.opencl.common import wrong_outputs

ROOT = Path(__file__).parents[2]
SHIPPED = {path.name: path.read_text() for path in (ROOT / "cl" / "ops").glob("*.cl")}


@pytest.fixture(scope="module")
def built_in_sources():
    """The program of each built-in op that can be traced."""
    found = []
    for op in api.builtin_ops().values():
        with contextlib.suppress(rs.UnsupportedError):
            found.append(opencl.generate(trace(op, backend="opencl")).source)
    return found


def kernel_names(source, options=""):
    program = cl.Program(cl.Context([choose_device()]), source).build(f"{opencl.BUILD_OPTIONS} {options}")
    return set(program.kernel_names.split(";"))


def test_the_shipped_kernels_are_current():
    current = runpy.run_path(str(ROOT / "scripts" / "update_cl.py"))["sources"]()
    stale = [name for name in current | SHIPPED if current.get(name) != SHIPPED.get(name)]
    assert "SobelCustom.cl" in current and not stale, "Run: python scripts/update_cl.py"


def test_no_source_needs_fp16_or_a_pragma(built_in_sources):
    for text in [*(path.read_text() for path in (ROOT / "cl").rglob("*.cl")), *built_in_sources]:
        code = re.sub(r"//.*|#pragma OPENCL EXTENSION cl_khr_fp64.*", "", text)
        assert not re.search(r"\bhalf\d*\b|fp16|pragma", code), text.splitlines()[0]


def test_a_kernel_has_the_spec_s_names_and_lines(built_in_sources):
    source = SHIPPED["SobelCustom.cl"]
    assert all(f"const float4 {name} = " in source for name in ("gray", "dx", "dy", "magnitude"))
    assert re.search(r"// sobel_custom.py:\d+: magnitude = np.abs\(dx\) \+ np.abs\(dy\)\n", source)
    assert max(len(line) for text in built_in_sources for line in text.splitlines()) <= 120


def test_names_and_comments_cannot_break_the_code():
    op = tier1.from_source(
        "@rs.op('get', inputs={'kernel': 'float32[NAN,M_PI]', 'zero': 'float32[NAN,M_PI]'},\n"
        "       outputs={'global_id': 'float32[NAN,M_PI]'})\n"
        "def f(kernel, zero, *, half=2.5, int4=3):\n"
        "    größe = kernel * half  # */ rs_nothing( ??/\n"
        "    float4 = größe + \\\n        zero\n"
        "    rs_keep_float16 = floor = float4 * int4\n"
        "    __constant = 名前 = np.floor(floor) - rs_keep_float16\n"
        "    share = uint = __constant + 名前\n"
        "    return share * uint\n"
    )
    assert wrong_outputs(op, [tier1.operands("float32", denormals=False)], "cpu", half=0.3, int4=-7) == []


def test_programs_share_one_source():
    graphs = [trace(tier1.SOBELS[0], wire=Wire(planar)) for planar in (frozenset(), frozenset("x"))]
    programs = [opencl.generate(graph, f"v{at}_") for at, graph in enumerate(graphs)]
    names = kernel_names(opencl.combined_source(programs))
    assert names == {"v0_SobelCustom_to_y", "v1_SobelCustom_to_y", opencl.ENTRY_KERNEL}


def test_without_float64_the_other_kernels_still_build():
    wide = tier1.make_op({"a": "int32[W]"}, {"np.sqrt(a) / a": "float64[W]"})
    programs = [opencl.generate(trace(op)) for op in (wide, tier1.SOBELS[1])]
    source = "#undef cl_khr_fp64\n#define double no_such_type\n" + opencl.combined_source(
        programs, entry=False
    )
    assert kernel_names(source.replace("double4", "double")) == {"Sobel8_to_y"}


@pytest.mark.parametrize(
    ("picks", "text"),
    [
        ([4, 5, 6, 7], "b"),
        ([3, 2, 1, 0], "a.s3210"),
        (np.arange(4) * 3, "(int4)(a.s03, b.s2, c.s1)"),
        ([0, 1, 2, 3, 4, 8, 9, 10], "(int8)(a.s0123, a.s4, b.s012)"),  # no vector has five lanes
    ],
)
def test_swizzle(picks, text):
    assert swizzle("abc", list(picks), "int").text == text

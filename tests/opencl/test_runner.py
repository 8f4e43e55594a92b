"""Choosing a device, moving arrays to it, and what is said when that fails."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import rknn_sobel as rs
from rknn_sobel.errors import BuildError, InputError, RunError, UnsupportedError
from rknn_sobel.graph import trace
from rknn_sobel.opencl import devices, runner
from tests import tier1, tier2
from tests.opencl.common import build

SOBEL = tier1.SOBELS[1]
# It has a table and a scratch buffer.
LOOKUP = tier1.make_op(
    {"a": "uint8[H,W]", "b": "uint8[H,W]"},
    {"np.arange(256, dtype=np.int32)[::-1][a] - b.max(0)": "int32[H,W]"},
)


def fake_device(name, kind, extensions=""):
    platform = SimpleNamespace(name="Fake")
    return SimpleNamespace(
        name=name, type=kind, platform=platform, extensions=extensions, host_unified_memory=1
    )


@pytest.fixture
def three_devices(monkeypatch):
    kinds = {"Xeon 2": cl.device_type.CPU, "Mali-G610": cl.device_type.GPU, "Radeon": cl.device_type.GPU}
    monkeypatch.setattr(devices, "list_devices", lambda: [fake_device(*item) for item in kinds.items()])
    monkeypatch.delenv(devices.DEVICE_VARIABLE, raising=False)


@pytest.mark.parametrize(
    ("wanted", "name"),
    [(None, "Mali-G610"), (0, "Xeon 2"), ("2", "Radeon"), ("RADE", "Radeon"), ("", "Mali-G610")],
)
def test_a_gpu_is_preferred_unless_the_user_chooses(three_devices, wanted, name):
    assert devices.choose_device(wanted).name == name


def test_the_variable_is_only_a_default(three_devices, monkeypatch):
    monkeypatch.setenv(devices.DEVICE_VARIABLE, "xeon")
    assert [devices.choose_device(wanted).name for wanted in (None, 2)] == ["Xeon 2", "Radeon"]


@pytest.mark.parametrize("wanted", [3, -1, "Adreno", 1.5])
def test_an_unknown_device_gets_the_list(three_devices, wanted):
    with pytest.raises(InputError, match=r"no OpenCL device matches .* 1: Mali-G610 \(GPU, Fake\)"):
        SOBEL.compile("opencl", device=wanted)


def test_a_pyopencl_device_is_taken_as_it_is():
    device = devices.list_devices()[-1]
    assert SOBEL.compile("opencl", device=device).kernel_for((1, 3, 3, 3)).device is device


@pytest.mark.parametrize(
    ("setup", "advice"),
    [("", "apt install pocl-opencl-icd"), ("sys.modules['pyopencl'] = None", "pip install pyopencl")],
)
def test_with_no_device_it_says_what_to_install(tmp_path, setup, advice):
    script = (
        f"import sys, rknn_sobel as rs\n{setup}\n"
        "try: rs.load_op('Sobel8').compile('opencl')\nexcept rs.Error as error: print(error)"
    )
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.endswith(f"{advice}\n") and done.stdout.count("\n") == 1, done.stderr


def test_float64_is_refused_where_the_device_has_none():
    op = tier1.make_op({"a": "int32[W]"}, {"a / 3": "float64[W]"})
    with pytest.raises(UnsupportedError, match=r"spec.py:\d+: float64, .*astype\(np.float32\)"):
        runner.Runner(trace(op), fake_device("Mali", cl.device_type.GPU, "cl_khr_fp16"))


def test_a_failed_build_leaves_a_log(monkeypatch, tmp_path):
    monkeypatch.setenv("RKNN_SOBEL_CACHE", str(tmp_path))
    with pytest.raises(BuildError, match=r"see .*log") as raised:
        runner._build(devices.choose_device(), "kernel void k(void) { undeclared = 1; }")
    (log,) = tmp_path.glob("logs/*")
    assert str(log) in str(raised.value) and "undeclared identifier" in log.read_text()


def test_a_device_s_error_is_one_line_and_the_next_call_works(monkeypatch):
    compiled, x = SOBEL.compile("opencl"), tier2.noise((1, 5, 5, 3), np.uint8)
    make_buffer = cl.Buffer
    with monkeypatch.context() as patch:
        patch.setattr(
            cl, "Buffer", lambda context, *_, **__: make_buffer(context, cl.mem_flags.READ_ONLY, 2**60)
        )
        with pytest.raises(
            RunError, match=r"^Sobel8: .*INVALID_BUFFER_SIZE.*smaller input, or another device.$"
        ):
            compiled(x)
    assert np.array_equal(compiled(x), SOBEL(x))


@pytest.mark.parametrize("shared_memory", [True, False])
def test_changing_shapes_and_awkward_arrays(shared_memory):
    compiled = build(LOOKUP, "cpu", shared_memory)
    for shape in [(5, 33), (5, 33), (40, 7), (1, 1), (5, 33)]:
        a = np.random.default_rng().integers(0, 256, 1 + np.prod(shape), np.uint8)[1:].reshape(shape)
        a.flags.writeable = False
        for b in (a, a[::-1], ~a):
            out = np.zeros(2 + a.size, np.int32)
            compiled(a, b, out=out[1:-1].reshape(shape))
            assert out.tolist() == [0, *LOOKUP(a, b).ravel(), 0]


@pytest.mark.parametrize(("shared_memory", "made"), [(True, ["wrapped"] * 3), (False, [])])
def test_a_second_call_allocates_nothing(monkeypatch, shared_memory, made):
    compiled, a = build(LOOKUP, "cpu", shared_memory), tier2.noise((9, 9), np.uint8)
    compiled(a, ~a)
    seen, make_buffer = [], cl.Buffer

    def spy(context, flags, *args, **options):
        seen.append("wrapped" if flags & cl.mem_flags.USE_HOST_PTR else "allocated")
        return make_buffer(context, flags, *args, **options)

    monkeypatch.setattr(cl, "Buffer", spy)
    assert np.array_equal(compiled(~a, a), LOOKUP(~a, a)) and seen == made


def test_a_program_is_built_once(monkeypatch):
    SOBEL.compile("opencl")
    monkeypatch.setattr(cl, "Program", None)
    x = tier2.noise((1, 4, 4, 3), np.uint8)
    assert np.array_equal(rs.load_op("Sobel8").compile("opencl")(x), SOBEL(x))


def test_threads_share_a_compiled_op():
    compiled = LOOKUP.compile("opencl")
    arrays = [tier2.noise((20 + at % 3, 50 + at), np.uint8) for at in range(60)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda a: compiled(a, ~a), arrays)
    assert all(np.array_equal(y, LOOKUP(a, ~a)) for a, y in zip(arrays, results, strict=True))

"""``op.compile("cpu")`` as users meet it."""

import hashlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.support import toolchain
from tests import tier1
from tests.cpu import fenced

SOBEL, SOBEL8 = tier1.SOBELS


def image(*shape, low=0, high=256):
    return np.random.default_rng(sum(shape)).integers(low, high, (*shape, 3), dtype=np.uint8)


@pytest.mark.parametrize("threads", [None, 1, 2, 7])
def test_the_golden_hash(threads):
    y = SOBEL.compile("cpu", threads=threads)(tier1.golden_input())
    assert hashlib.sha256(y).hexdigest() == tier1.GOLDEN_SHA256


def test_sobel8_equals_opencv():
    x = image(1, 480, 641, low=90, high=140)
    gray = cv2.cvtColor(x[0], cv2.COLOR_RGB2GRAY)
    dx, dy = (cv2.convertScaleAbs(cv2.Sobel(gray, cv2.CV_16S, *order)) for order in ((1, 0), (0, 1)))
    assert np.array_equal(SOBEL8.compile("cpu")(x)[0, 0], cv2.add(dx, dy)[1:-1, 1:-1])


@pytest.mark.parametrize("op", tier1.SOBELS, ids=lambda op: op.name)
def test_every_small_size(op):
    x = image(1, 70, 70, low=100, high=150)
    expected, compiled = op(x), op.compile("cpu")
    for height in range(3, 71):
        for width in range(3, 71):
            assert np.array_equal(compiled(x[:, :height, :width]), expected[..., : height - 2, : width - 2])


@pytest.mark.parametrize("machine", ["host", "sse41", "avx2"])
def test_each_x86_level_keeps_within_its_tensors(machine):
    calls = [[image(2, 9, width, high=60)] for width in range(3, 100)]
    assert fenced.wrong_outputs(SOBEL, calls, machine) == []


def test_batches_and_arrays_that_are_not_contiguous():
    x, compiled = image(3, 90, 80, high=50), SOBEL.compile("cpu")
    x.flags.writeable = False
    for view in (x, x[::2, ::-1, 1::2, ::-1], np.asfortranarray(x), np.broadcast_to(x[:, :1], x.shape)):
        assert np.array_equal(compiled(view), SOBEL(view))


def test_out():
    x, compiled = image(1, 40, 50), SOBEL.compile("cpu")
    for out in (np.empty((1, 1, 38, 48), np.uint8), np.empty((1, 1, 38, 96), np.uint8)[..., ::2]):
        assert compiled(x, out=out) is out
        assert np.array_equal(out, SOBEL(x))
    with pytest.raises(rs.InputError, match="writable uint8 array of shape 1x1x38x48"):
        compiled(x, out=np.empty((38, 48), np.uint8))


def test_out_may_be_the_input():
    op = tier1.make_op({"x": "uint8[W]"}, {"x[::-1] + 1": "uint8[W]"})
    x = np.arange(100, dtype=np.uint8)
    assert op.compile("cpu")(x, out=x).tolist() == list(range(100, 0, -1))


def test_threads_share_one_callable_and_none_outlives_its_call():
    compiled, inputs = SOBEL.compile("cpu", threads=3), [image(1, 200 + at, 300) for at in range(8)]
    before = len(list(Path("/proc/self/task").iterdir()))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(compiled, inputs))
    assert all(np.array_equal(y, SOBEL(x)) for x, y in zip(inputs, results, strict=True))
    assert len(list(Path("/proc/self/task").iterdir())) <= before + 4  # the pool's may be on their way out


def python(code):
    prelude = "import sys, resource, numpy as np, rknn_sobel as rs\n"
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True)


def test_a_built_op_loads_without_the_code_generator():
    SOBEL.compile("cpu")
    assert (
        python("rs.load_op('SobelCustom').compile(); print('rknn_sobel.cpu.source' in sys.modules)").stdout
        == "False\n"
    )


def test_running_out_of_memory_is_an_error_and_no_crash():
    done = python("""
@rs.op("Scan", inputs={"x": "uint8[W]"}, outputs={"y": "int64[1]"})
def scan(x):
    return x.astype(np.int64).cumsum()[-1:]
compiled, x = scan.compile(), np.zeros(2**27, np.uint8)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, -1))
compiled(x)
""")
    assert done.returncode == 1
    assert "RunError: Scan: there is not enough memory" in done.stderr


@pytest.mark.parametrize(("limit", "value"), [("MOST_SECONDS", 1), ("MOST_GIGABYTES", 0.06)])
def test_a_build_past_its_limits_names_the_costly_line(limit, value, monkeypatch):
    source = """
@rs.op("Costly", inputs={"x": "float64[W]"}, outputs={"y": "float64[W]"}, rtol=1e-6)
def costly(x):
    y = x + 1
    y = sum(np.tan(x * k) ** 0.3 for k in range(2, 400)) + y
    return y * 2
"""
    monkeypatch.setattr(toolchain, limit, value)
    with pytest.raises(
        rs.BuildError, match=r"takes more than .* This line makes \d{4} of Costly's"
    ) as caught:
        (op := tier1.from_source(source)).compile()
    assert f":{op.function.__code__.co_firstlineno + 3}: " in str(caught.value)

import importlib
import io
import subprocess
import sys
import types

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.ascend.project import write_project
from rknn_sobel.graph import trace
from rknn_sobel.oracle import inputs
from rknn_sobel.rknn.plugin import numpy_restore, numpy_snapshot
from rknn_sobel.spec import vectors
from rknn_sobel.verify.bench import Bench

SOURCE = """
import numpy as np
import rknn_sobel as rs

@rs.op("Add", {"x": "float32[W]", "n": "int16[W]"}, {"y": "float32[W]"}, ranges={"x": (2, 3), "n": [-7, -5]})
def add(x, n):
    return x + n
"""


def same(dtype, ranges):
    return rs.op("Same", {"x": f"{dtype}[H,W]"}, {"y": f"{dtype}[H,W]"}, ranges=ranges)(lambda x: x)


@pytest.fixture
def add(tmp_path):
    (tmp_path / "add.py").write_text(SOURCE)
    return rs.load_op(tmp_path / "add.py")


def are_within(x, n):
    return x.min() >= 2 and x.max() <= 3 and set(n.tolist()) == {-7, -6, -5}


@pytest.mark.parametrize(
    ("dtype", "ranges", "message"),
    [
        ("uint8", (0, 1), "maps inputs"),
        ("uint8", {"y": (0, 1)}, "'y', which is no input"),
        ("uint8", {"x": 1}, "not two numbers"),
        ("uint8", {"x": (0, 1, 2)}, "not two numbers"),
        ("uint8", {"x": ("0", "1")}, "not two numbers"),
        ("uint8", {"x": (2, 1)}, "is empty"),
        ("uint8", {"x": (0, 256)}, "does not fit uint8"),
        ("uint8", {"x": (0.2, 0.8)}, "holds no uint8"),
        ("float32", {"x": (0, np.inf)}, "finite"),
        ("float32", {"x": (np.nan, 1)}, "finite"),
    ],
)
def test_a_bad_range_is_refused_at_the_specs_line(dtype, ranges, message):
    with pytest.raises(rs.SpecError, match=rf"^test_value_ranges\.py:\d+: .*{message}"):
        same(dtype, ranges)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("bool", 1, 1),
        ("uint8", 3.5, 9),
        ("int64", -(2**63), 2**63 - 1),
        ("int64", 2**60 + 1, 2**60 + 3),
        ("float16", -0.1, 0.1),
        ("float32", 100, 1e30),
        ("float64", -1.7e308, 1.7e308),
    ],
)
def test_every_kind_of_input_keeps_to_a_range(dtype, low, high):
    for kind in inputs.KINDS:
        (x,) = inputs.arrays(same(dtype, {"x": (low, high)}), [(20, 30)], kind)
        assert x.dtype == dtype and low <= x.min().item() and x.max().item() <= high


def test_generated_code_does_not_rely_on_a_range():
    def clipped(**options):
        return rs.op("Clip", {"x": "int16[W]"}, {"y": "int16[W]"}, **options)(lambda x: np.clip(x, 0, 9))

    assert str(trace(clipped(ranges={"x": (0, 9)}))) == str(trace(clipped()))


def test_bench_and_the_test_vectors_draw_from_the_ranges(add):
    assert are_within(*Bench(add).arrays)
    arrays = np.load(io.BytesIO(vectors.make(add)))
    assert all(are_within(arrays[f"{case}.x"], arrays[f"{case}.n"]) for case in range(3))


def test_a_numpy_plugin_carries_them(add):
    carried = types.SimpleNamespace(
        prefix="carried",
        builtins=__builtins__,
        import_=lambda name, fromlist: importlib.import_module(name),
        compile=lambda name, file, source: compile(source, file, "exec"),
    )
    restored, _ = numpy_restore.loads(numpy_snapshot.snapshot(add, {})[0], carried)
    assert restored.ranges == {"x": (2, 3), "n": (-7, -5)}


def test_an_ascend_projects_data_does_too(add, tmp_path):
    write_project(add, tmp_path / "project")
    subprocess.run([sys.executable, "project/test/gen_data.py"], cwd=tmp_path, check=True)
    assert are_within(np.fromfile(tmp_path / "x.bin", np.float32), np.fromfile(tmp_path / "n.bin", np.int16))

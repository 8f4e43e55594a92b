"""What ONNX leaves open or its tests do not reach, as docs/operators.md settles it."""

import json
import subprocess
import sys

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel import api
from rknn_sobel.spec import vectors
from tests.ops.common import EXAMPLES, floats, run

ROW = np.array([[[[1, 2, 3, 4]]]], np.float32)
WILD = np.array([[[[x, 0] for x in (np.nan, -np.inf, -1e30, 1e30, np.inf)]]], np.float32)


@pytest.mark.parametrize("backend", ["numpy", "graph"])
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_points_that_are_huge_or_nan_lie_far_outside(mode, backend):
    def sample(padding):
        attrs = {"mode": mode, "padding_mode": padding}
        return run(rs.load_op("GridSample"), backend, [ROW, WILD], attrs)[0].ravel().tolist()

    assert sample("zeros") == [0, 0, 0, 0, 0]
    assert sample("border") == [1, 1, 1, 4, 4]
    assert set(sample("reflection")) <= {1, 2, 3, 4}


def test_an_infinite_pixel_does_not_leak_into_the_zero_padding():
    outside = np.full((1, 1, 1, 2), 5, np.float32)
    assert rs.load_op("GridSample")(ROW * np.inf, outside).item() == 0


def test_nearest_rounds_a_tie_to_the_even_pixel():
    grid = np.array([[[[-0.5, 0], [0, 0], [0.5, 0]]]], np.float32)  # pixels 0.5, 1.5 and 2.5
    assert rs.load_op("GridSample")(ROW, grid, mode="nearest").ravel().tolist() == [1, 3, 3]


@pytest.mark.parametrize("backend", ["numpy", "graph"])
def test_gather_nd_clamps_an_index_that_is_out_of_range(backend):
    indices = np.array([[-(2**63)], [-5], [-1], [4], [2**63 - 1]])
    assert run(rs.load_op("GatherND"), backend, [ROW.ravel(), indices])[0].tolist() == [1, 1, 4, 4, 4]


def test_deform_conv_reads_zeros_at_offsets_that_are_huge_or_nan():
    offset = np.repeat(WILD[..., 0], 2, axis=0)[None]
    assert not rs.load_op("DeformConv")(ROW, ROW[..., :1], offset).any()


def test_top_k_counts_nan_as_the_largest():
    x, top_k = np.array([1, np.nan, np.inf, -np.inf], np.float32), rs.load_op("TopK")
    assert top_k(x, k=4)[1].tolist() == [1, 2, 0, 3]
    assert top_k(x, k=4, largest=0)[1].tolist() == [3, 0, 2, 1]


def test_an_exclusive_sum_leaves_out_an_infinite_element_exactly():
    x = np.array([1, np.inf, 2], np.float32)
    assert rs.load_op("CumSum")(x, exclusive=1).tolist() == [0, 1, np.inf]


@pytest.mark.parametrize("backend", ["numpy", "graph"])
@pytest.mark.parametrize(
    "name, arrays, attrs, words",
    [
        ("GridSample", [ROW, WILD], {"mode": "lanczos"}, "mode must be linear, nearest or cubic"),
        ("GridSample", [ROW, WILD], {"padding_mode": "wrap"}, "padding_mode must be zeros"),
        ("CumSum", [ROW], {"axis": 4, "exclusive": 1}, "axis 4 is out of bounds"),
        ("Mod", [floats(3), floats(4)], {}, "broadcast"),
        ("GatherND", [floats(3), np.zeros((1, 2), np.int64)], {}, "rows of 2"),
        ("GatherND", [floats(3, 2), np.zeros((2, 1), np.int64)], {"batch_dims": 1}, "share their first"),
        ("Einsum", [floats(3, 4)], {"equation": "ij->k"}, "never appeared"),
    ],
)
def test_a_bad_node_is_refused_with_the_cause(name, arrays, attrs, words, backend):
    with pytest.raises(rs.InputError, match=words):
        run(rs.load_op(name), backend, arrays, attrs)


@pytest.mark.parametrize("k", [0, 5])
def test_top_k_refuses_a_k_beyond_the_axis(k):
    with pytest.raises(rs.InputError, match="k must be from 1 to 4"):
        rs.load_op("TopK").evaluate([ROW], {"k": k})


@pytest.mark.long
@pytest.mark.parametrize("name", sorted(api.builtin_ops()))
def test_passes_check(name):
    rs.check(name, ["numpy", "cpu", "opencl"] + ["ascend"] * (name not in ("DeformConv", "GatherND", "TopK")))


def test_the_built_ins_import_with_numpy_alone():
    program = (
        "import json, sys, numpy; before = {*sys.modules}; from rknn_sobel import api; api.builtin_ops(); "
        "print(json.dumps([name.partition('.')[0] for name in {*sys.modules} - before]))"
    )
    imported = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True).stdout)
    assert set(imported) - sys.stdlib_module_names == {"rknn_sobel"}


CHOOSING = """
import numpy as np
import rknn_sobel as rs

@rs.op("Choosing", inputs={"x": "float32[W]", "n": "uint8[W]"}, outputs={"y": "float32[W]", "m": "uint8[W]"})
def choosing(x, n):
    return np.where(x > 0, 0.1, x) + np.select([x > 1], [x]), np.where(n > 3, n, 255) + 9
"""


def test_specs_mean_the_same_under_the_converters_numpy(toolkit, tmp_path):
    (tmp_path / "choosing.py").write_text(CHOOSING)
    refs = [*api.builtin_ops(), *map(str, [tmp_path / "choosing.py", *EXAMPLES.glob("*.py")])]
    for number, ref in enumerate(refs):
        (tmp_path / str(number)).write_bytes(vectors.make(rs.load_op(ref)))
    program = (
        "import pathlib, sys; sys.path.insert(0, sys.argv[1]); from rknn_sobel import api, spec\n"
        "from rknn_sobel.spec import vectors; assert spec.numpy2.IS_NUMPY_1\n"
        "for number, ref in enumerate(sys.argv[2:]):\n"
        "    vectors.verify(api.load_op(ref), pathlib.Path(str(number)).read_bytes())"
    )
    package_parent = api.__file__.removesuffix("rknn_sobel/api.py")
    subprocess.run([toolkit.python, "-c", program, package_parent, *refs], cwd=tmp_path, check=True)

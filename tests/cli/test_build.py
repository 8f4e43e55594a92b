import numpy as np
import onnx
import pytest

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.rknn import elf
from tests.rknn.plugin.common import SOBEL, run, run_node
from tests.rknn.specs import pixels

SPECS = """
import numpy as np
import rknn_sobel as rs

@rs.op("Pick", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})
def pick(x, *, how: str = "same"):
    return x * {"same": 1, "twice": 2, "minus": -1}[how]

@rs.op("Sorted", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})
def ordered(x):
    return np.sort_complex(x).real.astype(x.dtype)
"""
X = np.float32([3, 1, 2])


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    """Specs, and a model of two Pick nodes, of which one has no attribute."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ops.py").write_text(SPECS)
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [3]) for name in "xy")
    nodes = [
        onnx.helper.make_node("Pick", ["x"], ["t"], how="twice"),
        onnx.helper.make_node("Pick", ["t"], ["y"]),
    ]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [x], [y])), "model.onnx")


def build(line):
    return main(["build", *line.split()])


@pytest.mark.parametrize(("backend", "suffix"), [("cpu", ""), ("opencl", "_gpu"), ("numpy", "_numpy")])
def test_a_folder_gets_the_name_that_rockchips_loader_looks_for(tmp_path, capsys, backend, suffix):
    assert build(f"--backend {backend} -o new/plugins") == 0
    (plugin,) = (tmp_path / "new/plugins").iterdir()
    assert plugin.name == f"librkcst_sobelcustom{suffix}.so"
    assert f"new/plugins/{plugin.name}" in capsys.readouterr().out
    x = pixels(1, 5, 6, 3) // 8
    np.testing.assert_array_equal(run(plugin, SOBEL, x)[0], SOBEL(x))


def test_a_file_for_a_board(tmp_path):
    assert build("--backend cpu --arch aarch64 -o sobel.so") == 0
    assert elf.library_arch((tmp_path / "sobel.so").read_bytes(), "", "") == "aarch64"


def test_a_model_gets_each_variant_that_it_uses(tmp_path):
    assert build("--op ops.py:Pick --model model.onnx --attr how=minus -o pick.so") == 0
    for attrs, factor in [({"how": "twice"}, 2), ({"how": "same"}, 1), ({}, -1)]:
        y = run_node(tmp_path / "pick.so", rs.load_op("ops.py:Pick"), X, attrs)
        np.testing.assert_array_equal(y, X * factor)


def test_input_shapes_settle_a_dynamic_models_broadcast(tmp_path):
    a, b, y = (onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["rows", n]) for n in "aby")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Mod", ["a", "b"], ["y"], fmod=1)], "g", [a, b], [y]
    )
    onnx.save(onnx.helper.make_model(graph), "mod.onnx")
    assert build("--op Mod --model mod.onnx --input-shape a=3x4 --input-shape b=3x1 -o mod.so") == 0
    many, few = pixels(3, 4).astype(np.float32), X[:, None]
    (result,) = run(tmp_path / "mod.so", rs.load_op("Mod"), many, few, attrs={"fmod": 1})
    np.testing.assert_array_equal(result, np.fmod(many, few))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "--op ops.py:Sorted",
            "ops.py:11: np.sort_complex cannot be compiled for 'cpu'. Build with --backend numpy",
        ),
        ("--op ops.py:Sorted --backend opencl", "cannot be compiled for 'opencl'"),
        ("--op ops.py:Pick --attr how=thrice", "ops.py:7: KeyError: 'thrice'"),
        ("--attr level=3", "has no attribute 'level'"),
        ("--model model.onnx", "model.onnx: has no SobelCustom or cstSobelCustom node"),
        ("--input-shape 1x5x5x3", "--input-shape is for a --model"),
        ("--model missing.onnx", "missing.onnx"),
        ("--model ops.py", "ops.py"),
        ("--model model.rknn", "model.rknn"),
        ("-o ops.py", "cannot be written"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_what_was_there(tmp_path, capsys, line, words):
    (tmp_path / "old.so").write_text("kept")
    assert build(f"-o old.so {line}") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert words in message
    assert (tmp_path / "old.so").read_text() == "kept"
    assert (tmp_path / "ops.py").read_text() == SPECS

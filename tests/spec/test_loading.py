import subprocess
import sys

import pytest

import rknn_sobel as rs

SPEC = """import rknn_sobel as rs
@rs.op("{0}", inputs={{"x": "uint8[H]"}}, outputs={{"y": "uint8[H]"}})
def {0}_function(x):
    return x
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "one.py": SPEC.format("One"),
        "two_ops.py": SPEC.format("A") + SPEC.format("B"),
        "none.py": "",
        "broken.py": "import numpy\ndef f(:\n",
        "raises.py": "\n\n1 / 0\n",
        "exits.py": "raise SystemExit(3)",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "wide.py").write_text(files["one.py"], "utf-16")
    (tmp_path / "Größe.py").write_text(files["one.py"], "utf-8-sig", newline="\r\n")


@pytest.mark.parametrize(
    ("ref", "name"),
    [("Sobel8", "Sobel8"), ("one.py", "One"), ("Größe.py", "One"), ("two_ops.py:B", "B"), ("two_ops:A", "A")],
)
def test_references(folder, ref, name):
    assert rs.load_op(ref).name == name


@pytest.mark.parametrize(
    ("ref", "message"),
    [
        ("Sobel", "Did you mean Sobel8"),
        ("one", "Did you mean one.py"),
        (None, "None is not an op"),
        (abs, "Decorate the function"),
        ("missing.py", "missing.py: cannot be read"),
        ("two_ops.py", r"several ops \(A, B\)"),
        ("two_ops.py:C", "has no op 'C'"),
        ("none.py", "has no op"),
        ("broken.py", "broken.py:2"),
        ("raises.py", "raises.py:3: ZeroDivisionError"),
        ("exits.py", "exits.py:1"),
        ("wide.py", "UTF-8"),
        ("no.such:Op", "no module"),
    ],
)
def test_bad_references_get_one_line(folder, ref, message):
    with pytest.raises(rs.SpecError, match=message) as caught:
        rs.load_op(ref)
    assert "\n" not in str(caught.value)


def test_specs_import_with_numpy_alone():
    code = "import sys, rknn_sobel as rs; rs.load_op('SobelCustom'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"ziglang", "cv2", "cffi", "jinja2", "onnx", "pyopencl", "platformdirs"} & set(modules.split())

"""``check`` itself: it must fail on what is wrong, and only on that."""

import json
import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.rknn.plugin import LEFT_TO_CPU
from rknn_sobel.verify import runners

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")
SOBEL = rs.load_op("Sobel8")


def float_op(function, dtype="float32", **options):
    return rs.op("Mine", {"x": "float32[W]"}, {"y": f"{dtype}[W]"}, **options)(function)


def test_a_plugin_made_wrong_gives_exit_1_and_the_smallest_case(monkeypatch, capsys):
    @rs.op("Sobel8", {"x": "uint8[N,H,W,3]"}, {"y": "uint8[N,1,H-2,W-2]"})
    def wrong_at_a_tiles_edge(x):
        y = SOBEL(x)
        y[..., 40::41] ^= 0x80
        return y

    plugin = runners.PluginRunner(wrong_at_a_tiles_edge, {}, "numpy").build([(1, 3, 3, 3)])
    monkeypatch.setattr(runners.PluginRunner, "build", lambda *_: plugin)
    assert main(["check", "--op", "Sobel8", "--backend", "numpy"]) == 1
    printed = capsys.readouterr().out
    assert "FAILED" in printed and "smallest failing case is uint8 1x3x43x3" in printed

    folder = Path("check-failures/Sobel8-numpy")
    x, expected, actual = (np.load(folder / f"{name}.npy") for name in ("x", "y.expected", "y.actual"))
    assert np.array_equal(expected, SOBEL(x)) and np.array_equal(actual, wrong_at_a_tiles_edge(x))
    picture = np.asarray(Image.open(folder / "difference.png"))
    red_columns = np.flatnonzero((picture == (255, 40, 40)).all(axis=2).any(axis=0))
    assert red_columns.min() > picture.shape[1] * 2 // 3 and np.count_nonzero(np.diff(red_columns) > 1) >= 10


def test_an_edited_project_is_checked_as_it_stands(capsys):
    assert main(["ascend", "--op", "Sobel8", "--soc", "ascend310b", "-o", "project"]) == 0
    command = ["check", "--op", "Sobel8", "--project", "project", "--json"]
    capsys.readouterr()
    assert main(command) == 0
    assert "ascend310b" in json.loads(capsys.readouterr().out)["backends"][-1]["ran_on"]

    (kernel,) = (path for path in Path("project/op_kernel").iterdir() if "19235" in path.read_text())
    kernel.write_text(kernel.read_text().replace("19235", "19000"))
    assert main(command) == 1
    report = json.loads(capsys.readouterr().out)
    assert not report["passed"] and [row["status"] for row in report["backends"]] == ["passed", "failed"]
    assert all(Path(file).exists() for file in report["backends"][1]["failure"]["files"])

    assert main(["check", "--project", "project"]) == 2
    assert "project for Sobel8" in capsys.readouterr().err
    assert main(["check", "--project", "nowhere"]) == 2


def test_a_backend_that_refuses_the_spec_fails_only_if_it_is_named(capsys):
    Path("ops.py").write_text(
        "import numpy as np, rknn_sobel as rs\n"
        "@rs.op('Sorted', {'x': 'int16[W]'}, {'y': 'int16[W]'})\n"
        "def ordered(x):\n"
        "    return np.sort_complex(x).real.astype(x.dtype)\n"
    )
    assert main(["check", "--op", "ops.py", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["backends"]
    assert [row["status"] for row in rows] == ["passed", "passed", "refused", "refused", "refused"]
    assert "ops.py:4" in rows[2]["reason"] and rows[1]["ran_on"] == "the stand-in runtime"
    assert main(["check", "--op", "ops.py", "--backend", "cpu"]) == 2
    with pytest.raises(AssertionError, match=r"ops\.py:4"):
        rs.check("ops.py", ["cpu"])


def test_a_backend_that_cannot_run_here_fails_only_if_it_is_named(fake, capsys):
    def no_device(_):
        raise rs.ToolMissingError("no device. Install one.")

    fake(no_device)
    assert main(["check", "--op", "Sobel8"]) == 0
    assert "unavailable" in capsys.readouterr().out
    assert main(["check", "--op", "Sobel8", "--backend", "opencl"]) == 1
    assert "Install one" in capsys.readouterr().err


def test_a_backend_that_stops_has_failed(fake):
    def overruns(x):
        if len(x) > 20:
            raise rs.RunError("kernel.cpp:7: reads past the end.")
        return -x

    fake(overruns)
    with pytest.raises(AssertionError, match=r"(?s)float32 21 .*kernel\.cpp:7"):
        rs.check(float_op(lambda x: -x))


def test_a_gpu_plugin_that_falls_back_to_the_cpu_has_failed(monkeypatch):
    def run_on_the_cpu(session, x):
        os.write(2, f"cstSobel8:n0: the GPU cannot run this node (error -5), {LEFT_TO_CPU}.\n".encode())
        return [SOBEL(x).astype(np.float32)]

    monkeypatch.setattr(rs.Session, "run", run_on_the_cpu)
    with pytest.raises(AssertionError, match=r"did not run on the device.*error -5"):
        rs.check(SOBEL, ["opencl"])


def test_a_cast_that_does_not_fit_is_pointed_out_and_blamed_on_nobody(fake):
    op = float_op(lambda x: x.astype(np.uint8) + 1, "uint8")
    fake(lambda x: np.clip(np.nan_to_num(x), 0, 255).astype(np.uint8) + 1)
    (note,) = rs.check(op).notes
    assert "test_check.py:" in note and "to uint8" in note and "unspecified" in note

    fake(lambda x: np.rint(np.clip(np.nan_to_num(x), 0, 255)).astype(np.uint8) + 1)
    with pytest.raises(AssertionError):  # the values that fit are still compared
        rs.check(op)


def test_a_cast_whose_result_is_not_used_gets_no_note(fake):
    op = float_op(lambda x: np.where(abs(x) < 99, x.astype(np.int8), 0), "int8")
    fake(op)
    assert rs.check(op).notes == []


def test_only_opencl_may_flush_denormals(fake):
    fake(lambda x: np.where(np.abs(x) < np.finfo(np.float32).tiny, 0, x) * 4)
    op = float_op(lambda x: x * 4)
    assert "flushes denormals" in rs.check(op, ["opencl"]).notes[0]
    with pytest.raises(AssertionError):
        rs.check(op, ["cpu"])


def test_a_last_bit_of_tanh_gets_the_hint_that_mends_it(fake):
    fake(lambda x: np.nextafter(np.tanh(x), np.float32(9)))
    with pytest.raises(AssertionError, match=r"np\.tanh at test_check.*atol=1e-05, rtol=1e-05"):
        rs.check(float_op(lambda x: np.tanh(x)))
    assert rs.check(float_op(lambda x: np.tanh(x), atol=1e-5, rtol=1e-5)).exit_code == 0

    fake(lambda x: np.tanh(x) + 1)
    with pytest.raises(AssertionError) as failure:
        rs.check(float_op(lambda x: np.tanh(x)))
    assert "Hint" not in str(failure.value)


def test_a_spec_of_one_shape_gets_more_inputs(fake):
    fake(np.negative)
    report = rs.check(rs.op("Mine", {"x": "int8[2,3]"}, {"y": "int8[2,3]"})(lambda x: -x))
    assert "20 cases on 1 shape," in str(report)


def test_a_spec_is_checked_too(fake):
    with pytest.raises(AssertionError, match="same inputs differ"):
        rs.check(float_op(lambda x: x + np.float32(random.random())))
    with pytest.raises(rs.SpecError, match="returns float64"):
        rs.check(float_op(lambda x: x.astype(float)))
    with pytest.raises(rs.SpecError, match="SystemExit"):  # which would otherwise read as a pass
        rs.check(float_op(lambda x: sys.exit(0)))
    halve = rs.op("Halve", {"x": "uint8[W]"}, {"y": "uint8[W//2]"})(lambda x: x[::2])
    fake(halve)
    assert "the spec itself fails" in rs.check(halve).notes[0]

"""What ``bench`` runs, compares and reports. No test here depends on how long anything takes."""

import json
import os
import runpy
import sys
from pathlib import Path

import pytest

import rknn_sobel as rs
from rknn_sobel import api
from rknn_sobel.cli.main import main
from rknn_sobel.verify.bench import Bench, Entry, Report, race, timing

ROOT = Path(__file__).parents[2]
SPEC = """
import numpy as np
import rknn_sobel as rs

@rs.op("Ordered", inputs={"x": "uint8[H,W]"}, outputs={"y": "uint8[H,W]"})
def ordered(x, *, offset=0):
    print("a spec may print")
    return np.sort_complex(x).real.astype(x.dtype) + np.uint8(offset)
"""
PEERS = """
import numpy as np
import rknn_sobel as rs

@rs.peer("Right")
def right(x, *, offset):
    return lambda: np.sort(x) + np.uint8(offset)

@rs.peer("Off by one", against="plugin")
def off(x, *, offset):
    assert x.dtype == np.float32
    return lambda: (np.sort(x).astype(np.uint8) + np.uint8(offset)) ^ 1

@rs.peer("Broken")
def broken(x):
    raise OSError("no licence")
"""


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "peers").mkdir()
    (tmp_path / "peers" / "ordered.py").write_text(PEERS)
    (tmp_path / "ordered.py").write_text(SPEC)
    return str(tmp_path / "ordered.py")


def bench(capsys, *arguments, status=0):
    assert main(["bench", "--seconds", "0", "--json", *arguments]) == status
    return {row["title"]: row for row in json.loads(capsys.readouterr().out)["results"]}


def test_the_default_op_is_timed_on_every_backend_beside_opencv(capsys):
    rows = bench(capsys, "--shape", "1x40x50x3")
    assert rows.pop("ascend kernel")["counts"]["bytes_written"] == 38 * 48
    assert {row["status"] for row in rows.values()} == {"timed"}
    assert {title: row["rival"] for title, row in rows.items() if row["rival"]} == {
        "cpu kernel": "OpenCV float chain",
        "opencl kernel": "OpenCV float chain on UMat",
        **{f"{backend} plugin": "OpenCV float chain on float32" for backend in ("numpy", "cpu", "opencl")},
    }
    assert all("by up to 2." in row["remark"] for row in rows.values() if row["kind"] == "peer")
    assert 0 < rows["cpu plugin"]["median_ms"] < rows["cpu plugin"]["with_runtime_ms"]
    assert rows["opencl kernel"]["ran_on"] == rows["OpenCV float chain on UMat"]["ran_on"]
    assert "RKNN_SOBEL_THREADS" not in os.environ


def test_an_op_with_an_onnx_name_gets_onnx_runtime(capsys):
    rows = bench(capsys, "--op", "TopK", "--attr", "k=2", "--shape", "5x9", "--backend", "numpy")
    assert (rows["ONNX Runtime"]["status"], rows["ONNX Runtime"]["remark"]) == ("timed", None)
    assert rows["numpy plugin"]["rival"] == "ONNX Runtime"


def test_without_onnx_runtime_the_spec_is_the_rival(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    rows = bench(capsys, "--op", "TopK", "--shape", "5x9", "--backend", "numpy")
    assert "pip install onnxruntime" in rows["ONNX Runtime"]["remark"]
    assert rows["numpy plugin"]["rival"] == "the spec"


def test_a_users_peers_are_found_beside_the_spec_and_compared_with_it(spec, capsys):
    rows = bench(capsys, "--op", spec, "--attr", "offset=3", "--shape", "4x6")
    assert rows["Right"]["remark"] is None
    assert "in 100% of the values, by up to 1" in rows["Off by one"]["remark"]
    assert (rows["Broken"]["status"], rows["Broken"]["remark"]) == (
        "not run",
        "it raised OSError: no licence",
    )
    assert "np.sort_complex cannot be compiled" in rows["cpu kernel"]["remark"]


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--backend", "cpu"], "np.sort_complex cannot be compiled"),
        (["--peer", "missing.py"], "missing.py: cannot be read"),
        (["--peer", str(ROOT / "examples/ops/normalize.py")], "has no peer"),
        (["--op", "GridSample"], "a shape for each input, as in: --shape"),
        (["--op", "Sobel8"], "must be uint8[N,H,W,3]"),
        (["--op", "Mod", "--shape", "999999x999999"], "over 2**28 elements"),
        (["--threads", "0"], "--threads must be"),
        (["--seconds", "nan"], "--seconds from"),
    ],
)
def test_bad_usage_gets_one_line(spec, flags, words, capsys):
    assert main(["bench", "--op", spec, "--shape", "4x6", *flags]) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]


def test_a_wrong_result_is_not_timed(capsys, monkeypatch):
    monkeypatch.setattr(api, "compile_op", lambda *_, **__: lambda x, out: out[0].fill(7))
    rows = bench(capsys, "--shape", "1x40x50x3", "--backend", "cpu", status=1)
    assert (rows["cpu kernel"]["status"], rows["cpu kernel"]["median_ms"]) == ("failed", None)


@pytest.mark.parametrize("name", ["DeformConv", "Einsum", "GatherND", "InstanceNormalization", "Mod"])
def test_every_kind_of_signature_gets_default_shapes_of_a_sane_size(name):
    with Bench(rs.load_op(name)) as made:
        assert 0 < sum(array.size for array in made.arrays) < 10**7


def test_entries_take_turns_and_a_turns_first_call_is_not_counted(monkeypatch):
    clock, order = [0.0], []
    monkeypatch.setattr(timing, "perf_counter", lambda: clock[0])

    def entry(title, cold, warm):
        def call():
            clock[0] += warm if order[-1:] == [title] else cold
            order.append(title)

        return Entry(title, "kernel", "cpu", call)

    quick, slow = entry("quick", 2**-7, 2**-8), entry("slow", 1, 1)
    race([quick, slow], 0)
    assert order == ["quick"] * 7 + ["slow"] * 2 + (["quick"] * 7 + ["slow"]) * 2
    assert (quick.times, slow.times) == ([2**-8] * 18, [1] * 3)


def test_the_table_compares_with_the_fastest_peer():
    def timed(title, kind, seconds):
        return Entry(title, kind, "cpu", times=[seconds, seconds, 9], whole_times=[2 * seconds])

    rows = [
        ("the spec", "spec", 0.25),
        ("cpu plugin", "plugin", 5e-4),
        ("A", "peer", 4e-3),
        ("B", "peer", 2e-3),
    ]
    table = str(Report(rs.load_op("Sobel8"), {}, [(1, 3, 3, 3)], 1, [timed(*row) for row in rows]))
    assert table.splitlines()[3:5] == [
        "the spec    250 ms",
        "cpu plugin  0.500 ms  1.00 ms           4.00× B",
    ]


def test_the_script_of_the_docs_fills_its_tables_in():
    script = runpy.run_path(str(ROOT / "benchmarks" / "tables.py"))
    for name in ("machine", *script["TABLES"]):
        assert f"<!-- {name} -->\n" in script["PAGE"].read_text()
    job = script["Job"]("SobelCustom", [(1, 40, 50, 3)])
    rows = [script[f"{table}_row"](job, 0) for table in ("cpu", "plugin", "opencl")]
    assert [row["Peer"] for row in rows] == [
        f"OpenCV float chain{on}" for on in ("", " on float32", " on UMat")
    ]
    assert script["markdown"](rows[:1]).splitlines()[2].startswith("| SobelCustom | 1x40x50x3 | ")

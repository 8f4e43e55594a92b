"""``rknn-sobel ascend``, and each part of the project that it writes."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import rknn_sobel as rs
from rknn_sobel.ascend.emulator import EmulatedProject
from rknn_sobel.ascend.project import project_files, write_project
from rknn_sobel.cli.main import main
from rknn_sobel.model import one_node_model
from tests import tier1
from tests.ascend.common import noise, wrong_outputs

STUBS = Path(__file__).with_name("stubs")
SOBEL = tier1.SOBELS[0]
SPEC = r"""
import numpy as np
import rknn_sobel as rs
from weights import BIAS

@rs.op("Scale", inputs={"x": "int16[H,W]"}, outputs={"y": "float32[H,W-margin]"})
def scale(x, *, margin=2, level=1, gain=1 / 3, taps=(0.5, 2.0), mode='a"b\\ */ é'):
    y = (x[:, margin:] + level).astype(np.float32) * gain  # */ ends no comment \
    return y * taps[0] + taps[1] + BIAS
"""


@pytest.fixture(autouse=True)
def in_a_folder_with_a_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "weights", raising=False)
    Path("scale.py").write_text(SPEC, "utf-8")
    Path("weights.py").write_text("BIAS = 4\n")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def run_script(name, folder):
    subprocess.run([sys.executable, "-I", name], cwd=folder, check=True, capture_output=True)


def test_the_files_are_named_as_the_samples_are(capsys):
    assert main(["ascend", "--soc", "Kirin9030", "-o", "op"]) == 0
    assert "check --op SobelCustom --project op" in capsys.readouterr().out
    assert {path.relative_to("op").as_posix() for path in contents("op")} >= {
        *(
            f"{folder}CMakeLists.txt"
            for folder in ("", "framework/", "framework/onnx_plugin/", "op_host/", "op_kernel/")
        ),
        *(
            "README.md",
            "framework/onnx_plugin/sobel_custom_plugin.cc",
            "test/create_onnx.py",
            "test/gen_data.py",
        ),
        *(f"op_host/sobel_custom{end}" for end in (".cpp", "_tiling.h")),
        *(f"op_kernel/sobel_custom{end}" for end in (".cpp", "_base.h")),
    }
    assert "--soc_version=Kirin9030" in Path("op/README.md").read_text()


def test_gen_data_writes_the_golden_bytes_and_create_onnx_their_model():
    write_project(SOBEL, "op")
    run_script("gen_data.py", "op/test")
    run_script("create_onnx.py", "op/test")
    assert Path("op/test/x.bin").read_bytes() == tier1.golden_input().tobytes()
    assert hashlib.sha256(Path("op/test/y.bin").read_bytes()).hexdigest() == tier1.GOLDEN_SHA256
    model, ours = (
        onnx.load("op/test/SobelCustom.onnx"),
        one_node_model(SOBEL, "ascend", [(1, 763, 1024, 3)]),
    )
    assert (model.graph, model.opset_import, model.ir_version) == (
        ours.graph,
        ours.opset_import,
        ours.ir_version,
    )


def test_the_test_data_the_model_and_the_kernel_agree_on_attributes():
    assert main(shlex.split("ascend --op scale.py --attr margin=3 --attr level=9 --shape 5x20 -o op")) == 0
    op = rs.load_op("scale.py")
    Path("weights.py").unlink()
    run_script("gen_data.py", "op/test")
    run_script("create_onnx.py", "op/test")
    x = np.fromfile("op/test/x.bin", np.int16).reshape(5, 20)
    (y,) = EmulatedProject("op").run([x]).outputs
    assert y.tobytes() == Path("op/test/y.bin").read_bytes() == op(x, margin=3, level=9).tobytes()
    ours = one_node_model(op, "ascend", [(5, 20)], {"margin": 3, "level": 9})
    assert onnx.load("op/test/ScaleCustom.onnx").graph == ours.graph


def test_gen_data_runs_a_spec_that_lies_in_a_package():
    Path("my_ops").mkdir()
    Path("my_ops/__init__.py").touch()
    Path("weights.py").rename("my_ops/weights.py")
    Path("my_ops/scale.py").write_text(SPEC.replace("from weights", "from .weights"), "utf-8")
    op = write_project(rs.load_op("my_ops.scale"), "op", shapes=[(2, 5)]).op
    run_script("gen_data.py", "op/test")
    assert (
        Path("op/test/y.bin").read_bytes()
        == op(np.fromfile("op/test/x.bin", np.int16).reshape(2, 5)).tobytes()
    )


@pytest.mark.parametrize(
    ("shape", "attrs", "words"),
    [
        ((5,), {}, r"x to be \[H, W\]"),
        ((0, 9), {}, "not empty"),
        ((5, 3), {}, "W >= 4"),
        ((5, 9), {"margin": 2}, "margin to be 3; .* --attr"),
        ((5, 9), {"mode": "other"}, "mode to be"),
        ((5, 9), {"taps": [1.0]}, "2 values for taps"),
        ((5, 9), {"level": 2**15}, "attributes that fit"),
    ],
)
def test_the_host_refuses_what_the_kernel_cannot_do(shape, attrs, words):
    write_project(rs.load_op("scale.py"), "op", attrs={"margin": 3, "level": 9})
    with pytest.raises(rs.Error, match=words):
        EmulatedProject("op").run([np.zeros(shape, np.int16)], attrs)


def test_the_onnx_plugin_passes_each_kind_of_attribute_on():
    write_project(rs.load_op("scale.py"), "op")
    plugin = "op/framework/onnx_plugin/scale_custom_plugin.cc"
    subprocess.run(["g++", "-std=c++17", "-Wall", "-Werror", f"-I{STUBS}", plugin, "-o", "parse"], check=True)

    def parsed(*attributes):
        given = [json.dumps({"attribute": attributes}, indent=2, sort_keys=True)] if attributes else []
        lines = subprocess.check_output(["./parse", *given], encoding="utf-8").splitlines()
        assert {f"ai.onnx::{opset}::ScaleCustom" for opset in range(9, 24)} <= set(lines)
        return [line for line in lines if "::" not in line]

    defaults = ["margin=2", "level=1", "gain=0.333333343", "taps=0.5", "taps=2", 'mode=a"b\\ */ é']
    assert parsed() == parsed({"name": "gain", "f": "0.333333"}) == defaults
    assert parsed(
        {"name": "level", "i": -(2**40), "type": 2},
        {"name": "other", "t": {"name": "margin", "i": 7}, "type": 4},
        {"name": "gain", "f": "2.5e-01", "type": 1},
        {"name": "taps", "floats": [0.10000000149011612, -3.0], "type": 6},
        {"name": "mode", "s": r"\"x\": {\303\251}", "type": 3},
    ) == ["margin=2", f"level={-(2**40)}", "gain=0.25", "taps=0.100000001", "taps=-3", 'mode="x": {é}']


def test_the_script_builds_and_installs_with_a_stub_of_cann():
    write_project(SOBEL, "my op", "ascend310b")

    def build(cann):
        environment = {**os.environ, "ASCEND_HOME_PATH": str(cann)}
        return subprocess.run(["my op/build_and_install.sh"], env=environment, capture_output=True, text=True)

    done = build(STUBS / "cann")
    assert done.returncode == 0, done.stderr
    assert "installing customize ascend310b yes --quiet" in done.stdout
    missing = build("nowhere")
    assert missing.returncode == 1 and "CANN is not in nowhere" in missing.stderr


def test_names_that_mean_something_in_c_are_harmless():
    op = tier1.from_source(
        "@rs.op('Xor', {'int': 'int16[EOF,half]', 'tiling': 'int16[EOF,half]'},"
        " {'Add': 'int16[EOF,half-1]'})\n"
        "def xor(a, b, *, float=2, ok=3, sizes=(1,), words=('a', 'b')):\n"
        "    kPitch = a ^ b\n"
        "    tile = kPitch * float\n"
        "    größe = tile + ok\n"
        "    Muls = größe - sizes[0]\n"
        "    return Muls[:, 1:] + Muls[:, :-1] + len(words)\n"
    )
    assert wrong_outputs(op.compile("ascend"), noise(op, EOF=3, half=50)) == []


def test_generating_is_repeatable():
    op = tier1.packed_moves()
    assert project_files(op) == project_files(op)


def test_generating_again_replaces_only_what_was_not_edited():
    main(["ascend", "--app", "-o", "op"])
    Path("op/notes.txt").write_text("mine")
    assert Path("op/app/README.md").is_file()
    assert (
        main(["ascend", "--op", "Sobel8", "-o", "op"])
        == main(["ascend", "--op", "Sobel8", "-o", "fresh"])
        == 0
    )
    fresh = {Path("op", *path.parts[1:]): content for path, content in contents("fresh").items()}
    assert contents("op") == fresh | {Path("op/notes.txt"): b"mine"}


BAD_RECORDS = [
    "",
    "[]",
    "[1]",
    "null",
    "[" * 100_000,
    '{"README.md": 1}',
    r'{"": [], ".": ["a"], "\u0000": [], "../x": []}',
]


@pytest.mark.parametrize("record", [None, *BAD_RECORDS], ids=range(len(BAD_RECORDS) + 1))
def test_generating_again_names_the_edits_and_stops(record, capsys):
    main(["ascend", "-o", "op"])
    edited = ["op_host/sobel_custom.cpp", "op_kernel/sobel_custom.cpp"]
    for name in edited:
        Path("op", name).write_text("// mine")
    if record is not None:
        Path("op/.rknn-sobel.json").write_text(record)
    before = contents("op")
    assert main(["ascend", "-o", "op"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"edits to {', '.join(edited)}, so" in line
    assert contents("op") == before
    for name in edited:
        Path("op", name).unlink()
    assert main(["ascend", "-o", "op"]) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--soc z80 -o op", "unknown chip"),
        ("--soc Ascend910B9 -o op", "unknown chip"),
        ("--op Sobel8 --op Sign --app -o op", "runs one op"),
        ("--op Sobel8 --op Sign --shape 5 -o op", "--shape is for one op"),
        ("--op Sobel8 --op Sign --attr level=1 -o op", "none of the ops has"),
        ("--op scale.py --op ./scale.py -o op", "two ops would both be"),
        ("--op scale.py --attr levl=1 -o op", "levl"),
        ("--soc ascend910b --app -o op", "does not run HarmonyOS"),
        ("--shape 1x2x9x3 -o op", "too small"),
        ("--op GatherND -o op", "cannot be compiled for 'ascend'"),
        ("-o scale.py", "is a file"),
        ("-o scale.py/op", "scale.py"),
    ],
)
def test_bad_input_gets_one_line_and_no_files(arguments, words, capsys):
    before = contents(".")
    assert main(["ascend", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and contents(".") == before

"""Projects of several ops and of a model, the names that CANN gets, and projects that are moved."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import rknn_sobel as rs
from rknn_sobel.ascend import chips, op_types
from rknn_sobel.ascend.emulator import EmulatedProject
from rknn_sobel.ascend.emulator.specs import ProjectOp
from rknn_sobel.ascend.folder import update_folder
from rknn_sobel.ascend.project import Project, project_files
from rknn_sobel.cli.main import main

HEAD = "import numpy as np\nimport rknn_sobel as rs\n"
SPECS = f"""{HEAD}
@rs.op("Threshold", {{"int": "float32[W]"}}, {{"y": "float32[W]"}})
def threshold(x, *, default=0.5, top=np.inf):
    return np.where(x > default, np.minimum(x, top), 0)

@rs.op("Trim", {{"x": "float32[W]"}}, {{"y": "float32[W-margin]"}})
def trim(x, *, margin=1, default=1.0):
    return x[margin:] * default
"""
X = np.linspace(-1, 1, 9, dtype=np.float32)


@pytest.fixture(autouse=True)
def in_a_folder_with_specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("specs.py").write_text(SPECS)


def ascend(arguments):
    return main(["ascend", *shlex.split(arguments), "-o", "op"])


def text(path):
    return Path("op", path).read_text()


def save_model(body, inputs="float[9] x", outputs="float[N] y"):
    header = '<ir_version: 8, opset_import: ["": 17, "mine": 3]>'
    onnx.save(onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}"), "m.onnx")


def test_two_ops_share_a_project_and_each_gets_its_attributes(capsys):
    assert ascend("--op specs.py:Threshold --op specs.py:Trim --attr default=0.25 --attr Trim.default=3") == 0
    said = capsys.readouterr().out
    assert (
        "CANN has its own Threshold" in said and "--op specs.py:Trim --attr default=3.0 --project op" in said
    )
    assert "threshold_custom.cpp" in text("op_host/CMakeLists.txt") and "trim.cpp" in text(
        "op_host/CMakeLists.txt"
    )
    assert "threshold_custom_plugin.cc trim_plugin.cc" in text("framework/onnx_plugin/CMakeLists.txt")
    assert Path("op/test/trim/gen_data.py").is_file()
    (y,) = EmulatedProject("op", op_type="Trim").run([X]).outputs
    assert np.array_equal(y, X[1:] * 3)
    threshold, attrs = rs.load_op("specs.py:Threshold"), {"default": -0.6, "top": 0.3}
    assert np.array_equal(ProjectOp(Path("op"), threshold, None)([X], attrs)[0], threshold(X, **attrs))
    with pytest.raises(rs.InputError, match="has the ops ThresholdCustom, Trim"):
        EmulatedProject("op")
    with pytest.raises(rs.InputError, match="not for Sobel8"):
        ProjectOp(Path("op"), rs.load_op("Sobel8"), None)


def test_the_op_def_has_nothing_that_canns_generated_code_chokes_on():
    host = project_files(rs.load_op("specs.py:Threshold"))["op_host/threshold_custom.cpp"].decode()
    assert 'Input("int_tensor")' in host and 'Attr("default_attr").AttrType(OPTIONAL)' in host
    assert 'Attr("top").AttrType(REQUIRED).Float();' in host


@pytest.mark.parametrize("name", ["Ceil", "Sign", "Mod", "Trilu", "CumSum", "ResizeV2", "ForeachAdd", "Xor"])
def test_a_name_of_canns_or_of_onnx_gets_another_type(name):
    assert op_types.op_type_for(name) == op_types.op_type_for(f"{name}Custom") == f"{name}Custom"


def test_the_model_of_the_onnx_command_has_the_projects_type(capsys):
    assert main(shlex.split("onnx --op Sign --stack ascend -o sign.onnx")) == 0
    assert "CANN has its own Sign" in capsys.readouterr().out
    assert onnx.load("sign.onnx").graph.node[0].op_type == Project(rs.load_op("Sign")).op_type == "SignCustom"
    assert ascend("--model sign.onnx --op Sign") == 0
    assert onnx.load("op/model/sign.onnx").graph.node[0].op_type == "SignCustom"


def test_a_project_that_has_an_op_under_its_own_name_keeps_that_and_takes_both_types():
    update_folder(Path("op"), Project(rs.load_op("Sign"), op_type="Sign").files())
    assert ascend("--op Sign") == 0
    plugin = text("framework/onnx_plugin/sign_plugin.cc")
    assert 'REGISTER_CUSTOM_OP("Sign")' in plugin and "::17::Sign" in plugin and "::11::SignCustom" in plugin


def test_a_model_gives_the_ops_their_attributes_and_its_opsets():
    save_model("""a = Threshold<default = 0.1234567>(x)   b = mine.Trim<margin = 2>(a)   c = Relu(b)
                  d = mine.Trim<margin = 2, default = 0.5>(c)   y = mine.Trim<margin = 3>(d)""")
    assert ascend("--model m.onnx --op specs.py:Threshold --op specs.py:Trim") == 0
    types = [node.op_type for node in onnx.load("op/model/m.onnx").graph.node]
    assert types == ["ThresholdCustom", "Trim", "Relu", "Trim", "TrimCustom2"]
    assert '"mine::3::TrimCustom2"' in text("framework/onnx_plugin/trim_custom2_plugin.cc")
    assert "0.1234567f" in text("framework/onnx_plugin/threshold_custom_plugin.cc")
    assert "atc --model=model/m.onnx" in text("README.md")
    trim = ProjectOp(Path("op"), rs.load_op("specs.py:Trim"), None)
    assert [len(trim([X], {"margin": margin})[0]) for margin in (2, 3)] == [7, 6]


def test_a_built_in_op_takes_a_constant_input_as_its_attribute():
    save_model("axis = Constant<value_int = 1>()   y = CumSum(x, axis)", "float[2,9] x", "float[2,9] y")
    assert ascend("--model m.onnx") == 0
    node = onnx.load("op/model/m.onnx").graph.node[-1]
    assert (node.op_type, list(node.input)) == ("CumSumCustom", ["x"])
    assert {attribute.name: attribute.i for attribute in node.attribute}["axis"] == 1


@pytest.mark.parametrize(
    ("inputs", "arguments", "words"),
    [
        ("float[9] x", "", "no spec covers"),
        ("float[9] x", "--op specs.py:Trim --op Sign", "has no Sign node"),
        ("float[9] x", "--op specs.py:Trim --attr margin=1", "the model gives"),
        ("float16[9] x", "--op specs.py:Trim", "takes float32"),
    ],
)
def test_a_model_that_does_not_fit_gets_one_line(inputs, arguments, words, capsys):
    save_model("y = mine.Trim(x)", inputs)
    assert ascend(f"--model m.onnx {arguments}") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and not Path("op").exists()


@pytest.mark.parametrize(
    ("given", "soc", "version"),
    [
        ("Ascend310B1", "ascend310b", "Ascend310B1"),
        ("ASCEND910B3", "ascend910b", "Ascend910B3"),
        ("ascend910b2c", "ascend910b", "Ascend910B2C"),
        ("Ascend910B4-1", "ascend910b", "Ascend910B4-1"),
        ("Ascend910B", "ascend910b", "Ascend910B1"),
        ("KIRINX90", "kirinx90", "KirinX90"),
    ],
)
def test_a_chip_goes_by_the_names_of_its_parts_and_its_readme_is_its_own(given, soc, version):
    assert chips.chip_named(given).soc == soc
    readme = project_files(rs.load_op("Sign"), given)["README.md"].decode()
    assert f"--soc_version={version} --precision_mode=must_keep_origin_dtype" in readme
    is_phone = soc.startswith("kirin")
    assert [word in readme for word in ("mobile-station", "glibc 2.34", "set_env.sh", "DDK")] == [
        is_phone
    ] * 4
    assert ("aclnn" in readme) != is_phone


def write_spec_with_a_table(loading):
    Path("home/data").mkdir(parents=True)
    for path in ("home/table.npy", "home/data/gain3.npy", "elsewhere.npy"):
        np.save(path, np.arange(256, dtype=np.uint8)[::-1])
    Path("home/table_reader.py").write_text(
        f"{HEAD}TABLE = np.load(__file__.replace('_reader.py', '.npy'))\n"
    )
    Path("home/look.py").write_text(
        f"{HEAD}from pathlib import Path\nHERE = Path(__file__).parent\n{loading}\n"
        "@rs.op('Look', {'x': 'uint8[W]'}, {'y': 'uint8[W]'})\ndef look(x):\n    return TABLE[x]\n"
    )


@pytest.mark.parametrize(
    "loading",
    [
        "TABLE = np.load(HERE / 'table.npy')",
        "TABLE = np.load(HERE / 'data' / f'gain{1 + 2}.npy')",
        "TABLE = np.load('elsewhere.npy')",
        "from table_reader import TABLE",
    ],
)
def test_a_project_has_the_files_and_modules_that_its_spec_needs(loading, monkeypatch):
    monkeypatch.delitem(sys.modules, "table_reader", raising=False)
    write_spec_with_a_table(loading)
    assert ascend("--op home/look.py") == 0
    shutil.rmtree("home")
    Path("elsewhere.npy").unlink()
    Path("op").rename("moved")
    subprocess.run([sys.executable, "-I", "gen_data.py"], cwd="moved/test", check=True, capture_output=True)
    x, y = (np.fromfile(f"moved/test/{name}.bin", np.uint8) for name in "xy")
    assert np.array_equal(y, 255 - x)


@pytest.mark.parametrize(
    ("loading", "words"),
    [
        ("TABLE = np.load(HERE.parent / 'elsewhere.npy')", "elsewhere.npy"),
        ("TABLE = np.load({here!r})", "it reads"),
        ("TABLE = __import__('table_reader').TABLE", "table_reader"),
        ("TABLE = np.full(256, len(list(HERE.glob('*.npy'))), np.uint8)", "other results"),
    ],
)
def test_a_spec_that_would_fail_elsewhere_is_refused(loading, words, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "table_reader", raising=False)
    write_spec_with_a_table(loading.format(here=str(Path("home/table.npy").absolute())))
    assert ascend("--op home/look.py") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "would not work elsewhere" in line and words in line and not Path("op").exists()

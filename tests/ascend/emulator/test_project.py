"""EmulatedProject: building, the host code, blocks, counters, and bad calls."""

import shutil

import numpy as np
import pytest

from rknn_sobel.ascend.chips import CHIPS
from rknn_sobel.ascend.emulator import EmulatedProject, KernelError, Stats
from rknn_sobel.ascend.naming import snake_case
from rknn_sobel.errors import BuildError, InputError
from tests.ascend.emulator.projects import source, write_project

X = np.random.default_rng(0).integers(0, 256, 50_001, np.uint8)
DOUBLED = np.minimum(X.astype(int) * 2, 255)
WHOLE = {"case": 0, "size": X.size}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_project(tmp_path_factory.mktemp("dou ble é"), source("double.cpp"))


@pytest.fixture(scope="module")
def project(folder):
    return EmulatedProject(folder)


@pytest.mark.parametrize("soc", CHIPS)
def test_a_tiled_kernel_runs_on_all_cores_and_is_counted(folder, soc):
    result = EmulatedProject(folder, soc).run([X], {**WHOLE, "blocks": -1})
    np.testing.assert_array_equal(result.outputs[0], DOUBLED)
    assert result.stats == Stats({"Muls": 49, "Cast": 98}, 98, X.size, X.size, 6144, CHIPS[soc].cores, 0)
    assert result.stats.vector_calls == 147


def test_the_number_of_cores_can_be_chosen(folder):
    result = EmulatedProject(folder, "ascend910b", cores=3).run([X], {**WHOLE, "blocks": -1})
    assert result.stats.blocks == 3
    np.testing.assert_array_equal(result.outputs[0], DOUBLED)


def test_the_inputs_dtypes_choose_the_variant(project):
    signed = X.view(np.int8)[::-1]
    [y] = project.run([signed], WHOLE).outputs
    assert y.dtype == np.int8
    np.testing.assert_array_equal(y, np.clip(signed.astype(int) * 2, -128, 127))


def test_attributes_defaults_and_the_platform_reach_the_kernel(project):
    result = project.run([X], {"case": 1, "size": 48})
    assert result.outputs[0].view(np.int64).tolist() == [120832, 3, ord("e"), 50, 0, 3003]
    assert (result.printed, result.stats.scalar_accesses) == ("hello from block 0\n", 6)
    given = {"case": 1, "size": 48, "scale": 2, "taps": (5, -(2**40)), "mode": "z"}
    facts = project.run([X, X], given).outputs[0].view(np.int64)
    assert facts.tolist() == [120832, -(2**40), ord("z"), 200, 1, 3003]


def test_empty_outputs_launch_nothing(project):
    result = project.run([X[:0]], {"case": 0, "size": 0})
    assert (result.outputs[0].shape, result.stats.blocks) == ((0,), 0)


@pytest.mark.parametrize(
    ("attrs", "rule", "words"),
    [
        ({"case": -1}, "refused", 'TilingFunc: it refuses .* "the moon is in the wrong phase"'),
        ({"case": -2}, "host", r"op_host/probe.cpp:\d+: .* declared as Int and read as Float"),
        ({"case": -3}, "crash", r"op_host/probe.cpp:\d+: the code crashed"),
        ({"case": -4}, "tiling", "the kernel reads 40 bytes, and TilingFunc gave 0"),
        ({"case": -5}, "host", "InferDataType: it gives y float32, and the OpDef declares uint8"),
        ({"case": 0, "size": -2}, "host", "InferShape: it gives axis 0 of y the size -2"),
        ({"case": 0, "size": 2**62}, "memory", "y is too large"),
        ({"case": 0, "blocks": 0}, "blocks", "asks for 0 blocks"),
        ({"case": 0, "blocks": 2}, "blocks", "asks for 2 blocks"),
    ],
)
def test_faults_of_the_host_code(project, attrs, rule, words):
    with pytest.raises(KernelError, match=words) as caught:
        project.run([X], attrs)
    assert caught.value.rule == rule


@pytest.mark.parametrize(
    ("inputs", "attrs", "words"),
    [
        ([], WHOLE, "needs the input x"),
        ([X, X, X], WHOLE, "an array for each of: x, second"),
        ([X.astype(np.float32)], WHOLE, "takes uint8 or int8, not float32"),
        ([X], {}, "needs a value for the attribute case"),
        ([X], {**WHOLE, "colour": 1}, "has no attribute colour"),
        ([X], {"case": 0.5}, "case as Int"),
        ([X], {**WHOLE, "taps": 3}, "taps as ListInt"),
        ([X], {**WHOLE, "mode": 3}, "mode as String"),
    ],
)
def test_a_call_that_does_not_fit_the_op_def(project, inputs, attrs, words):
    with pytest.raises(InputError, match=words):
        project.run(inputs, attrs)


def test_an_edit_is_rebuilt_and_the_folder_may_then_go(tmp_path, project):
    write_project(tmp_path / "edited", source("double.cpp").replace("half(2)", "half(0)"))
    edited = EmulatedProject(tmp_path / "edited")
    shutil.rmtree(tmp_path / "edited")
    assert not edited.run([X], WHOLE).outputs[0].any()
    assert project.run([X], WHOLE).outputs[0].any()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("half(2)", "2", r"op_kernel/probe.cpp:\d+:\d+: error: no matching function for call to 'Muls'"),
        ("void probe(", "void other(", "no member named 'probe'"),
        ("GM_ADDR xAddress, GM_ADDR,", "GM_ADDR xAddress,", r"probe.cpp:8:.* expected 4, have 5"),
    ],
)
def test_a_kernel_that_does_not_compile_is_named_by_the_users_path(tmp_path, old, new, words):
    write_project(tmp_path, source("double.cpp").replace(old, new))
    with pytest.raises(BuildError, match=words) as caught:
        EmulatedProject(tmp_path)
    assert "op_kernel/probe.cpp" in str(caught.value)
    assert "ascend-host" not in str(caught.value)


def test_a_kernel_may_be_named_like_a_c_function_and_may_exit(tmp_path):
    host = source("host.cpp").replace("Probe", "Memcpy")
    kernel = (
        source("double.cpp").replace("void probe(", "void memcpy(").replace("ProbeTiling", "MemcpyTiling")
    )
    kernel = 'extern "C" void exit(int);\n' + kernel.replace("return;", "exit(0);")
    write_project(tmp_path, kernel, host)
    with pytest.raises(BuildError, match=r"op_kernel/memcpy\.cpp: is missing"):
        EmulatedProject(tmp_path)
    (tmp_path / "op_kernel/probe.cpp").rename(tmp_path / "op_kernel/memcpy.cpp")
    renamed = EmulatedProject(tmp_path)
    np.testing.assert_array_equal(renamed.run([X], WHOLE).outputs[0], DOUBLED)
    with pytest.raises(KernelError, match="ended the emulator with exit status 0"):
        renamed.run([X], {"case": 1, "size": 48})


def test_a_wrong_folder_or_chip(tmp_path):
    with pytest.raises(InputError, match="is not an Ascend C project"):
        EmulatedProject(tmp_path / "nothing")
    write_project(tmp_path, source("double.cpp"), source("host.cpp").replace('.AddConfig("kirinx90")', ""))
    with pytest.raises(InputError, match="made for kirin9030, ascend310b, ascend910b, not for kirinx90"):
        EmulatedProject(tmp_path, "kirinx90")
    with pytest.raises(InputError, match="unknown chip 'pentium'"):
        EmulatedProject(tmp_path, "pentium")


def host_using(tmp_path, expression):
    host = source("host.cpp").replace("attrs->GetStr(5)[0]", expression)
    project = EmulatedProject(write_project(tmp_path, source("double.cpp"), host))
    return project.run([X], {"case": 1, "size": 48}).outputs[0].view(np.int64)[2]


def test_host_code_may_use_templates_of_the_cpp_library(tmp_path):
    assert host_using(tmp_path, "std::max<int64_t>(7, 3)") == 7


@pytest.mark.long
def test_host_code_may_link_to_the_cpp_library(tmp_path):
    assert (
        host_using(tmp_path, 'std::stol(std::string("4") + std::to_string(which)) + std::vector<long>(3)[1]')
        == 41
    )


@pytest.mark.parametrize(
    ("name", "snake"),
    [
        ("SobelCustom", "sobel_custom"),
        ("Sobel8", "sobel8"),
        ("NV12ToRGB", "nv12_to_rgb"),
        ("RGBSum", "rgb_sum"),
        ("My_Op", "my_op"),
    ],
)
def test_snake_case_is_canns(name, snake):
    assert snake_case(name) == snake

import dataclasses
import tempfile

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import board, standin
from rknn_sobel.rknn.board import host, runner
from tests.rknn.specs import rank

FAIL, CRASH, USE_NPU, COUNT_VARIABLES, LEAVE_GPU = -1, -2, -3, -4, -5
ARCHES = ["host", "aarch64", "armhf"]


def twice(shape=(2, 3), **options):
    x, y = standin.Tensor("an input", shape), standin.Tensor("y", shape)
    return standin.build_model([x], [y], [standin.Node("cstTwice", "node", [x], [y])], **options)


def asking(request):
    return [np.full((2, 3), request)]


@pytest.mark.parametrize("arch", ARCHES)
def test_runs_a_plugin_in_an_empty_environment(plugin, arch):
    result = board.run_host(twice(), [plugin(arch)], asking(COUNT_VARIABLES), arch)
    assert result.outputs[0].tolist() == [[0, -8, -8], [-8, -8, -8]]
    assert result.description.startswith("the stand-in runtime")
    assert ("qemu" in result.description) == (arch != "host")
    assert result.warnings == []


def test_one_process_serves_many_runs_and_leaves_no_file(plugin, tmp_path, monkeypatch):
    library = plugin()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with board.Board(twice(), standin.library(), [library]) as opened:
        assert [(tensor.name, tensor.shape) for tensor in opened.inputs] == [("an input", (2, 3))]
        for value in range(3):
            assert (opened.run(np.full((2, 3), value))[0] == 2 * value).all()
        with pytest.raises(rs.InputError, match=r"1 input\(s\) \(an input\), but got 0"):
            opened.run()
    assert not list(tmp_path.iterdir())
    with pytest.raises(rs.RunError, match="has stopped"):
        opened.run(np.zeros((2, 3)))


@pytest.mark.parametrize("nhwc_inputs", [False, True])
def test_an_image_reaches_a_planar_input(plugin, nhwc_inputs):
    image = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    result = board.run_host(twice((1, 3, 4, 5), nhwc_inputs=nhwc_inputs), [plugin()], [image])
    assert np.array_equal(result.outputs[0][0], 2 * image.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("arch", "chip", "register"),
    [("host", "rk3588", 0x45), ("aarch64", "rk3576", 0x47), ("armhf", "rk3566", 0)],
)
def test_the_mock_serves_the_drivers_calls_and_a_job_brings_a_warning(
    plugin, monkeypatch, arch, chip, register
):
    def with_mock(*arguments):
        return dataclasses.replace(board.choose_machine(*arguments), mock_npu=True)

    monkeypatch.setattr(host, "choose_machine", with_mock)
    monkeypatch.setenv("RKNN_SOBEL_MOCK_CHIP", chip)
    with board.Board(twice(), standin.library(arch), [plugin(arch)]) as opened:
        opened.run(*asking(1))
        assert opened.warnings == []
        for _ in range(2):
            assert opened.run(*asking(USE_NPU))[0][0, 0] == register
        assert opened.warnings == [runner.NPU_WARNING]
        assert opened.description.endswith("with a mock NPU")


def test_a_node_that_left_the_gpu_brings_a_warning(plugin):
    result = board.run_host(twice(), [plugin()], asking(LEAVE_GPU))
    assert result.warnings == ["cstTwice: no GPU, so it is left to the CPU."]


def test_a_failure_quotes_the_plugin_and_keeps_the_log(plugin):
    with pytest.raises(
        board.BoardError, match=r"rknn_run returned -1.*cstTwice: cannot\. Try harder\. The"
    ) as caught:
        board.run_host(twice(), [plugin()], asking(FAIL))
    assert not caught.value.crashed
    assert str(caught.value.log) in str(caught.value)
    assert "cstTwice: cannot" in caught.value.log.read_text()


@pytest.mark.parametrize("arch", ["host", "aarch64"])
def test_a_crash_is_one_line(plugin, arch):
    with pytest.raises(board.BoardError, match=r"crashed \(Segmentation fault\) while running") as caught:
        board.run_host(twice(), [plugin(arch)], asking(CRASH), arch)
    assert caught.value.crashed
    assert "\n" not in str(caught.value)


def test_the_runtime_tells_each_nodes_inputs_and_attributes():
    x, middle, y = (standin.Tensor(name, (2, size)) for name, size in (("x", 3), ("middle", 4), ("y", 5)))
    own = {"pick": "a b\n", "shift": -3, "gain": 0.5, "weights": ()}
    nodes = [
        standin.Node("cstRank", "first", [x], [middle], {**own, "unknown": 1}),
        standin.Node("cstRank", "second", [middle, x], [y], {"weights": [7]}),
    ]
    defaults = rank.coerce_attrs({"shift": 9})
    first, second = board.list_nodes(standin.build_model([x], [y], nodes), standin.library(), rank, defaults)
    assert (first.input_shapes, first.attrs) == ([(2, 3)], own)
    assert (second.input_shapes, second.attrs) == ([(2, 4), (2, 3)], {**defaults, "weights": (7,)})


def test_a_converted_models_ops_are_matched_with_the_plugins():
    model = board.ModelInfo("rk3588", ("cstA",))
    (warning,) = runner._match_ops(model, ["cstA", "cstB", "Floor"])
    assert "has no cstB" in warning
    with pytest.raises(rs.InputError, match="has cstA, and no plugin"):
        runner._match_ops(model, ["cstB"])


def test_a_model_that_the_runtime_refuses(plugin):
    with pytest.raises(board.BoardError, match=r"rknn_init returned -6\) while loading the model"):
        board.run_host(twice()[:-9], [plugin()], asking(1))


def test_a_library_that_is_not_a_plugin():
    with pytest.raises(board.BoardError, match="exports neither get_rknn_custom_op nor get_custom_op"):
        board.run_host(twice(), [standin.library()], asking(1))


def test_a_plugin_for_another_architecture(plugin):
    with pytest.raises(rs.InputError, match=r"built for armhf.*is for aarch64.*build --arch aarch64"):
        board.run_host(twice(), [plugin("armhf")], asking(1), "aarch64")

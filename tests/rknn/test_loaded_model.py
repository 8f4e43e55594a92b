"""One model runs through the same calls, wherever it is loaded."""

import contextlib

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.model import one_node_model, open_model, preparation
from rknn_sobel.rknn import board, converter, standin
from rknn_sobel.rknn.converter.job import new_job
from rknn_sobel.rknn.loaded_model import LoadedModel
from rknn_sobel.rknn.plugin import build_plugin
from rknn_sobel.rknn.runtime import locate

SOBEL, SHAPE = rs.load_op("SobelCustom"), (1, 8, 10, 3)


def sobel_job():
    model = open_model(one_node_model(SOBEL, "rknn", [SHAPE]), [SOBEL])
    return new_job(preparation.prepare(model, [model.proto.graph.node[0].name]), "rk3588")


@pytest.fixture(params=["stand-in", "board", "simulator", "real runtime"])
def model(request):
    with contextlib.ExitStack() as stack:
        if request.param == "stand-in":
            loaded = rs.Session(rs.one_node_model(SOBEL, [SHAPE]))
            rs.register(loaded, SOBEL, backend="numpy")
        elif request.param == "board":
            plugin = build_plugin(SOBEL, "cpu", shapes=[SHAPE], portable=False)
            loaded = board.Board(rs.one_node_model(SOBEL, [SHAPE]), standin.library(), [plugin])
        elif request.param == "simulator":
            loaded = converter.Simulator(stack.enter_context(sobel_job()), request.getfixturevalue("toolkit"))
        else:
            runtime = locate.named_runtime() or pytest.skip("RKNN_SOBEL_RUNTIME names no librknnrt.so")
            plugin = build_plugin(SOBEL, "cpu", board.runtime_arch(runtime), shapes=[SHAPE])
            loaded = board.Board(board.one_node_rknn(SOBEL, [SHAPE]), runtime, [plugin])
        yield stack.enter_context(loaded)


def test_it_runs_many_frames_survives_bad_input_and_closes(model):
    assert isinstance(model, LoadedModel) and model.description
    for seed in range(3):
        frame = np.random.default_rng(seed).integers(0, 256, SHAPE, np.uint8)
        (edges,) = model.run(frame)
        assert [edges.shape] == model.output_shapes
        np.testing.assert_array_equal(edges, SOBEL(frame))
        with pytest.raises(rs.InputError, match=r"takes 1 input\(s\)"):
            model.run()
        with pytest.raises(rs.InputError, match="the data is 2x2"):
            model.run(np.zeros((2, 2)))
    assert model.warnings == []
    model.close()
    with pytest.raises(rs.RunError, match=r"closed|stopped"):
        model.run(frame)


def test_the_toolkit_takes_the_next_job_once_its_simulator_is_closed(toolkit):
    with sobel_job() as job, converter.Simulator(job, toolkit) as simulator:
        layers = simulator.layers
    with sobel_job() as job:
        assert job.run(toolkit) == layers != []

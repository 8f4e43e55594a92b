import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import rknn_sobel as rs
from rknn_sobel.model import one_node_model
from rknn_sobel.rknn import standin
from rknn_sobel.rknn.runtime import locate
from rknn_sobel.rknn.runtime.ffi import ffi
from rknn_sobel.support import toolchain
from tests.rknn.specs import double, one_node, pixels, rank

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def no_real_runtime(monkeypatch):
    monkeypatch.delenv("RKNN_SOBEL_RUNTIME", raising=False)


def doubling(model=None, **callbacks):
    session = rs.Session(model or one_node())
    rs.register(session, rs.CustomOp("cstTest", double, **callbacks))
    return session


def onnx_model(shape=(2, 3), op_type="Test"):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    node = helper.make_node(op_type, ["x", "bias"], ["y"], mode="twice")
    bias = numpy_helper.from_array(np.float32([1, 2, 3]), "bias")
    return helper.make_model(helper.make_graph([node], "graph", [x], [y], [bias]))


@pytest.mark.parametrize("array", [X, X.astype(np.uint8), X.astype(">f8"), X.tolist(), np.asfortranarray(X)])
def test_run_takes_any_real_array_and_gives_float32(array):
    with doubling() as session:
        (y,) = session.run(array)
    assert (y.dtype, y.tolist()) == (np.float32, (2 * X).tolist())


def test_a_session_describes_itself():
    with rs.Session(rs.one_node_model(rank, [(2, 5, 7, 3)])) as session:
        assert session.description == "the stand-in runtime"
        assert (session.input_shapes, session.output_shapes) == ([(2, 5, 7, 3)], [(2, 1, 5, 7)])


def test_an_input_that_the_runtime_wants_as_nhwc_is_taken_in_either_order():
    planar = pixels(2, 3, 4, 5).astype(np.float32)
    with doubling(one_node(shape=planar.shape, nhwc_inputs=True)) as session:
        assert session.input_shapes == [planar.shape]
        for given in (planar, planar.transpose(0, 2, 3, 1)):
            np.testing.assert_array_equal(session.run(given)[0], 2 * planar)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ([], "takes 1 input"),
        ([X.T], "is 2x3, but the data is 3x2"),
        ([X + 1j], "real numbers"),
        ([[[1], [2, 3]]], "ragged"),
    ],
)
def test_wrong_arrays_are_refused(arrays, cause):
    with doubling() as session, pytest.raises(rs.InputError, match=cause):
        session.run(*arrays)


def test_a_run_with_no_op_says_so_once(capfd):
    with (
        rs.Session(one_node()) as session,
        pytest.raises(rs.RunError, match="no op is registered for cstTest"),
    ):
        session.run(X)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("op_type", ["Test", "cstTest"])
def test_an_onnx_model_of_custom_nodes_runs(tmp_path, op_type):
    def compute(node, inputs, outputs):
        outputs[0][...] = inputs[0] * len(node.attr("mode")) + inputs[1]

    onnx.save(onnx_model(op_type=op_type), tmp_path / "модель.onnx")
    for model in (tmp_path / "модель.onnx", onnx_model(op_type=op_type).SerializeToString()):
        with rs.Session(model) as session:
            rs.register(session, rs.CustomOp("cstTest", compute))
            np.testing.assert_array_equal(session.run(X)[0], 5 * X + [1, 2, 3])


@pytest.mark.parametrize("batch", [1, 2])
def test_the_converters_one_node_model_runs_on_an_array_in_the_specs_shape(batch):
    x = pixels(batch, 5, 7, 3)
    model = one_node_model(rank, "rknn", [x.shape], {"pick": "high", "weights": (4,)})
    with rs.Session(model) as session:
        rs.register(session, rank, backend="numpy")
        np.testing.assert_array_equal(session.run(x)[0], rank(x, pick="high", weights=(4,)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot be read"),
        (b"", "is empty"),
        (b"not a model", "ONNX"),
        (one_node()[:-3], "cut short"),
        (onnx_model(["n", 3]).SerializeToString(), "no fixed shape"),
    ],
)
def test_a_bad_model_file_gets_one_line_that_names_it(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "model").write_bytes(content)
    with pytest.raises(rs.InputError, match=cause) as caught:
        rs.Session(tmp_path / "model")
    assert str(tmp_path / "model") in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_converted_model_goes_to_the_boards_own_runtime_and_never_to_the_standin(tmp_path, monkeypatch):
    monkeypatch.setattr(locate, "BOARD_RUNTIME", tmp_path / "librknnrt.so")
    with pytest.raises(rs.ToolMissingError, match=r"needs Rockchip's runtime.*RKNN_SOBEL_RUNTIME"):
        rs.Session(b"RKNN\6\0\0\0")
    locate.BOARD_RUNTIME.symlink_to(standin.library())
    with pytest.raises(rs.InputError, match=r"the stand-in cannot run a \.rknn model"):
        rs.Session(b"RKNN\6\0\0\0")


def test_a_board_is_told_what_the_standin_would_need(monkeypatch):
    monkeypatch.delenv("RKNN_SOBEL_CACHE", raising=False)
    monkeypatch.setitem(sys.modules, "platformdirs", None)
    with pytest.raises(rs.ToolMissingError, match="pip install platformdirs"):
        rs.Session(one_node())


def test_the_variable_names_the_runtime_except_for_a_standin_model(tmp_path, monkeypatch):
    other = tmp_path / "librknnrt.so"
    other.write_bytes(standin.library().read_bytes())
    monkeypatch.setenv("RKNN_SOBEL_RUNTIME", str(other))
    model = onnx_model().SerializeToString()
    assert rs.Session(model).runtime.path == str(other)
    assert rs.Session(model, standin.library()).runtime.path == str(standin.library())
    assert rs.Session(one_node()).runtime.path == str(standin.library())


def test_a_bad_runtime_is_refused_before_it_can_crash(tmp_path):
    (tmp_path / "short.so").write_bytes(standin.library().read_bytes()[:5000])
    (tmp_path / "text.so").write_text("INPUT(librknnrt.so.1)")
    (tmp_path / "other.c").write_text("int other;")
    toolchain.cc(["-shared", "-O2", "-s", tmp_path / "other.c", "-o", tmp_path / "other.so"])
    causes = {
        tmp_path / "short.so": "cut short",
        tmp_path / "text.so": "not a shared library",
        tmp_path / "missing.so": "cannot be read",
        tmp_path / "other.so": "not an RKNN runtime",
        standin.library("armhf"): "built for armhf",
    }
    for path, cause in causes.items():
        with pytest.raises(rs.InputError, match=cause):
            rs.Session(one_node(), path)


class TestLifetimes:
    def test_callbacks_live_as_long_as_the_context_and_no_longer(self):
        def compute(node, inputs, outputs):
            double(node, inputs, outputs)

        session, alive = rs.Session(one_node()), weakref.ref(compute)
        rs.register(session, rs.CustomOp("cstTest", compute))
        del compute
        gc.collect()
        assert session.run(X)[0][1, 2] == 10
        del session
        gc.collect()
        assert alive() is None

    def test_closing_twice_destroys_once(self):
        destroyed = []
        session = doubling(destroy=destroyed.append)
        session.close()
        session.close()
        assert len(destroyed) == 1
        for use in (lambda: session.run(X), lambda: rs.register(session, rank, backend="numpy")):
            with pytest.raises(rs.RunError, match="closed"):
                use()

    def test_a_dropped_session_is_destroyed(self):
        destroyed = []
        doubling(destroy=destroyed.append)
        assert len(destroyed) == 1

    @pytest.mark.parametrize("misuse", [lambda session: session.close(), lambda session: session.run(X)])
    def test_a_callback_cannot_pull_its_session_away(self, misuse):
        with rs.Session(one_node()) as session:
            rs.register(session, rs.CustomOp("cstTest", lambda *_: misuse(session)))
            with pytest.raises(rs.RunError, match="cannot use the session"):
                session.run(X)

    def test_a_duplicate_outlives_its_original_and_every_init_has_one_destroy(self):
        calls, twin = [], ffi.new("rknn_context *")
        with doubling(
            init=lambda *_: calls.append("init"), destroy=lambda _: calls.append("destroy")
        ) as session:
            with session.context() as context:
                session.runtime.call("rknn_dup_context", ffi.new("rknn_context *", context), twin)
            with pytest.raises(rs.RunError, match="was duplicated"):
                session.run(X)
        session.runtime.call("rknn_run", twin[0], ffi.NULL)
        session.runtime.call("rknn_destroy", twin[0])
        assert calls == ["init", "destroy"] * 3

    def test_descriptors_and_mappings_stay_flat(self):
        def usage():
            gc.collect()
            with open("/proc/self/maps") as maps:
                return len(os.listdir("/proc/self/fd")), len(maps.readlines())

        doubling().close()
        descriptors, mappings = usage()
        for _ in range(300):
            with doubling() as session:
                session.run(X)
        assert usage()[0] <= descriptors
        assert usage()[1] < mappings + 30


@pytest.mark.parametrize("shared", [True, False])
def test_threads_get_their_own_results_and_their_own_failures(shared):
    def compute(node, inputs, outputs):
        if inputs[0][0, 0] % 5 == 0:
            raise ValueError(f"<{int(inputs[0][0, 0])}>")
        double(node, inputs, outputs)

    def open_session():
        session = rs.Session(one_node())
        rs.register(session, op)
        return session

    def work(number):
        try:
            return (common if shared else open_session()).run(X + number)[0][0, 0]
        except rs.RunError as error:
            return str(error.__cause__)

    op = rs.CustomOp("cstTest", compute)
    with open_session() as common, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(100))) == [2 * n if n % 5 else f"<{n}>" for n in range(100)]

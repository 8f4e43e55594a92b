"""What only the stand-in has. The habits that it shares with Rockchip's runtime are in tests/contract."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import elf, standin
from rknn_sobel.rknn.abi import DTYPES
from rknn_sobel.rknn.runtime.ffi import abi, ffi
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from rknn_sobel.rknn.standin.model import read_nodes
from rknn_sobel.support.files import resource
from tests.rknn.specs import double, one_node


def copy(node, inputs, outputs):
    outputs[0][...] = inputs[0]


def stray_write(index):
    def compute(node, inputs, outputs):
        ffi.cast("float *", outputs[0].ctypes.data)[index] = 1

    return rs.CustomOp("cstTest", compute)


def chain(exact=False, shape=(2, 3)):
    x, between, y = Tensor("x", shape), Tensor("between", shape, exact=exact), Tensor("y", shape)
    constant = Tensor("constant", (2,), [1, 2])
    first = Node("cstTest", "first", [x, constant], [between], {"i": 3, "f": (0.5, 1.5), "s": 'a "b"'})
    return build_model([x], [y], [first, Node("cstTest", "second", [between], [y])], offset=8)


@pytest.mark.parametrize("arch", ["aarch64", "armhf"])
def test_it_builds_for_boards(arch):
    assert elf.library_arch(standin.library(arch).read_bytes(), "", "") == arch


def test_no_malformed_model_upsets_it_under_the_sanitizers(tmp_path):
    sources = [Path(__file__).with_name("mutate_model.c"), *resource("csrc/standin").glob("*.c")]
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wall", "-Wextra", "-Werror"]
    includes = [f"-I{resource('csrc/standin')}", f"-I{resource('csrc/include')}"]
    subprocess.run(["gcc", *flags, *includes, *sources, "-lm", "-o", tmp_path / "mutate"], check=True)
    (tmp_path / "model").write_bytes(chain())
    done = subprocess.run([tmp_path / "mutate", tmp_path / "model"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    cut, changed, tried = map(int, done.stdout.split())
    assert cut == 0
    assert 0 < changed < tried


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (lambda x, y: [], "used before it is made"),
        (lambda x, y: [Node("cstTest", "a", [y], [y])], "used before it is made"),
        (lambda x, y: [Node("cstTest", "a", [x], [y]), Node("cstTest", "b", [x], [y])], "made twice"),
        (lambda x, y: [Node("cstTest", "a", [x], [y, Tensor("z", (0,))])], "empty or over 4 GiB"),
        (lambda x, y: [Node("cstTest", "a", [x], [y, Tensor("z", (2**16,) * 4)])], "empty or over 4 GiB"),
        (lambda x, y: [Node("cstTest", "a", [x], [y, Tensor("z", (-1,))])], "cannot hold -1"),
        (lambda x, y: [Node("cstTest", "a", [x], [y, Tensor("x", (5,))])], "two tensors"),
        (lambda x, y: [Node("c" * 256, "a", [x], [y])], "name is too long"),
        (lambda x, y: [Node("cstTest", "a", [x], [y], {"w": np.eye(2)})], "aborts on a tensor"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(nodes, cause):
    x, y = Tensor("x", (2,)), Tensor("y", (2,))
    with pytest.raises(rs.InputError, match=cause):
        rs.Session(build_model([x], [y], nodes(x, y)))


def test_a_write_past_the_end_hits_a_guard_page():
    script = (
        "import rknn_sobel as rs; from tests.rknn.standin.test_standin import *\n"
        "session = rs.Session(one_node()); rs.register(session, stray_write(6)); session.run(np.ones((2, 3)))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[3])
    assert done.returncode == -signal.SIGSEGV


def test_a_write_before_the_start_fails_the_run():
    with rs.Session(one_node()) as session:
        rs.register(session, stray_write(-1))
        with pytest.raises(rs.RunError, match="wrote outside tensor 'y'"):
            session.run(np.ones((2, 3)))


def test_the_cause_survives_another_sessions_end_during_the_run():
    other = rs.Session(one_node())

    def compute(node, inputs, outputs):
        other.close()  # as the garbage collector may
        ffi.cast("float *", outputs[0].ctypes.data)[-1] = 0

    with rs.Session(one_node()) as session:
        rs.register(session, rs.CustomOp("cstTest", compute))
        with pytest.raises(rs.RunError, match="wrote outside tensor 'y'"):
            session.run(np.ones((2, 3)))


def test_an_unwritten_element_is_nan_and_not_the_last_runs():
    def compute(node, inputs, outputs):
        outputs[0][: int(inputs[0][0])] = 7

    with rs.Session(one_node(shape=(2,))) as session:
        rs.register(session, rs.CustomOp("cstTest", compute))
        assert session.run([2, 0])[0].tolist() == [7, 7]
        assert np.isnan(session.run([1, 0])[0]).tolist() == [False, True]


def test_a_model_can_ask_for_an_offset():
    offsets = []

    @ffi.callback("rknn_custom_op_callback")
    def ignores_offset(context, inputs, n_inputs, outputs, n_outputs):
        offsets.extend([inputs.mem.offset, outputs.mem.offset])
        ffi.cast("float *", outputs.mem.virt_addr)[0] = 1
        return 0

    op = ffi.new("rknn_custom_op *", {"target": 1, "op_type": b"cstTest", "compute": ignores_offset})
    with rs.Session(one_node(offset=8192)) as session:
        with session.context() as context:
            session.runtime.call("rknn_register_custom_ops", context, op, 1)
        with pytest.raises(rs.RunError, match=r"virt_addr \+ offset"):
            session.run(np.ones((2, 3)))
    assert offsets == [8192, 8192]


@pytest.mark.parametrize("exact", [False, True])
def test_tensors_between_nodes_are_rounded_as_numpy_rounds_to_float16(exact):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = np.sort(halves[np.isfinite(halves)].astype(np.float32))
    ties = (halves[1:] + halves[:-1]) / 2
    edges = np.float32([65519.9, 65520, -3e38, np.inf, np.nan, 1e-45])
    x = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), edges])
    with rs.Session(chain(exact, x.shape)) as session, np.errstate(over="ignore"):
        rs.register(session, rs.CustomOp("cstTest", copy))
        np.testing.assert_array_equal(session.run(x)[0], x if exact else x.astype(np.float16))


@pytest.mark.parametrize("code", DTYPES)
def test_each_input_type_is_converted(code):
    x = np.array([0, 1, -1, 100, -128, 2**-20]).astype(np.float16 if DTYPES[code].kind == "f" else np.int8)
    x = x.astype(DTYPES[code])
    data = ffi.from_buffer(x)
    result = np.empty(6, np.float32)
    with rs.Session(one_node(shape=(6,))) as session:
        rs.register(session, rs.CustomOp("cstTest", double))
        given = ffi.new("rknn_input *", {"buf": data, "size": x.nbytes, "type": code})
        lent = ffi.new("rknn_output *")
        with session.context() as context:
            session.runtime.call("rknn_inputs_set", context, 1, given)
            session.runtime.call("rknn_run", context, ffi.NULL)
            session.runtime.call("rknn_outputs_get", context, 1, lent, ffi.NULL)
            ffi.memmove(result, lent.buf, lent.size)
            session.runtime.call("rknn_outputs_release", context, 1, lent)
    np.testing.assert_array_equal(result, 2 * x.astype(np.float32))


def test_a_destroyed_context_is_refused():
    with rs.Session(one_node()) as session, session.context() as context:
        lib = session.runtime.lib
    with rs.Session(one_node()):
        assert lib.rknn_destroy(context) == lib.rknn_run(context, ffi.NULL) == abi.RKNN_ERR_CTX_INVALID


def test_nodes_are_read_back():
    first, second = read_nodes(chain())
    assert first.attrs == {"name": "cstTest:first", "i": 3, "f": (0.5, 1.5), "s": 'a "b"'}
    assert (first.input_shapes, second.name) == ([(2, 3), (2,)], "second")

import traceback

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.runtime.ffi import ffi
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from tests.rknn.specs import double, one_node

X = np.arange(-2, 4, dtype=np.float32).reshape(2, 3)

SCALE = """
#if !defined(CL_DTYPE_half) || !defined(__FAST_RELAXED_MATH__)
#error the runtime's options are missing
#endif
kernel void scale(global const float *x, global float *y, float gain, int shift) {
    y[get_global_id(0)] = x[get_global_id(0)] * gain + shift;
}
kernel void negate(global const float *x, global float *y) { y[get_global_id(0)] = -x[get_global_id(0)]; }
"""


def run(op, model=None, x=X):
    with rs.Session(model or one_node()) as session:
        rs.register(session, op)
        return session.run(x)[0]


def broken(node, *_tensors):
    raise KeyError("no such thing")


def test_each_node_keeps_its_own_data_from_init_to_destroy():
    a, b, c = (Tensor(name, (2, 3)) for name in "abc")
    nodes = [Node("cstTest", "one", [a], [b], {"add": 1}), Node("cstTest", "ten", [b], [c], {"add": 10})]
    ended = {}

    def init(node, inputs, outputs):
        node.data = node.attr("add")

    def compute(node, inputs, outputs):
        outputs[0][...] = inputs[0] + node.data

    op = rs.CustomOp("cstTest", compute, init, broken, lambda node: ended.update({node.name: node.data}))
    np.testing.assert_array_equal(run(op, build_model([a], [c], nodes, offset=12)), X + 11)
    assert ended == {"cstTest:one": 1, "cstTest:ten": 10}


def test_attributes_arrive_as_python_values():
    attrs = {"i": -(2**31), "f": 0.25, "s": 'é "q" \\', "ints": (1, 2), "texts": ("a", "b"), "blank": ""}
    seen = {}

    def init(node, inputs, outputs):
        seen.update({name: node.attr(name) for name in attrs})
        seen.update(missing=node.attr("missing", 7), one=node.attr("one", ()), none=node.attr("none", (1,)))

    run(rs.CustomOp("cstTest", double, init), one_node(attrs={**attrs, "one": (5,), "none": ()}))
    assert seen == {**attrs, "missing": 7, "one": (5,), "none": ()}


@pytest.mark.parametrize("name", ["init", "compute", "destroy"])
def test_an_exception_reaches_the_caller_with_its_traceback(name):
    with pytest.raises(rs.RunError, match=rf"{name} failed: test_custom_op.py:\d+: KeyError") as caught:
        run(rs.CustomOp("cstTest", **{"compute": double, name: broken}))
    assert 'raise KeyError("no such thing")' in "".join(traceback.format_exception(caught.value))
    # A debugger would print these, after the runtime has freed the memory behind them.
    frames = [frame for frame, _ in traceback.walk_tb(caught.value.__cause__.__traceback__)]
    assert "_tensors" not in frames[-1].f_locals


def test_compute_fails_after_a_failed_init_though_the_runtime_ignores_that():
    computed = []
    with rs.Session(one_node()) as session:
        with pytest.raises(rs.RunError):
            rs.register(session, rs.CustomOp("cstTest", lambda *_: computed.append(1), broken))
        with pytest.raises(rs.RunError, match="init failed"):
            session.run(X)
    assert not computed


def test_a_session_recovers_from_a_failed_run():
    def compute(node, inputs, outputs):
        outputs[0][...] = 1 // int(inputs[0][0, 0])

    with rs.Session(one_node()) as session:
        registration = rs.register(session, rs.CustomOp("cstTest", compute))
        with pytest.raises(rs.RunError, match="ZeroDivisionError"):
            session.run(0 * X)
        assert session.run(np.ones((2, 3)))[0][0, 0] == 1
        registration.raise_if_failed()


def test_ctrl_c_stays_a_keyboard_interrupt():
    def compute(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(rs.CustomOp("cstTest", compute))


@pytest.mark.parametrize(
    ("compute", "cause"),
    [
        (lambda node, inputs, outputs: 3, "compute returned 3"),
        (lambda node, inputs, outputs: 2**32, "compute returned -1"),
        (lambda node, inputs, outputs: False, "returned bool"),
        (lambda node, inputs, outputs: inputs[0] * 2, r"outputs\[0\]\[...\] = y"),
        (lambda node, inputs, outputs: inputs[0].fill(0), "read-only"),
        (lambda node, inputs, outputs: node.run_kernel(1), "cl_source"),
        (lambda inputs: 0, "TypeError"),
    ],
)
def test_a_mistake_in_compute_is_never_a_success(compute, cause):
    with pytest.raises(rs.RunError, match=cause):
        run(rs.CustomOp("cstTest", compute))


def test_a_node_is_of_no_use_outside_its_callbacks():
    nodes = []
    run(rs.CustomOp("cstTest", double, destroy=nodes.append))
    with pytest.raises(rs.RunError, match="only inside"):
        nodes[0].attr("name")


def test_init_can_leave_an_op_to_the_runtime_if_that_has_it():
    def skip(*_):
        return rs.CustomOp.SKIP

    np.testing.assert_array_equal(run(rs.CustomOp("Floor", broken, skip), one_node("Floor"), X + 0.5), X)
    np.testing.assert_array_equal(run(rs.CustomOp("Floor", double), one_node("Floor")), 2 * X)
    with pytest.raises(rs.RunError, match="no such op of its own"):
        run(rs.CustomOp("cstTest", double, skip))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"op_type": ""}, "empty"),
        ({"op_type": "é" * 128}, "under 256 bytes"),
        ({"compute": None}, "no compute"),
        ({"init": 3}, "must be a function"),
        ({"cl_source": SCALE}, "go together"),
        ({"cl_source": "missing.cl", "cl_kernel_name": "scale"}, "missing.cl: No such file"),
    ],
)
def test_a_bad_definition_is_refused(arguments, cause):
    with pytest.raises(rs.InputError, match=cause):
        rs.CustomOp(**{"op_type": "cstTest", "compute": double, **arguments})


class TestGpu:
    def op(self, compute, **callbacks):
        return rs.CustomOp("cstTest", compute, cl_source=SCALE, cl_kernel_name="scale", **callbacks)

    @pytest.mark.parametrize("offset", [0, 4100])
    def test_a_kernel_gets_arrays_and_numbers_and_waits_for_a_4d_input(self, offset):
        def compute(node, inputs, outputs):
            node.run_kernel(inputs[0].size, inputs[0], outputs[0], 0.5, 3, local_size=2)

        x = X.reshape(1, 1, 2, 3)
        np.testing.assert_array_equal(
            run(self.op(compute), one_node(shape=x.shape, offset=offset), x), x / 2 + 3
        )

    def test_a_file_with_no_compute_runs_for_each_element(self, tmp_path):
        (tmp_path / "kernel.cl").write_text(SCALE)
        with rs.Session(one_node()) as session:
            rs.register(
                session, rs.CustomOp("cstTest", cl_source=tmp_path / "kernel.cl", cl_kernel_name="negate")
            )
            np.testing.assert_array_equal(session.run(X)[0], -X)
            assert session.device_name

    def test_returning_a_failure_asks_for_the_cpu(self):
        def compute(node, inputs, outputs):
            return -1 if node.target == "gpu" else double(node, inputs, outputs)

        np.testing.assert_array_equal(run(self.op(compute)), 2 * X)

    def test_an_exception_is_not_hidden_by_the_second_call(self):
        targets = []

        def compute(node, inputs, outputs):
            targets.append(node.target)
            node.run_kernel(6, *inputs)

        with pytest.raises(rs.RunError, match="takes 4 arguments, and was given 1"):
            run(self.op(compute))
        assert targets == ["gpu"]

    def test_a_failed_init_is_kept_from_the_runtime_which_would_crash(self):
        with rs.Session(one_node()) as session:
            with pytest.raises(rs.RunError, match="KeyError"):
                rs.register(session, self.op(double, init=broken))
            with session.context() as context, pytest.raises(rs.RunError, match=r"compute of .* returned -1"):
                session.runtime.call("rknn_run", context, ffi.NULL)
            with pytest.raises(rs.RunError, match="KeyError"):
                session.registration.raise_if_failed()

    @pytest.mark.parametrize(
        ("source", "name", "cause"),
        [("kernel void k() { oops; }", "k", "does not compile.*oops"), (SCALE, "other", "no kernel 'other'")],
    )
    def test_a_bad_kernel_fails_the_registration(self, source, name, cause):
        with pytest.raises(rs.RunError, match=cause):
            run(rs.CustomOp("cstTest", cl_source=source, cl_kernel_name=name))

    def test_a_device_that_is_not_there_is_named(self):
        with (
            rs.Session(one_node(), device="abacus") as session,
            pytest.raises(rs.InputError, match="abacus"),
        ):
            rs.register(session, self.op(double))

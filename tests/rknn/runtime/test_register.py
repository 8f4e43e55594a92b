import subprocess
import sys

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn import standin
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from rknn_sobel.support import toolchain
from rknn_sobel.support.files import resource
from tests.rknn.specs import GOLDEN, double, golden_input, one_node, pixels, rank, sha256_as_uint8

# Written as for a host that links to librknnrt: it leaves the runtime's function undefined.
FOREIGN_PLUGIN = """
#include "rknn_abi.h"
static int compute(rknn_custom_op_context *c, rknn_custom_op_tensor *x, uint32_t n,
                   rknn_custom_op_tensor *y, uint32_t m) {
    rknn_custom_op_attr attr;
    rknn_custom_op_get_op_attr(c, "value", &attr);
    *(float *)y->mem.virt_addr = *(float *)attr.data;
    return 0;
}
static rknn_custom_op op = {.target = RKNN_TARGET_TYPE_CPU, .op_type = "cstTest", .compute = compute};
rknn_custom_op *get_rknn_custom_op(void) { return &op; }
"""


@rs.op("Repeat", inputs={"x": "float32[H,W]"}, outputs={"y": "float32[H,W]"})
def repeat(x, *, times: int = 1, step: float = 1.0):
    for _ in range(times):
        x = x + step
    return x


def run(op, x, backend="numpy", attrs=None, **model):
    with rs.Session(rs.one_node_model(op, [x.shape], attrs, **model)) as session:
        rs.register(session, op, backend=backend)
        return session.run(x)[0]


def two_nodes(first, second):
    a, b, c = (Tensor(name, (2, 3)) for name in "abc")
    return build_model(
        [a], [c], [Node(first[0], "n0", [a], [b], first[1]), Node(second[0], "n1", [b], [c], second[1])]
    )


@pytest.mark.parametrize("backend", ["numpy", "cpu", "opencl"])
def test_sobel_gives_the_golden_hash(backend):
    assert sha256_as_uint8(run(rs.load_op("SobelCustom"), golden_input(), backend)) == GOLDEN


@pytest.mark.parametrize("name", ["SobelCustom", "Sobel8"])
def test_callbacks_serve_each_height_and_width_to_70_and_batches(name):
    op = rs.load_op(name)
    for size in range(3, 71):
        x = pixels(1 + size % 3, size, 73 - size, 6)[..., ::2]
        np.testing.assert_array_equal(run(op, x), op(x))


@pytest.mark.parametrize(
    ("arrange", "attrs", "output"),
    [
        (lambda x: x, {}, (1, 1, 3, 3)),
        (lambda x: x[0], {}, (1, 3, 3)),
        (lambda x: x[0], {}, (3, 3)),
        (lambda x: x.transpose(0, 3, 1, 2), {"rs_layout": "NCHW"}, (1, 1, 3, 3)),
    ],
)
def test_callbacks_take_each_layout_and_each_kind_of_attribute(arrange, attrs, output):
    x, own = pixels(1, 3, 3, 3), {"pick": "high", "shift": -300, "gain": 0.3, "weights": (2, 5)}
    y = run(rank, arrange(x), attrs={**own, **attrs}, output_shapes=[output], offset=16)
    np.testing.assert_array_equal(y, rank(x, **own).reshape(output))


def test_floats_become_the_specs_integers_by_rounding_and_saturating():
    x = np.float32([-5, 0.5, 1.5, 300, np.nan]).repeat(3).reshape(1, 1, 5, 3)
    assert run(rank, x, attrs={"weights": ()}).ravel().tolist() == [0, 0, 2, 255, 0]


def test_a_node_that_does_not_fit_the_spec_is_refused_at_registration():
    with pytest.raises(rs.RunError, match=r"init failed.*output is 1x1x9x9"):
        run(rank, pixels(1, 4, 5, 3), output_shapes=[(1, 1, 9, 9)])


def test_a_spec_that_raises_is_named_by_its_line():
    with pytest.raises(rs.RunError, match=r"specs.py:\d+: ZeroDivisionError: asked to"):
        run(rank, pixels(1, 4, 5, 3), attrs={"pick": "raise"})


def test_a_spec_that_cannot_be_compiled_is_refused_not_run_slowly():
    with pytest.raises(rs.UnsupportedError, match="sort"):
        run(rank, pixels(1, 4, 5, 3), "cpu")


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
def test_nodes_get_their_own_attributes_and_attrs_fill_the_gaps(backend):
    with rs.Session(
        two_nodes(("cstRepeat", {"times": 3}), ("cstRepeat", {"times": 2, "step": 100.0}))
    ) as session:
        registration = rs.register(session, repeat, backend=backend, attrs={"step": 10})
        assert session.run(np.zeros((2, 3)))[0][0, 0] == 230
    assert registration.backends == {"cstRepeat": backend}


def test_a_later_call_keeps_the_earlier_ops_and_replaces_one_of_its_type():
    with rs.Session(two_nodes(("cstRepeat", {"times": 1, "step": 1.0}), ("cstTest", {}))) as session:
        rs.register(session, repeat, rs.CustomOp("cstTest", lambda *_: -1), backend="numpy")
        registration = rs.register(session, rs.CustomOp("cstTest", double))
        assert session.run(np.ones((2, 3)))[0][0, 0] == 4
    assert registration.backends == {"cstRepeat": "numpy", "cstTest": "custom"}


def test_a_plugin_that_expects_a_linked_runtime_loads(tmp_path):
    (tmp_path / "plugin.c").write_text(FOREIGN_PLUGIN)
    toolchain.cc(
        ["-shared", "-fPIC", "-O2", "-s", "-I", resource("csrc/include"), "plugin.c", "-o", "plugin.so"],
        cwd=tmp_path,
    )
    (tmp_path / "model").write_bytes(one_node(shape=(1,), attrs={"value": 2.5}))
    # In a process of its own, since it makes the runtime's symbols global.
    script = (
        "import rknn_sobel as rs; s = rs.Session('model'); rs.register(s, 'plugin.so'); print(s.run([0])[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[2.5]\n"


def test_with_only_numpy_and_cffi_an_op_falls_back_with_a_notice(tmp_path):
    (tmp_path / "model").write_bytes(rs.one_node_model(rs.load_op("Sobel8"), [(1, 3, 3, 3)]))
    script = f"""
import sys
for name in "ziglang jinja2 filelock platformdirs onnx pyopencl av cv2 PIL tqdm".split():
    sys.modules[name] = None
import numpy as np, rknn_sobel as rs
with rs.Session("model", {str(standin.library())!r}) as session:
    registration = rs.register(session, rs.load_op("Sobel8"))
    print(registration.backends, session.run(np.arange(27).reshape(1, 3, 3, 3))[0])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "{'cstSobel8': 'numpy'} [[[[96.]]]]\n", done.stderr
    assert "Sobel8 falls back to the numpy backend, since ziglang is not installed" in done.stderr


@pytest.mark.parametrize(
    ("ops", "options", "cause"),
    [
        ([], {}, "nothing to register"),
        ([rank], {"backend": "ascend"}, "unknown backend"),
        ([rank], {"attrs": {"level": 1}}, "attribute 'level'"),
        ([rank, rank], {"backend": "numpy"}, "given twice"),
        ([double], {}, "cannot be registered"),
        (["SobelCustom"], {}, "rs.load_op"),
        (["missing.so"], {}, "missing.so: cannot be read"),
        ([__file__], {}, "For a spec, pass rs.load_op"),
    ],
)
def test_bad_arguments_are_refused(ops, options, cause):
    with rs.Session(one_node()) as session, pytest.raises(rs.InputError, match=cause):
        rs.register(session, *ops, **options)


def test_a_library_that_is_no_plugin_and_a_target_that_is_no_runtime_are_refused():
    with rs.Session(one_node()) as session, pytest.raises(rs.InputError, match="is not a plugin"):
        rs.register(session, standin.library())
    with pytest.raises(rs.InputError, match=r"rs.Session or an RKNNLite"):
        rs.register("model.rknn", rank)

"""``rs.toolkit_op``, called as the converter calls it on a model that ``convert`` has not prepared."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import rknn_sobel as rs
from tests.model.models import energy, invert, scale, scale_of_a_computed_shape

FLOAT32 = np.dtype(np.float32)


def node(op, **attrs):
    return helper.make_node(op.op_type, ["x"], ["y"], **attrs)


@pytest.mark.parametrize(
    ("op", "given", "shape", "dtype"),
    [
        (invert, [1, 4, 5, 3], [1, 4, 5, 3], FLOAT32),
        (invert, [1, 3, 4, 5], [1, 3, 4, 5], FLOAT32),
        (rs.load_op("SobelCustom"), [4, 5, 3], [1, 1, 2, 3], FLOAT32),
        (energy, [4, 5], [4, 5], np.dtype(np.int64)),
    ],
)
def test_shape_infer_and_compute_agree(op, given, shape, dtype):
    toolkit_op = rs.toolkit_op(op)
    assert toolkit_op.op_type == f"cst{op.name}"
    assert toolkit_op.shape_infer(node=node(op), in_shapes=[given], in_dtypes=[FLOAT32]) == ([shape], [dtype])
    (result,) = toolkit_op.compute(node=node(op), inputs=[np.ones(given, np.float32)])
    assert (list(result.shape), result.dtype) == (shape, dtype)


def test_compute_rounds_and_saturates_as_a_plugin_does():
    (result,) = rs.toolkit_op(invert).compute(node(invert), [np.float32([[[[0.5, 300, np.nan]]]])])
    assert result.ravel().tolist() == [255, 0, 255]


def test_compute_reads_the_nodes_attributes_and_defaults_the_rest():
    (result,) = rs.toolkit_op(scale).compute(node(scale, mode="abs", taps=[4, 9]), [np.float32([-1, 2])])
    assert result.tolist() == [12, 14]


OWN_SCRIPT = """
import numpy as np
import rknn_sobel as rs
from rknn.api import RKNN
from tests.model.models import scale

converter = RKNN()
converter.config(target_platform="rk3588")
converter.reg_custom_op(rs.toolkit_op(scale))
converter.load_onnx("m.onnx")
converter.build(do_quantization=False)
converter.init_runtime()
np.save("y.npy", converter.inference([np.ones((1, 4, 6), np.float32)])[0])
"""


def test_in_a_users_own_script_for_the_real_converter(toolkit, tmp_path, pytestconfig):
    onnx.save(scale_of_a_computed_shape("cstScale"), tmp_path / "m.onnx")
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    subprocess.run([toolkit.python, "-c", OWN_SCRIPT], cwd=tmp_path, env=environment, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [[-2] * 24]


def test_only_an_op_is_taken():
    with pytest.raises(rs.InputError, match=r"Get one from rs\.op or rs\.load_op"):
        rs.toolkit_op("SobelCustom")


def test_a_shape_that_the_node_before_left_open_stays_open():
    """The converter passes it on as a scalar's."""
    node = helper.make_node("cstSobel8", ["x"], ["y"])
    assert rs.toolkit_op(rs.load_op("Sobel8")).shape_infer(node, [[]], [np.dtype(np.float32)])[0] == [None]

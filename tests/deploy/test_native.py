"""What deploy gives a bundle for the native path. tests/contract/test_native_values.py runs such bundles."""

import numpy as np
import onnx
import pytest

import rknn_sobel as rs
from rknn_sobel.model import protos
from rknn_sobel.rknn.converter.tensor_rows import TensorRow, read_tensors
from tests import native_specs as specs
from tests.contract.test_native_values import model_of

SHAPE = (1, 20, 15, 15)


@pytest.fixture
def deploy(toolkit, tmp_path, monkeypatch):
    monkeypatch.delenv("RKNN_SOBEL_RUNTIME", raising=False)
    model = model_of(SHAPE, "Conv", specs.cross.name, "Conv")
    return lambda **options: rs.deploy(model, tmp_path / "b", op=[specs.cross], toolkit=toolkit, **options)


def test_a_node_between_npu_layers_gets_a_native_kernel_and_its_shapes(deploy):
    bundle = deploy()
    assert bundle.manifest.plugins[0].native
    assert all(tensor.pass_through for tensor in (*bundle.manifest.inputs, *bundle.manifest.outputs))
    (node,) = [
        node for node in onnx.load(bundle.path / "model.onnx").graph.node if node.op_type == "cstCross"
    ]
    assert list(protos.attributes_of(node)["rs_shapes"]) == [*SHAPE, *SHAPE]
    assert "a native kernel takes" in (bundle.path / "report.html").read_text()


def test_no_native_leaves_every_conversion_to_the_runtime(deploy):
    bundle = deploy(no_native=True)
    assert not bundle.manifest.plugins[0].native
    assert b"rs_shapes" not in bundle.plugins[0].read_bytes()
    assert not any(tensor.pass_through for tensor in (*bundle.manifest.inputs, *bundle.manifest.outputs))


@pytest.mark.long
def test_a_type_that_native_plugins_do_not_know_keeps_the_plugin_on_float32(deploy):
    samples = [[np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)]]
    bundle = deploy(
        calibration=samples, config={"quantized_dtype": "w16a16i_dfp"}, platform="rk3576", force=True
    )
    assert not bundle.manifest.plugins[0].native


def test_the_tables_of_tensors_are_read():
    log = """
D RKNN: [1:2]          Feature Tensor Information Table
D RKNN: [1:2] 2   cstCross   /a b/c_rs  FLOAT16   NC1HWC2    (2,21,15,15) (2,3,15,15,8) | 0x00 0x40 0x40
D RKNN: [1:2] 2   cstCross   INDEX      INT64     UNDEFINED  (600,16)     (600,16)      | 0x40*0x80 0x40
D RKNN: [1:2]          Const Tensor Information Table
D RKNN: [1:2] 2   cstCross   W          FLOAT     (21)         | 0x00 0x40 0x40
"""
    assert read_tensors(log) == [
        TensorRow(2, "/a b/c_rs", "FLOAT16", "NC1HWC2", (2, 21, 15, 15), 8),
        TensorRow(2, "INDEX", "INT64", "UNDEFINED", (600, 16), 0),
        TensorRow(2, "W", "FLOAT", "", (21,), 0),
    ]

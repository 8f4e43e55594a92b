"""The pre-processing examples: OpenCV's bytes, on every backend."""

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.oracle import inputs
from rknn_sobel.verify.bench import peers
from tests.ops.common import example

NAMES = ["gaussian_blur", "normalize", "nv12_to_rgb"]


def opencv(op, arrays):
    (peer,) = peers.load(peers.file_beside(op))
    return peer.make_call(arrays, op.coerce_attrs())()


@pytest.mark.parametrize("name", NAMES)
def test_equals_opencv(name):
    op = example(name)
    for shapes in inputs.edge_shapes(op).valid:
        for kind in ("noise", "extremes"):
            arrays = inputs.arrays(op, shapes, kind)
            np.testing.assert_array_equal(op(*arrays), opencv(op, arrays), strict=True)


def test_nv12_equals_opencv_on_every_colour():
    op, values = example("nv12_to_rgb"), np.arange(256, dtype=np.uint8)
    chroma = np.stack(np.meshgrid(values, values), axis=-1)[None]
    for block in values.reshape(64, 1, 2, 2):
        luma = np.tile(block, (1, 256, 256))
        assert np.array_equal(op(luma, chroma), opencv(op, [luma, chroma]))


@pytest.mark.parametrize(
    "backend",
    ["ascend", pytest.param("cpu", marks=pytest.mark.long), pytest.param("opencl", marks=pytest.mark.long)],
)
@pytest.mark.parametrize("name", NAMES)
def test_passes_check(name, backend):
    rs.check(example(name), [backend])

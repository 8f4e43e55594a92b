import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.board import ModelTensor

IMAGE = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
PLANAR = IMAGE.transpose(2, 0, 1)


@pytest.mark.parametrize("array", [IMAGE, IMAGE[None], PLANAR, PLANAR[None]])
def test_the_runtime_gets_a_planar_input_as_nhwc(array):
    tensor = ModelTensor.parse("1 1 1x4x5x3 x")
    assert tensor.shape == (1, 3, 4, 5)
    assert np.array_equal(tensor.to_runtime(array), IMAGE[None])


@pytest.mark.parametrize("shape", [(4, 5, 3), (1, 4, 5, 3)])
@pytest.mark.parametrize("array", [IMAGE, IMAGE[None]])
def test_an_interleaved_input_is_not_reordered(shape, array):
    assert np.array_equal(ModelTensor("x", shape, len(shape) == 4).fit(array), IMAGE.reshape(shape))


def test_the_models_own_order_wins_where_both_fit():
    cube = np.arange(27).reshape(1, 3, 3, 3)
    assert np.array_equal(ModelTensor("x", cube.shape, True).fit(cube), cube)


@pytest.mark.parametrize("array", [IMAGE.reshape(5, 4, 3), IMAGE.ravel(), IMAGE.astype(str)])
def test_other_data_is_refused(array):
    with pytest.raises(rs.InputError, match="the model's input 'x'"):
        ModelTensor("x", (1, 3, 4, 5), True).fit(array)


@pytest.mark.parametrize(
    ("values", "damaged"), [([2048, -5], False), ([2049], True), ([0.1, np.inf, np.nan], False), ([1e5], True)]
)
def test_what_float16_damages(values, damaged):
    assert ModelTensor.parse("3 1 1 x").damages(np.array(values)) == damaged
    assert not ModelTensor.parse("3 8 1 x").damages(np.array(values))

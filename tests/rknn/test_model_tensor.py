import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.model_tensor import ModelTensor

NHWC, UNDEFINED = 1, 3
FLOAT16, INT64 = 1, 8
IMAGE = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
PLANAR = IMAGE.transpose(2, 0, 1)


@pytest.mark.parametrize("array", [IMAGE, IMAGE[None], PLANAR, PLANAR[None]])
def test_the_runtime_gets_a_planar_input_as_nhwc(array):
    tensor = ModelTensor.reported("x", (1, 4, 5, 3), NHWC, FLOAT16)
    assert tensor.shape == (1, 3, 4, 5)
    assert np.array_equal(tensor.to_runtime(array), IMAGE[None])


@pytest.mark.parametrize("shape", [(4, 5, 3), (1, 4, 5, 3)])
@pytest.mark.parametrize("array", [IMAGE, IMAGE[None]])
def test_an_interleaved_input_is_not_reordered(shape, array):
    assert np.array_equal(ModelTensor("x", shape, NHWC).fit(array), IMAGE.reshape(shape))


def test_the_models_own_order_wins_where_both_fit():
    cube = np.arange(27).reshape(1, 3, 3, 3)
    assert np.array_equal(ModelTensor("x", cube.shape, NHWC).fit(cube), cube)


@pytest.mark.parametrize("array", [IMAGE.reshape(5, 4, 3), IMAGE.ravel(), IMAGE.astype(str)])
def test_other_data_is_refused(array):
    with pytest.raises(rs.InputError, match="the model's input 'x'"):
        ModelTensor("x", (1, 3, 4, 5), NHWC).fit(array)


@pytest.mark.parametrize(
    ("values", "damaged"),
    [([2048, -5], False), ([2049], True), ([0.1, np.inf, np.nan], False), ([1e5], True)],
)
def test_what_float16_damages(values, damaged):
    assert ModelTensor.reported("x", (1,), UNDEFINED, FLOAT16).damages(np.array(values)) == damaged
    assert not ModelTensor.reported("x", (1,), UNDEFINED, INT64).damages(np.array(values))

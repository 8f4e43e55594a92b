import numpy as np
import pytest
from PIL import Image

from rknn_sobel import InputError
from rknn_sobel.deploy import sample_files as samples
from rknn_sobel.model import TensorType


def inputs(**shapes):
    return {name: TensorType(np.dtype(np.float32), shape) for name, shape in shapes.items()}


@pytest.fixture
def picture(tmp_path):
    Image.new("RGB", (30, 20), (200, 100, 50)).save(path := tmp_path / "a.png")
    return path


@pytest.mark.parametrize(
    ("shape", "pixel", "wanted"),
    [
        ((2, 3, 8, 9), np.s_[1, :, 4, 4], [200, 100, 50]),
        ((1, 8, 9, 3), np.s_[0, 4, 4], [200, 100, 50]),
        ((8, 9, 3), np.s_[4, 4], [200, 100, 50]),
        ((1, 1, 8, 9), np.s_[0, :, 4, 4], [124]),
        ((8, 9), np.s_[4, 4:5], [124]),
    ],
)
def test_a_picture_is_rgb_up_to_255_in_the_inputs_shape(picture, shape, pixel, wanted):
    (array,) = samples.read([picture], inputs(x=shape))
    assert (array.shape, array[pixel].tolist()) == (shape, wanted)


def test_several_inputs_have_a_folder_each_paired_by_name(tmp_path):
    for name in ("x/1", "x/2", "k/b", "k/a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, np.zeros(2, np.float32))
    (tmp_path / "x" / "notes.txt").touch()
    pairs = samples.calibration_files(tmp_path, inputs(x=(2,), k=(2,)))
    assert [[path.stem for path in pair] for pair in pairs] == [["1", "a"], ["2", "b"]]
    (tmp_path / "k" / "a.npy").unlink()
    with pytest.raises(InputError, match="different numbers of files"):
        samples.calibration_files(tmp_path, inputs(x=(2,), k=(2,)))
    with pytest.raises(InputError, match="Give each a folder in there: x, z"):
        samples.calibration_files(tmp_path, inputs(x=(2,), z=(2,)))


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((4, 2)), "has shape 4x2, but input x is float32 1x2x4"),
        (np.full((2, 4), np.nan), "holds NaN"),
    ],
)
def test_a_bad_array_is_named(tmp_path, array, cause):
    np.save(path := tmp_path / "bad.npy", array.astype(np.float32))
    with pytest.raises(InputError, match=f"bad.npy: {cause}"):
        samples.read([path], inputs(x=(1, 2, 4)))


def test_a_picture_needs_an_input_that_is_one(picture):
    with pytest.raises(InputError, match=r"a\.png: is a picture.* Give \.npy files"):
        samples.read([picture], inputs(x=(1, 16, 8, 8)))

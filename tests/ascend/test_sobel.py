import functools
import hashlib

import numpy as np
import pytest

from rknn_sobel.ascend.chips import CHIPS
from tests import tier1
from tests.ascend.common import noise, wrong_outputs

SOBEL, SOBEL8 = tier1.SOBELS


@functools.cache
def sobel_on(soc):
    return SOBEL.compile("ascend", soc=soc)


def low_contrast(shape):
    """Half of the result of plain noise is saturated, and would hide a wrong sum."""
    return np.random.default_rng(shape).integers(100, 124, shape, np.uint8)


def test_the_golden_frame_is_right_and_cheap():
    x, sobel = tier1.golden_input(), sobel_on("kirinx90")
    assert hashlib.sha256(sobel(x)).hexdigest() == tier1.GOLDEN_SHA256
    kernel = sobel.kernel_for(x.shape)
    assert kernel.stats.vector_calls <= 6000
    assert kernel.stats.bytes_read <= 1.1 * x.nbytes
    assert kernel.stats.bytes_written == 761 * 1022
    assert kernel.stats.scalar_accesses == 0
    (plan,) = kernel.plans
    assert kernel.stats.peak_buffer_bytes == plan.buffer_bytes
    assert kernel.stats.copies == 2 * plan.tiles({"N": 1, "H": 763, "W": 1024})


@pytest.mark.parametrize(
    "shape",
    [(1, 480, 640), (1, 720, 1280), (1, 1080, 1920), (1, 512, 512), (1, 3, 3), (3, 101, 207)],
    ids=str,
)
def test_each_chip_equals_the_spec(shape):
    x = low_contrast((*shape, 3))
    expected = SOBEL(x)
    assert [soc for soc in CHIPS if not np.array_equal(sobel_on(soc)(x), expected)] == []


def test_every_width_equals_the_spec():
    sobel, x = sobel_on("kirinx90"), low_contrast((1, 4, 1100, 3))
    expected = SOBEL(x)
    wrong = [w for w in range(3, 1101) if not np.array_equal(sobel(x[:, :, :w]), expected[..., : w - 2])]
    assert wrong == []


def test_every_height_of_two_tiles_equals_the_spec():
    sobel = sobel_on("kirinx90")
    heights = range(3, 2 * sobel.kernel_for((1, 3, 3, 3)).plans[0].rows + 4)
    assert [h for h in heights if wrong_outputs(sobel, [low_contrast((2, h, 7, 3))])] == []


def test_the_cores_share_the_tiles():
    sobel = sobel_on("ascend910b")
    for shape, blocks in [
        ((1, 3, 3, 3), 1),
        ((5, 3, 3, 3), 5),
        ((1, 720, 1280, 3), CHIPS["ascend910b"].cores),
    ]:
        sobel(low_contrast(shape))
        assert sobel.kernel_for(shape).stats.blocks == blocks


def test_sobel8_equals_the_spec():
    sobel = SOBEL8.compile("ascend")
    assert wrong_outputs(sobel, noise(SOBEL8, N=2, H=130, W=201)) == []
    assert wrong_outputs(sobel, [low_contrast((2, 130, 201, 3))]) == []

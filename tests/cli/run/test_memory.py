import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import rknn_sobel as rs
from tests.rknn.specs import pixels

# VmHWM, since ru_maxrss also counts the parent's memory at the fork.
MEASURED = """
import re, sys
from rknn_sobel.cli.main import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def peak_bytes(*arguments):
    return 1024 * int(subprocess.check_output([sys.executable, "-c", MEASURED, *arguments]).split()[-1])


@pytest.mark.parametrize(
    ("height", "width"), [(3000, 4000), pytest.param(6667, 9000, marks=pytest.mark.long)]
)
def test_a_large_picture_takes_at_most_12_bytes_a_pixel(tmp_path, height, width):
    """Beside 100 MB for Python itself, which the full size leaves room for."""
    x = np.resize(pixels(99991), (height, width, 3))
    Image.fromarray(x).save(tmp_path / "x.bmp")
    peak = peak_bytes("run", tmp_path / "x.bmp", "--op", "Sobel8", "-o", tmp_path / "y.npy")
    assert peak <= max(12 * x.size / 3, 8 * x.size / 3 + 100e6)
    y, sobel = np.load(tmp_path / "y.npy", "r"), rs.load_op("Sobel8")
    for top in (0, 200, height - 100):  # the second has a seam between strips
        np.testing.assert_array_equal(y[:, :, top : top + 98], sobel(x[None, top : top + 100]))

"""What the tests of ``run`` share."""

import numpy as np
from PIL import Image

import rknn_sobel as rs
from rknn_sobel.support.scene import scene

SOBEL = rs.load_op("SobelCustom")
PICTURE = scene(30, 44, samples=1)

SPECS = """
import numpy as np
import rknn_sobel as rs

@rs.op("Planar", inputs={"x": "float32[N,3,H,W]"}, outputs={"y": "float32[N,3,H,W]"})
def planar(x, *, gain=1.0):
    return x[:, ::-1] * gain

@rs.op("Gray", inputs={"x": "uint8[H,W]"}, outputs={"y": "bool[H,W]"})
def gray(x):
    return x > 150

@rs.op("Deep", inputs={"x": "uint16[H,W,3]"}, outputs={"y": "uint16[H,W,3]"})
def deep(x):
    return x

@rs.op("Both", inputs={"a": "uint8[H,W,3]", "b": "uint8[H,W,3]"},
       outputs={"low": "uint8[H,W,3]", "gap": "int16[H,W]"})
def both(a, b):
    return np.minimum(a, b), a[..., 0].astype(np.int16) - b[..., 0]

@rs.op("Triple", inputs={"x": "int32[W]"}, outputs={"y": "int32[W]"})
def triple(x):
    return x * 3

@rs.op("Sorted", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})
def ordered(x):
    if x[0] == 13:
        raise ValueError("unlucky")
    return np.sort(x)
"""


def edges(rgb):
    return SOBEL(np.ascontiguousarray(rgb)[None])[0, 0]


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def assert_fine(ran):
    assert (ran.status, ran.errors) == (0, [])


def assert_refused(ran, *words):
    assert ran.status == 2 and len(ran.errors) == 1, ran
    assert all(word in ran.errors[0] for word in words), ran.errors[0]

"""Specs that ``convert`` must catch. The converter's Python loads them, so this file imports no pytest."""

import numpy as np

import rknn_sobel as rs


@rs.op("Sign", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def wrong_sign(x):
    return -np.sign(x)


@rs.op("Scale", inputs={"x": "float32[*S]"}, outputs={"y": "float32[*S]"})
def scale_by_version(x):
    return x * int(np.__version__[0])

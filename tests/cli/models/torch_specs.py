"""Specs with every kind of attribute, an optional input, several outputs, and dtypes other than float32."""

import numpy as np

import rknn_sobel as rs


@rs.op("Scale", {"x": "float32[N,C,H,W]", "bias": "float32[C]"}, {"y": "float32[N,C,H,W//step]"})
def scale(x, bias=None, *, step=2, gains=(1.0, 0.0), mode="plain", level=0.25, unused=()):
    y = (abs(x) if mode == "abs" else x)[..., step - 1 :: step] * gains[0] + gains[1] + level
    return y if bias is None else y + bias[:, None, None]


@rs.op("Best", {"x": "float32[...]"}, {"values": "float32[...]", "places": "int64[...]"})
def best(x, *, k=1):
    return x[..., :k], x.argmax(-1)


@rs.op("Darken", {"x": "uint8[*S]"}, {"y": "uint8[*S]"})
def darken(x, *, by=1):
    return np.maximum(x, by) - np.uint8(by)

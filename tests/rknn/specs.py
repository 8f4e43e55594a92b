"""Specs and small models that the runtime's tests share."""

import hashlib

import numpy as np

import rknn_sobel as rs
from rknn_sobel.rknn.standin import Node, Tensor, build_model

GOLDEN = "4f2655e865146d12cfc0513fca54040746c830f23120905079bdec24d3d0e8b1"


def golden_input():
    return np.random.RandomState(42).randint(1, 256, (1, 763, 1024, 3), dtype=np.uint8)


def sha256_as_uint8(array):
    assert np.array_equal(array, array.astype(np.uint8))
    return hashlib.sha256(array.astype(np.uint8).tobytes()).hexdigest()


def pixels(*shape):
    return np.random.default_rng(1).integers(0, 256, shape, dtype=np.uint8)


@rs.op("Rank", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "int16[N,1,H,W]"})
def rank(x, *, pick: str = "low", shift: int = 0, gain: float = 1.0, weights: tuple = (1,)):
    """np.sort_complex keeps this from being compiled."""
    if pick == "raise":
        raise ZeroDivisionError("asked to")
    chosen = np.sort_complex(x).real[..., {"low": 0, "high": 2}[pick]]
    return (chosen * np.float32(gain) + np.float32(shift + sum(weights))).astype(np.int16)[:, None]


def one_node(op_type="cstTest", shape=(2, 3), attrs=None, **options):
    """A model of one node, whose input and output have one shape."""
    x, y = Tensor("x", shape), Tensor("y", shape)
    return build_model([x], [y], [Node(op_type, "node0", [x], [y], attrs or {})], **options)


def double(node, inputs, outputs):
    outputs[0][...] = 2 * inputs[0]

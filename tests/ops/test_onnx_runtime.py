"""The built-ins beside ONNX Runtime, on random inputs."""

import itertools

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.oracle import compare
from rknn_sobel.verify.bench import onnx_runtime
from tests.ops.common import floats, run

X = floats(2, 3, 17, 37, spread=3)
GRID = floats(2, 9, 21, 2, spread=1.5)  # half of it lies outside, some by more than the image's size
PLACES = np.random.default_rng(0).integers(-3, 3, (2, 5, 2))
TIES = np.rint(X)


def each(**choices):
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def deform_inputs(group, offset_group, out):
    taps = offset_group * 3 * 2
    shapes = [(2, 4, 9, 11), (6, 4 // group, 3, 2), (2, 2 * taps, *out), (6,), (2, taps, *out)]
    return [floats(*shape, spread=1.5) for shape in shapes]


PADDINGS = ["zeros", "border", "reflection"]
CASES = [
    *((name, [X], {}) for name in ("Atan", "Ceil", "Sign", "Tan")),
    *(
        ("GridSample", [X, GRID], attrs)
        for attrs in each(mode=["linear", "nearest", "cubic"], padding_mode=PADDINGS, align_corners=[0, 1])
    ),
    *(("GridSample", [X, GRID], {"mode": mode}) for mode in ("bilinear", "bicubic")),
    *(("GridSample", [X[:, :, :1, :1].copy(), GRID], attrs) for attrs in each(padding_mode=PADDINGS)),
    *(("CumSum", [X], attrs) for attrs in each(axis=[1, -1], exclusive=[0, 1], reverse=[0, 1])),
    ("CumSum", [X[:1].copy()], {"exclusive": 1}),
    ("InstanceNormalization", [X + 5, floats(3), floats(3) + 1], {"epsilon": 0.01}),
    ("InstanceNormalization", [floats(2, 3, 100), floats(3), floats(3) + 1], {}),
    ("InstanceNormalization", [floats(1, 3, 4, 5, 6), floats(3), floats(3) + 1], {}),
    *(("Mod", [X, divisor], {"fmod": 1}) for divisor in (floats(*X.shape), floats(3, 1, 37), floats(1))),
    *(("Trilu", [X], attrs) for attrs in each(upper=[0, 1], k=[0, -3, 40])),
    *(("TopK", [TIES], attrs) for attrs in each(k=[1, 3], axis=[1, -1], largest=[0, 1])),
    *(("GatherND", [X, PLACES], {"batch_dims": 1}), ("GatherND", [X[0], PLACES], {})),
    ("Einsum", [floats(2, 3, 5, 5)], {"equation": "bcii->bci"}),
    ("Einsum", [floats(2, 1, 4, 70), floats(2, 3, 70, 5)], {}),
    ("Einsum", [floats(3, 4), floats(4, 5), floats(5, 2)], {"equation": "ij, jk, kl"}),
    ("DeformConv", deform_inputs(1, 1, (7, 10))[:3], {}),
    (
        "DeformConv",
        deform_inputs(2, 2, (5, 10)),
        {"group": 2, "offset_group": 2, "pads": (1, 0, 2, 1), "strides": (2, 1), "dilations": (1, 2)},
    ),
]
# The quick run compiles only the last case of these ops, whose node tests it does not compile.
QUICK = {name: at for at, (name, _, _) in enumerate(CASES) if name in ("CumSum", "Trilu", "GatherND")}


def params(backends):
    for (at, (name, arrays, attrs)), backend in itertools.product(enumerate(CASES), backends):
        is_long = backend in ("cpu", "opencl") and QUICK.get(name) != at
        label = "-".join(map(str, [name, at, *attrs.values(), backend]))
        yield pytest.param(name, arrays, attrs, backend, id=label, marks=[pytest.mark.long] * is_long)


@pytest.mark.parametrize("name, arrays, attrs, backend", list(params(["numpy", "graph", "cpu", "opencl"])))
def test_agrees(name, arrays, attrs, backend):
    op = rs.load_op(name)
    (peer,) = onnx_runtime.peers_of(op)
    results = run(op, backend, arrays, attrs)
    compare.assert_matches(op, arrays, results, attrs)
    for ours, theirs in zip(results, peer.make_call(arrays, op.coerce_attrs(attrs))(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)

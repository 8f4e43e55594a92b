"""The C shim reads a node's attributes as spec/attributes.py does."""

from types import SimpleNamespace

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.plugin import build_plugin
from tests.rknn.plugin.common import run_node

X = np.arange(5, dtype=np.float32)
AWKWARD = 'é"\\\n*/??/%s😀'


@rs.op("Mix", inputs={"x": "int16[W]"}, outputs={"y": "float32[W]"})
def mix(x, *, shift: int = 1, gain: float = 0.5, taps: tuple = (1.0, 2.0), mode: str = "add"):
    y = (x + shift // 2).astype(np.float32) * (gain / 3) + taps[0] * taps[-1]
    return {"add": y, AWKWARD: -y}[mode]


def plugin_for(backend):
    nodes = [SimpleNamespace(attrs=attrs, input_shapes=None) for attrs in ({}, {"mode": AWKWARD})]
    return build_plugin(mix, backend, attrs={"shift": 9}, nodes=nodes, portable=False)


@pytest.mark.parametrize("backend", ["cpu", "opencl"])
@pytest.mark.parametrize(
    "attrs",
    [
        {},
        {"shift": -7, "gain": 0.1, "taps": (0.3, -1e-3)},
        {"shift": 4.0, "gain": 3, "taps": (5, 6)},
        {"shift": " -3 ", "gain": "2.5e-1", "taps": ("1.5", "2")},
        {"shift": "True", "gain": float("inf"), "mode": AWKWARD},
    ],
    ids=["the build's", "exact", "other numbers", "text", "odd"],
)
def test_a_nodes_attributes_arrive(backend, attrs):
    wanted = mix(X.astype(np.int16), **{"shift": 9, **attrs})
    np.testing.assert_array_equal(run_node(plugin_for(backend), mix, X, attrs), wanted)


@pytest.mark.parametrize(
    ("attrs", "words"),
    [
        ({"shift": 1.5}, "attribute 'shift' takes one int"),
        ({"shift": (1, 2)}, "attribute 'shift' takes one int"),
        ({"gain": "much"}, "attribute 'gain' takes one float"),
        ({"mode": 3}, "attribute 'mode' takes one str"),
        ({"shift": 2**20}, "does not fit int16"),
        ({"mode": "sub"}, "has mode=sub, but this plugin was built for mode=add. Run rknn-sobel build again"),
        ({"taps": (1.0, 2.0, 3.0)}, "has taps=1,2,3, but this plugin was built for taps with 2 element(s)"),
    ],
)
def test_one_that_the_plugin_cannot_serve_is_named(capfd, attrs, words):
    with pytest.raises(rs.RunError):
        run_node(plugin_for("cpu"), mix, X, attrs)
    assert words in capfd.readouterr().err

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph import Wire, trace
from rknn_sobel.oracle import interpreter
from rknn_sobel.spec import wire
from rknn_sobel.spec.layout import DECLARED, LAYOUTS, PLANAR, Arrangement, Layout, layout_named

IMAGE = "float32[N,H,W,3]"


@rs.op("Blend", inputs={"a": IMAGE, "b": IMAGE}, outputs={"y": IMAGE})
def blend(a, b):
    return a + b


@rs.op("Both", inputs={"a": IMAGE, "b": IMAGE}, outputs={"y": IMAGE, "z": IMAGE})
def both(a, b):
    return a + b, a - b


@rs.op("Centre", inputs={"x": "float32[N,H,W,C]"}, outputs={"y": "float32[N,H,W,C]"})
def centre(x):
    return x - x.max(axis=3, keepdims=True)


class Blocked(Layout):
    """[N,ceil(C/4),H*W+2,4]: a blocked axis with spare lanes, and padded planes."""

    def stored_shape(self, shape):
        n, h, w, c = shape
        return n, (c + 3) // 4, h * w + 2, 4

    def store(self, array):
        n, h, w, c = array.shape
        lanes = np.pad(array.reshape(n, h * w, c), [(0, 0), (0, 2), (0, -c % 4)])
        return lanes.reshape(n, h * w + 2, (c + 3) // 4, 4).transpose(0, 2, 1, 3)

    def load(self, stored, shape):
        n, h, w, c = shape
        return stored.transpose(0, 2, 1, 3).reshape(n, h * w + 2, -1)[:, : h * w, :c].reshape(shape)


def planar_names(op, prefer):
    return ["".join(sorted(dict(each.others))) for each in wire.arrangements(op, prefer)]


@pytest.mark.parametrize(
    ("op", "order"),
    [(blend, ["", "a", "b", "y", "ab", "ay", "by", "aby"]), (both, ["", "ab", "yz", "abyz"])],
)
def test_the_fewest_planar_tensors_are_tried_first_unless_the_node_asks_for_planar(op, order):
    assert planar_names(op, DECLARED) == order
    assert planar_names(op, PLANAR) == order[::-1]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)
def test_storing_and_loading_are_inverses(layout):
    x = np.arange(2 * 4 * 5 * 3).reshape(2, 4, 5, 3)
    stored = layout.store(x)
    assert layout_named(layout.name) is layout
    assert stored.shape == layout.stored_shape(x.shape)
    assert layout.spec_shape(blend.inputs[0], stored.shape) == x.shape
    np.testing.assert_array_equal(layout.load(stored, x.shape), x)


def test_planar_is_short_for_an_arrangement():
    arrangement = Arrangement().put(PLANAR, blend.inputs[:1])
    graphs = [
        trace(blend, wire=w) for w in (Wire(planar=frozenset("a")), Wire(arrangement=arrangement), Wire())
    ]
    assert str(graphs[0]) == str(graphs[1]) != str(graphs[2])


def test_a_blocked_and_padded_layout_is_traced_and_evaluated_as_it_is():
    x, blocked = np.random.default_rng(0).random((2, 3, 5, 6), np.float32), Blocked("NC1HWC2", "blocked")
    arrangement = Arrangement().put(blocked, [*centre.inputs, *centre.outputs])
    stored, expected = blocked.store(x), blocked.store(centre(x))
    (evaluated,) = wire.evaluate(centre, [stored], None, wire.Fit(arrangement, [x.shape], [x.shape]))
    np.testing.assert_array_equal(evaluated, expected)
    traced = Wire(arrangement=arrangement)
    graph = trace(centre, shapes=[x.shape], wire=traced, fix=["N", "H", "W", "C"])
    (computed,) = interpreter.evaluate(graph, [stored], {}).outputs
    np.testing.assert_array_equal(computed, expected)

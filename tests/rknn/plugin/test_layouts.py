import itertools

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.plugin import BACKENDS, build_plugin
from rknn_sobel.spec import wire
from rknn_sobel.spec.layout import layout_named
from tests.rknn.plugin.common import SOBEL, run, tint
from tests.rknn.specs import pixels


@pytest.mark.parametrize("op", [SOBEL, tint], ids=lambda op: op.name)
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_the_shim_accepts_and_refuses_what_the_spec_does(op, layout):
    """Sizes of 3 make the layout ambiguous."""
    plugin, accepted = build_plugin(op, "cpu"), 0
    inputs = [
        (1, 3, 4, 3),
        (2, 3, 4, 3),
        (1, 3, 3, 4),
        (3, 4, 3),
        (3, 3, 4),
        (4, 3),
        (1, 2, 1, 3),
        (1, 1, 3, 4, 3),
    ]
    outputs = [(1, 1, 1, 2), (1, 1, 2, 1), (2, 1, 1, 2), (1, 1, 2), (1, 2), (2,), (1, 3, 3, 3), (3, 3, 3)]
    outputs += [(2, 3, 3, 3), (1, 4, 2, 3), (1, 3, 4, 2), (4, 2, 3), (3, 4, 2)]
    for shape, output in itertools.product(inputs, outputs):
        x = pixels(*shape).astype(np.float32) // 8
        try:
            fit = wire.fit(op, [shape], [output], prefer=layout_named(layout))
        except rs.InputError:
            with pytest.raises(rs.RunError):
                run(plugin, op, x, attrs={"rs_layout": layout}, outputs=[output])
            continue
        (y,) = run(plugin, op, x, attrs={"rs_layout": layout}, outputs=[output])
        np.testing.assert_array_equal(y, wire.evaluate(op, [x], None, fit)[0].reshape(output))
        accepted += 1
    assert accepted >= 6


@pytest.mark.parametrize(
    ("shape", "output", "words"),
    [
        ((1, 5, 5, 4), (1, 1, 3, 3), "input is 1x5x5x4, but must be x: uint8[N,H,W,3] (or planar)"),
        ((1, 2, 5, 3), (1, 1, 1, 3), "1x2x5x3, which is too small for the output y: uint8[N,1,H-2,W-2]"),
        ((1, 5, 6, 3), (1, 1, 5, 6), "which gives 1x1x3x4, but its output is 1x1x5x6"),
    ],
)
def test_a_misfit_is_explained(capfd, shape, output, words):
    with pytest.raises(rs.RunError):
        run(build_plugin(SOBEL, "cpu"), SOBEL, pixels(*shape), outputs=[output])
    assert words in capfd.readouterr().err


@pytest.mark.parametrize("backend", BACKENDS)
def test_floats_are_rounded_to_even_and_saturated_and_nan_is_0(backend):
    values = np.float32([0.5, 1.5, 2.5, -3, 254.5, 255.5, 1e30, np.inf, -np.inf, np.nan, 7.49, -0.0])
    meant = np.uint8([0, 2, 2, 0, 254, 255, 255, 255, 0, 0, 7, 0])
    (y,) = run(build_plugin(tint, backend), tint, np.resize(values, (1, 2, 35, 3)))
    np.testing.assert_array_equal(y, tint(np.resize(meant, (1, 2, 35, 3))))


def test_one_plugin_serves_every_size():
    plugin = build_plugin(SOBEL, "cpu")
    for size in range(3, 71):
        for x in (pixels(1 + size % 3, size, 73 - size, 3) // 8, pixels(1, size, size, 3) // 8):
            np.testing.assert_array_equal(run(plugin, SOBEL, x)[0], SOBEL(x))


@pytest.mark.long
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_height_and_width_from_3_to_70(backend):
    plugin, noise = build_plugin(SOBEL, backend), pixels(1, 70, 70, 3) // 8
    for height, width in itertools.product(range(3, 71), repeat=2):
        x = noise[:, :height, :width]
        np.testing.assert_array_equal(run(plugin, SOBEL, x)[0], SOBEL(x))

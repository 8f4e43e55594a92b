"""Sizes that come from float arithmetic are computed by each backend's host, so one build serves them all."""

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.oracle import inputs
from rknn_sobel.rknn.plugin import build_plugin


@rs.op("Letterbox", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,size,size,3]"})
def letterbox(x, *, size: int = 40, colour: tuple = (114, 0, 255)):
    n, h, w, _ = x.shape
    scale = min(size / h, size / w)
    rows, columns = max(1, round(h * scale)), max(1, round(w * scale))
    top, left = (size - rows) // 2, (size - columns) // 2
    y = np.full((n, size, size, 3), colour, np.uint8)
    scaled = x[:, np.arange(rows) * h // rows][:, :, np.arange(columns) * w // columns]
    y[:, top : top + rows, left : left + columns] = scaled
    return y


@rs.op("CentreCrop", inputs={"x": "uint8[H,W]"}, outputs={"y": "uint8[...]"})
def centre_crop(x, *, keep: float = 0.875):
    h, w = x.shape
    rows, columns = max(1, int(h * keep)), max(1, round(w * keep))
    top, left = round((h - rows) / 2 - 0.1), (w - columns) // 2
    return x[top : top + rows, left : left + columns]


@pytest.mark.parametrize(("op", "backends"), [(letterbox, ["cpu", "opencl"]), (centre_crop, ["ascend"])])
def test_the_hosts_compute_what_python_does(op, backends):
    rs.check(op, backends)


def test_one_kernel_serves_every_aspect_ratio():
    compiled = letterbox.compile("cpu")
    shapes = [(1, 30, 70, 3), (2, 71, 9, 3), (1, 1, 200, 3)]
    assert len({compiled.kernel_for(shape) for shape in shapes}) == 1
    for shape in shapes:
        (x,) = inputs.arrays(letterbox, [shape])
        assert np.array_equal(compiled(x), letterbox(x))


def test_a_plugin_refuses_a_size_that_turns_negative(capfd):
    @rs.op("Shifted", inputs={"x": "float32[H,W]"}, outputs={"y": "float32[H,W]"})
    def shifted(x):
        return np.roll(x, round(x.shape[1] * 0.5 - 4), 1)

    x = np.zeros((2, 2), np.float32)
    with rs.Session(rs.one_node_model(shifted, [x.shape])) as session:
        rs.register(session, build_plugin(shifted, "cpu", shapes=[(2, 20)], portable=False))
        with pytest.raises(rs.RunError):
            session.run(x)
    assert "test_computed_sizes.py" in capfd.readouterr().err

"""Ops that take more than one graph: open ranks, optional inputs, broadcasting and tiny sizes."""

from types import SimpleNamespace

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.rknn.plugin import build_plugin, variants
from rknn_sobel.rknn.standin import Node, Tensor, build_model
from tests.rknn.plugin.common import run

COMPILED = pytest.mark.parametrize("backend", ["cpu", "opencl"])


@rs.op("Less", inputs={"a": "float32[...]", "b": "float32[...]"}, outputs={"y": "float32[...]"})
def less(a, b):
    return a - b


@rs.op(
    "Steps",
    inputs={"x": "float32[H,W]", "start": "float32[]"},
    outputs={"steps": "float32[H,W]", "top": "float32[H]"},
)
def steps(x, start=None):
    first = x[:, :1] if start is None else x[:, :1] - start
    return np.concatenate([first, x[:, 1:] - x[:, :-1]], axis=1), x.max(axis=1)


def noise(*shape):
    return np.random.default_rng(len(shape)).integers(-99, 99, shape).astype(np.float32)


def ranks(op, **attrs):
    chosen = variants.choose(op, "cpu", op.coerce_attrs(attrs), (), None)
    return {tuple(len(x.shape) for x in variant.graph.inputs) for variant in chosen}


def test_every_rank_at_which_the_spec_works_is_built():
    assert ranks(rs.load_op("Sign")) == {(rank,) for rank in range(1, 7)}
    assert ranks(rs.load_op("CumSum"), axis=3) == {(4,), (5,), (6,)}
    assert ranks(less) == {(rank, other) for rank in range(1, 7) for other in (rank, 1)}


def test_a_spec_that_works_at_no_rank_is_refused():
    with pytest.raises(rs.InputError, match="axis"):
        ranks(rs.load_op("CumSum"), axis=9)


@pytest.mark.parametrize(("shift", "count"), [(0, 1), (3, 4), (8, 9), (9, 1)])
def test_tiny_sizes_get_graphs_of_their_own_if_they_need_few(shift, count):
    @rs.op("Roll", inputs={"x": "float32[W]"}, outputs={"y": "float32[W]"})
    def roll(x):
        return np.concatenate([x[shift:], x[:shift]]) if shift else x

    assert len(variants.choose(roll, "cpu", {}, (), None)) == count


def test_open_ranks_and_a_scalar_operand(capfd):
    plugin = build_plugin(less, "cpu", portable=False)
    for shape in [(1,), (7,), (2, 3, 4, 5), (2, 1, 2, 3, 2, 3)]:
        for b in (noise(*shape)[::-1], noise(1)):
            np.testing.assert_array_equal(run(plugin, less, noise(*shape), b)[0], noise(*shape) - b)
    for b in (noise(1, 5), noise(5)):
        with pytest.raises(rs.RunError):
            run(plugin, less, noise(4, 5), b)
        assert "with --model MODEL.onnx" in capfd.readouterr().err


@COMPILED
def test_a_models_nodes_get_their_broadcasts(backend):
    pairs = [((2, 3, 4), (3, 1)), ((1, 5), (4, 5))]
    nodes = [SimpleNamespace(attrs={}, input_shapes=shapes) for shapes in pairs]
    plugin = build_plugin(less, backend, nodes=nodes, portable=False)
    for a, b in [*pairs, ((5, 2, 9), (2, 1)), ((6, 7), (6, 7))]:
        np.testing.assert_array_equal(run(plugin, less, noise(*a), noise(*b))[0], noise(*a) - noise(*b))


@COMPILED
@pytest.mark.parametrize("width", [1, 19])
def test_an_optional_scalar_two_outputs_and_a_size_that_empties_a_slice(backend, width):
    plugin, x, start = build_plugin(steps, backend, portable=False), noise(3, width), np.float32([4])
    np.testing.assert_equal(run(plugin, steps, x), steps(x))
    np.testing.assert_equal(run(plugin, steps, x, start), steps(x, start[0]))


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_the_runtimes_placeholder_is_an_input_left_out(backend):
    x, skipped = Tensor("x", (3, 4)), Tensor("empty_placeholder_0", (1,), [np.nan])
    outputs = [Tensor("steps", (3, 4)), Tensor("top", (3,))]
    with rs.Session(build_model([x], outputs, [Node("cstSteps", "n", [x, skipped], outputs)])) as session:
        rs.register(session, build_plugin(steps, backend, portable=False))
        np.testing.assert_equal(session.run(noise(3, 4)), steps(noise(3, 4)))


@COMPILED
def test_a_gather_with_string_attributes(backend):
    op, attrs = rs.load_op("GridSample"), {"mode": "nearest", "padding_mode": "border"}
    x, grid = noise(2, 3, 5, 7), noise(2, 4, 6, 2) / np.float32(70)
    plugin = build_plugin(op, backend, attrs=attrs, shapes=[x.shape, grid.shape], portable=False)
    np.testing.assert_array_equal(run(plugin, op, x, grid, attrs=attrs)[0], op(x, grid, **attrs))


TABLE = np.arange(256, dtype=np.float32)[::-1] ** 2


@rs.op("Wide", inputs={"x": "uint8[H,W]"}, outputs={"y": "float32[H,W]"})
def wide(x, *, gain: float = 1.0, big: int = 0):
    """On a GPU this takes a table, a scratch buffer, and numbers of 8 bytes."""
    sums = np.cumsum(TABLE[x].astype(np.float64) * gain, axis=1)
    return sums.astype(np.float32) + ((x.astype(np.int64) + big) >> 33).astype(np.float32)


@COMPILED
def test_a_table_a_scan_and_64_bit_attributes(backend):
    x, attrs = noise(5, 33).astype(np.int32).astype(np.uint8), {"gain": 0.1, "big": -(2**31)}
    (y,) = run(build_plugin(wide, backend, portable=False), wide, x, attrs=attrs)
    np.testing.assert_array_equal(y, wide(x, **attrs))

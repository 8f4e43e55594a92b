import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.oracle import inputs
from rknn_sobel.spec.signature import DTYPES
from rknn_sobel.support.scene import scene


def test_edge_shapes_reach_from_the_smallest_to_batches_and_many_tiles():
    shapes = [case[0] for case in inputs.edge_shapes(rs.load_op("Sobel8")).valid]
    assert shapes[0] == (1, 3, 3, 3)
    assert {shape[0] for shape in shapes} == {1, 2, 3}
    assert {31, 32, 33, 257} <= {shape[2] - 2 for shape in shapes}
    assert max(shape[1] for shape in shapes) > 256 and max(shape[2] for shape in shapes) > 1024


def test_sizes_that_the_function_rejects_are_rounded_and_reported():
    halve = rs.op("Halve", {"x": "uint8[H,W]"}, {"y": "uint8[H//2,W//2]"})(lambda x: x[::2, ::2])
    found = inputs.edge_shapes(halve)
    assert len(found.valid) > 10 and all(size % 2 == 0 for (shape,) in found.valid for size in shape)
    assert "returns shape" in found.rejected[0][1]


def test_open_signatures_keep_the_equalities_of_their_example():
    signature = {"a": "float32[...]", "b": "float32[...]"}
    product = rs.op("Product", signature, {"y": "float32[...]"}, example=[(2, 5), (5, 4)])(lambda a, b: a @ b)
    found = inputs.edge_shapes(product)
    assert len(found.valid) > 10 and not found.rejected


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (50,), (2, 20, 30, 3)])
def test_every_kind_fits_every_dtype_and_rank(dtype, shape):
    op = rs.op("Same", {"x": f"{dtype}[...]"}, {"y": f"{dtype}[...]"})(lambda x: x)
    for kind in inputs.KINDS:
        (array,) = inputs.arrays(op, [shape], kind)
        assert (array.shape, array.dtype) == (shape, dtype)
        assert array.tobytes() == inputs.arrays(op, [shape], kind)[0].tobytes()
        assert array.ndim < 4 or len(np.unique(array)) > 1


def test_the_scene_has_flat_areas_weak_edges_and_strong_ones():
    edges = rs.load_op("Sobel8")(scene(120, 160)[None])
    assert min((edges < 8).mean(), ((edges > 20) & (edges < 200)).mean(), (edges == 255).mean()) > 0.05


def test_an_op_whose_output_is_always_large_still_gets_many_shapes():
    op = rs.op("Fill", {"x": "uint8[H,W]"}, {"y": "uint8[1100,1000]"})(
        lambda x: np.full((1100, 1000), x[0, 0])
    )
    assert len(inputs.edge_shapes(op).valid) >= 15

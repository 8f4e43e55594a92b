import math

import pytest

from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.passes.stencils import find_stencils
from tests.graph.passes.common import graph_of


@pytest.mark.parametrize(
    ("statements", "reach", "halos"),
    [
        ("y = x[2:, 1:] + x[:-2, :-1] + x[1:-1, :-1]", math.inf, [(2, 1)]),
        ("y = x[:-4:2] + x[4::2] + x[1:-3:2]", math.inf, [(2, 0), (0, 0)]),  # the odd rows are apart
        ("p = np.pad(x, 3, 'edge'); y = p[:-6, 1:-5] + p[6:, 5:-1]", math.inf, [(6, 4)]),
        ("y = x + x[::-1]", math.inf, [(0, 0), (0, 0)]),
        ("y = x[:-50] + x[1:-49] + x[50:]", 8, [(1, 0), (0, 0)]),
    ],
)
def test_halos(statements, reach, halos):
    (output,) = graph_of(statements).outputs
    indices = {load: load.index for load in loads(output.body)}
    found = find_stencils(indices, [[axis] for axis in output.axes], reach)
    assert [stencil.halo for stencil in found] == halos
    for stencil in found:
        for load, steps in stencil.taps.items():
            moved = {
                axis: at + step for axis, at, step in zip(output.axes, output.position, steps, strict=True)
            }
            assert tuple(dim.substitute(moved) for dim in stencil.index) == load.index

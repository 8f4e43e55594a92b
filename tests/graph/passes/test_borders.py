import pytest

from rknn_sobel.graph.ir import calls_in, walk
from rknn_sobel.graph.passes.borders import find_interior
from tests.graph.passes.common import graph_of


def interior_of(statements):
    graph = graph_of(statements)
    return find_interior(graph, [graph.outputs[0].body], graph.outputs[0].axes[-1])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_the_interior_of_a_padded_row_has_plain_loads(mode):
    interior = interior_of(f"y = np.pad(x, ((0, 0), (2, 3)), '{mode}')")
    assert [end.evaluate({"W": 50}) for end in (interior.start, interior.stop)] == [2, 52]
    assert not calls_in(*interior.values)
    assert [expr.op for expr in walk(interior.values)] == ["load"]


@pytest.mark.parametrize(
    "statements", ["y = x * x", "y = np.concatenate([x, x], 1)", "y = np.pad(x, ((1, 1), (0, 0)))"]
)
def test_rows_with_no_border(statements):
    assert interior_of(statements) is None

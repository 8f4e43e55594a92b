import pytest

from rknn_sobel.graph import Map, Reduce, Scan
from rknn_sobel.graph.passes.elide_copies import elide_copies
from tests.graph.passes.common import applied, graph_of


@pytest.mark.parametrize(
    ("statements", "kinds", "output"),
    [
        ("y = x.cumsum(0)", [Scan], Scan),
        ("y = x.max(0)", [Scan, Reduce], Reduce),
        ("y = x.max(0)", [Scan], Map),
        ("y = x.cumsum(0)[::-1]", [Scan], Map),
    ],
)
def test_which_stage_writes_the_output(statements, kinds, output):
    result = applied(lambda graph: elide_copies(graph, *kinds), graph_of(statements))
    assert (type(result.outputs[0]), result.outputs[0].name) == (output, "y")
    assert len(result.stages) == (output is Map)

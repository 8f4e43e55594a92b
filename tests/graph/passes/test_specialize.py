from rknn_sobel.graph.passes.specialize import specialize
from tests.graph.passes.common import applied, graph_of


def test_a_size_becomes_a_number_in_every_kind_of_stage():
    graph = graph_of("y = x[:, ::-1].cumsum(1) - x.max(1, keepdims=True)")
    result = applied(lambda g: specialize(g, {"W": 8}), graph)
    assert {str(extent) for stage in result.all_stages for extent in stage.domain.values()} == {"H", "8"}
    assert not any("W" in dim.names for expr in result.exprs for dim in expr.dims)
    assert result.sizes == graph.sizes

from rknn_sobel.graph.ir import loads
from rknn_sobel.graph.passes.inline import inline, inlined
from tests.graph.passes.common import applied, graph_of

CHAIN = "a = x * x; b = a[1:] + a[:-1]; y = b[:, 1:] - b[:, :-1]"


def test_the_chosen_stages_go():
    graph = graph_of(CHAIN)
    assert len(graph.stages) == 2
    first = graph.stages[0].name
    result = applied(lambda g: inline(g, lambda _, stage: stage.name != first), graph)
    assert [stage.name for stage in result.stages] == [first]
    assert len(loads(result.outputs[0].body)) == 4


def test_a_reduction_stays():
    result = applied(lambda g: inline(g, lambda *_: True), graph_of("y = x - x.max(0)"))
    assert len(result.stages) == 1


def test_some_loads_can_be_kept():
    graph = graph_of(CHAIN)
    body, stage = graph.outputs[0].body, graph.stages[1]
    kept = loads(body)[:1]
    assert [load for load in loads(inlined(graph, body, stage, kept)) if load.value is stage] == kept

import numpy as np

from rknn_sobel.graph import trace
from rknn_sobel.oracle.interpreter import evaluate
from tests import tier1


def graph_of(statements, result="float32[...]", x="float32[H,W]"):
    """Of statements that make y from x."""
    decorator = f"@rs.op('Spec', inputs={{'x': '{x}'}}, outputs={{'y': '{result}'}}, rtol=1e-5)"
    return trace(tier1.from_source(f"{decorator}\ndef spec(x):\n    {statements}\n    return y\n"))


def applied(change, graph, shape=(6, 8)):
    """The pass's result. It must compute what the spec does, and leave its argument alone."""
    before = str(graph)
    result = change(graph)
    assert str(graph) == before
    x = np.random.default_rng(0).uniform(0.1, 0.9, shape).astype(graph.inputs[0].dtype)
    (actual,), expected = evaluate(result, [x], {}).outputs, graph.op(x)
    assert not graph.op.mismatches(expected, actual.reshape(expected.shape)).any()
    return result

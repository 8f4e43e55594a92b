import pytest

from rknn_sobel.errors import UnsupportedError
from rknn_sobel.graph.operations import OPERATIONS, PRIMITIVES
from rknn_sobel.graph.passes.decompose import decompose
from tests.graph.passes.common import applied, graph_of


def used(graph):
    return {expr.op for expr in graph.exprs} & OPERATIONS.keys()


def test_only_what_the_backend_lacks_is_decomposed():
    graph = graph_of("a = np.log2(np.sinh(x) + 1); y = a - a.sum(1, keepdims=True)")
    assert used(applied(lambda g: decompose(g, PRIMITIVES, "cpu"), graph)) <= PRIMITIVES
    partly = used(applied(lambda g: decompose(g, PRIMITIVES | {"expm1", "log2"}, "cpu"), graph))
    assert partly - PRIMITIVES == {"expm1", "log2"}


def test_a_refusal_names_what_the_spec_wrote():
    with pytest.raises(UnsupportedError, match=r"spec.py:5: np.arcsin cannot be compiled for 'chip'"):
        decompose(graph_of("y = np.arcsin(x)"), PRIMITIVES - {"atan2"}, "chip")

import pytest

from rknn_sobel.graph import Reduce
from rknn_sobel.graph.passes.merge_duplicates import merge_duplicates
from tests.graph.passes.common import applied, graph_of


@pytest.mark.parametrize(
    ("statements", "reductions"),
    [
        ("y = (x - x.mean(1, keepdims=True)) / x.var(1, keepdims=True)", 2),
        ("y = x.sum(1) * x.sum(1) + x.max(1)", 2),
        ("y = x.sum(1) + x[::-1].sum(1) + x[:, 1:].sum(1)", 3),
    ],
)
def test_equal_reductions_are_one(statements, reductions):
    result = applied(merge_duplicates, graph_of(statements))
    assert sum(isinstance(stage, Reduce) for stage in result.stages) == reductions

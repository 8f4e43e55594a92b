import pytest

from rknn_sobel.graph.passes.merge_axes import merge_axes
from tests.graph.passes.common import graph_of


@pytest.mark.parametrize(
    ("statements", "shape"),
    [
        ("y = x * 2", "[H*N*W]"),
        ("y = x[:, 1:] - x[:, :-1]", "[N, H*W-W]"),
        ("y = x[:, :, 1:]", "[H*N, W-1]"),
        ("y = x[:, ::-1]", "[N, H, W]"),
        ("y = x - x.max(0)", "[N, H, W]"),  # a stage's rows need not be dense
    ],
)
def test_outputs(statements, shape):
    graph = graph_of(statements, x="float32[N,H,W]")
    assert str(list(merge_axes(graph).outputs[0].shape)) == shape
    assert len(graph.outputs[0].shape) == 3


def test_reduced_axes():
    (stage,) = merge_axes(graph_of("y = x.max((1, 2))", x="float32[N,H,W]")).stages
    assert list(map(str, stage.reduced.values())) == ["H*W"]

import pytest

from rknn_sobel.graph.ir import calls_in
from rknn_sobel.graph.passes.split_reshapes import split_reshapes
from tests.graph.passes.common import applied, graph_of


@pytest.mark.parametrize(
    ("statements", "shape"),
    [
        ("y = x.T.ravel()", "[W, H]"),
        ("y = (x[:, None] * x[::-1, :, None]).transpose(1, 0, 2).reshape(-1, x.shape[1])", "[W, H, W]"),
        ("y = np.stack([x, -x, x * x]).transpose(0, 2, 1).ravel()", "[3, W, H]"),
    ],
)
def test_the_output_runs_over_its_source_s_axes(statements, shape):
    (output,) = applied(split_reshapes, graph_of(statements)).outputs
    assert str(list(output.shape)) == shape and not calls_in(output.body)

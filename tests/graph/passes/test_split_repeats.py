from rknn_sobel.graph.ir import calls_in
from rknn_sobel.graph.passes.split_repeats import split_repeats
from tests.graph.passes.common import applied, graph_of


def test_a_repeat_becomes_an_axis():
    (output,) = applied(split_repeats, graph_of("y = x.repeat(2, 0).repeat(3, 1)")).outputs
    assert str(output.shape) == "(H, 2, W, 3)"
    assert not calls_in(output.body)


def test_a_long_repeat_stays():
    assert str(applied(split_repeats, graph_of("y = x.repeat(9, 0)")).outputs[0].shape) == "(9*H, W)"

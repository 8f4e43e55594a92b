import numpy as np
import pytest

from rknn_sobel.graph.ir import calls_in, walk
from rknn_sobel.graph.passes.borders import find_pieces
from tests.graph.passes.common import graph_of


def pieces_of(statements, most=8):
    graph = graph_of(statements)
    return find_pieces(graph, [graph.outputs[0].body], graph.outputs[0].axes[-1], 4, most)


def spans(pieces, width):
    return [[end.evaluate({"W": width}) for end in (piece.start, piece.stop)] for piece in pieces]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_the_interior_of_a_padded_row_has_plain_loads(mode):
    (interior,) = pieces_of(f"y = np.pad(x, ((0, 0), (2, 3)), '{mode}')")
    assert spans([interior], 50) == [[2, 52]]
    assert not calls_in(*interior.values)
    assert [expr.op for expr in walk(interior.values)] == ["load"]


@pytest.mark.parametrize("statements", ["y = x * x", "y = np.pad(x, ((1, 1), (0, 0)))", "y = np.tile(x, 40)"])
def test_rows_with_no_border(statements):
    (whole,) = pieces_of(statements)
    assert whole.start.constant == 0 and str(whole.stop) in ("W", "40*W")


def test_a_join_falls_into_its_parts():
    pieces = pieces_of("y = np.concatenate([x, x[:, ::-1] * 2, x[:, :9]], 1)")
    assert spans(pieces, 50) == [[0, 50], [50, 100], [100, 109]]
    assert not any(expr.op == "where" for piece in pieces for expr in walk(piece.values))


def test_there_are_few_pieces_and_none_overlap():
    pieces = pieces_of("y = np.concatenate([x + k for k in range(20)], 1)", most=5)
    assert len(pieces) == 5 and np.all(np.diff(np.ravel(spans(pieces, 7))) >= 0)

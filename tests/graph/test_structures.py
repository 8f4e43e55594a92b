import pytest

from rknn_sobel.oracle import compare
from tests import tier2
from tests.conformance.random_specs.traced import compile_graph


@pytest.mark.long
@pytest.mark.parametrize("name", tier2.SPECS)
def test_the_graph_of_each_structure_keeps_its_promises(name):
    op, x = tier2.make(name), tier2.noise((3, 9, 33))
    compare.assert_matches(op, [x], compile_graph(op)(x))

import itertools

import pytest

from rknn_sobel.graph import intervals
from rknn_sobel.spec import Dim

X, W = Dim.of("x"), Dim.of("W")
INDICES = [X * 3 - 2, W - 1 - X, X // 3, X % 4, Dim.apply("clamp", X - 2, W), Dim.apply("reflect", X - 2, W)]


@pytest.mark.parametrize("dim", INDICES, ids=str)
def test_every_claim_holds_for_every_value(dim):
    low, high = intervals.interval(dim, {"x": W})
    spread = intervals.spread(dim, {"x": Dim.of(5)}).constant
    for width in (1, 2, 7, 20):
        values = [dim.evaluate({"x": x, "W": width}) for x in range(width)]
        assert low <= min(values) and max(values) <= high
        assert all(abs(a - b) <= spread for at, a in enumerate(values) for b in values[at : at + 6])
    steps = {(a > b) - (a < b) for a, b in itertools.pairwise(values)}
    assert intervals.is_monotonic(dim, "x") == (not {1, -1} <= steps)


def test_a_step_of_unknown_size_has_no_spread():
    assert intervals.spread(X * W, {"x": Dim.of(5)}) is None


@pytest.mark.parametrize("function", ["floordiv", "mod"])
@pytest.mark.parametrize(("offset", "is_dropped"), [(0, True), (1, False), (-6, True)])
def test_what_cannot_reach_a_divisor_leaves_the_division(function, offset, is_dropped):
    dim = Dim.apply(function, Dim.of("c") * 6 + X + offset, 18)
    simple = intervals.simplify(dim, {"c": Dim.of(9), "x": Dim.of(6)})
    assert all("x" not in atom.a.names for atom in simple.atoms() if not isinstance(atom, str)) == is_dropped
    for place in ({"c": c, "x": x} for c in range(9) for x in range(6)):
        assert simple.evaluate(place) == dim.evaluate(place)

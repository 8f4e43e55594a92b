from hypothesis import given, settings
from hypothesis import strategies as st

from rknn_sobel.graph import intervals
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import FUNCTIONS

PYTHON = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__, **FUNCTIONS}
TREES = st.recursive(
    st.sampled_from(["H", "i"]) | st.integers(-5, 5),
    lambda inner: (
        st.tuples(st.sampled_from(["add", "sub", "mul", "min", "max"]), inner, inner)
        | st.tuples(
            st.sampled_from(["floordiv", "mod", "clamp", "reflect"]), inner, st.sampled_from(["H", 2, 3])
        )
    ),
    max_leaves=8,
)


def fold(tree, leaf, apply):
    if not isinstance(tree, tuple):
        return leaf(tree)
    return apply(tree[0], fold(tree[1], leaf, apply), fold(tree[2], leaf, apply))


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(TREES, st.integers(1, 9), st.integers(0, 8))
def test_simplifying_keeps_the_value_and_bounds_hold_it(tree, size, place):
    values, extents = {"H": size, "i": place % size}, {"i": Dim.of("H")}
    true = fold(tree, lambda leaf: values.get(leaf, leaf), lambda name, a, b: PYTHON[name](a, b))
    dim = fold(tree, Dim.of, Dim.apply)
    low, high = intervals.interval(dim, extents)
    assert dim.evaluate(values) == intervals.simplify(dim, extents).evaluate(values) == true
    assert low <= true <= high


def test_equal_sizes_have_one_form():
    h = Dim.of("H")
    assert (2 * h + 3) // 2 == h + 1
    assert (h - 1) * (h + 1) == h * h - 1
    assert str(h // 2 // 2) == "H//4"

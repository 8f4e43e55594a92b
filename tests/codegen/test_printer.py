import pytest

from rknn_sobel.codegen import dialects
from rknn_sobel.codegen.printer import Text, negated, number, offset
from rknn_sobel.spec import Dim
from rknn_sobel.spec.dims import FUNCTIONS

X, W = Dim.of("x"), Dim.of("W")


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (dialects.HOST_SIZES, "rs_mul(2, rs_floordiv(x + 1, W, &ok), &ok) - x"),
        (dialects.OPENCL, "2 * ((x + 1) / W) - x"),
        (dialects.ASCEND_KERNEL, "2 * FloorDiv(x + 1, W) - x"),
        (dialects.APP_INDICES, "2 * Floordiv<int64_t>(x + 1, W) - x"),
    ],
)
def test_an_index_in_each_dialect(dialect, text):
    assert dialect.index((X + 1) // W * 2 - X, str).text == text


@pytest.mark.parametrize("dialect", [dialects.HOST_SIZES, dialects.ASCEND_KERNEL, dialects.APP_INDICES])
def test_a_dialect_has_every_function_of_an_index(dialect):
    assert FUNCTIONS.keys() <= dialect.forms.keys()


def test_parentheses_are_those_that_are_needed():
    a, b, apply = Text("a"), Text("b"), dialects.OPENCL.apply
    assert apply("sub", apply("sub", a, b), apply("sub", a, b)).text == "a - b - (a - b)"
    assert apply("and", apply("add", a, b), b).text == "(a + b) & b"
    assert negated(number(-1)).text == "-(-1)"
    assert (
        offset([number(0), a + 1, b + -2], [Text("N"), Text("H"), Text("W") + 2]).text
        == "(a + 1) * (W + 2) + b - 2"
    )

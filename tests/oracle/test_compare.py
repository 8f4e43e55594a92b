import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.oracle import compare


def identity(dtype, **tolerances):
    return rs.op("Same", inputs={"x": f"{dtype}[W]"}, outputs={"y": f"{dtype}[W]"}, **tolerances)(lambda x: x)


def test_a_wrong_value_is_named_with_its_place():
    x = np.arange(5, dtype=np.uint8)
    with pytest.raises(
        AssertionError, match=r"differs in 1 of 5 values, by up to 6; y\[3\] is 9, .* gives 3"
    ):
        compare.assert_matches(identity("uint8"), [x], np.uint8([0, 1, 2, 9, 4]))


@pytest.mark.parametrize(
    "actual", [np.zeros(4, np.int8), np.zeros((1, 4), np.uint8), [np.zeros(4, np.uint8)] * 2]
)
def test_equal_values_in_the_wrong_form_are_wrong(actual):
    with pytest.raises(AssertionError):
        compare.assert_matches(identity("uint8"), [np.zeros(4, np.uint8)], actual)


def test_nans_and_zeros_of_either_sign_are_equal_but_the_last_bit_counts():
    op, expected = identity("float32"), np.float32([np.nan, 0.0, 1.0, np.nan])
    (found,) = compare.differences(op, [expected], [np.float32([-np.nan, -0.0, 1 + 2**-23, 0])])
    assert found.wrong.tolist() == [False, False, True, True]


def test_tolerances_and_excuses_apply():
    op, expected, actual = identity("float32", atol=0.1), np.float32([1, 1, 1]), np.float32([1.05, 2, 3])
    (found,) = compare.differences(op, [expected], [actual], [np.array([False, True, False])])
    assert (found.count, found.first) == (1, (2,))


def test_a_plugin_is_judged_through_float32():
    x = np.int32([2**24 + 1, 2**31 - 1])
    assert compare.reference(identity("int32"), [x], plugin=True)[0].tolist() == [2.0**24, 2.0**31]

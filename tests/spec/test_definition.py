import re

import numpy as np
import pytest

import rknn_sobel as rs


@rs.op("Shift", inputs={"x": "uint8[N,H,W,3]"}, outputs={"y": "uint8[N,H-k,W//2]"})
def shift(x, *, k: int = 2, gain: float = 0.1, mode: str = "a", taps: tuple = (1, 2)):
    x += 1
    return x[:, k:, : x.shape[2] // 2, 0]


def identity(inputs, outputs):
    return rs.op("Identity", inputs={"x": inputs}, outputs={"y": outputs})(lambda x: x)


def test_an_op_is_its_function_and_leaves_its_arguments_alone():
    x = np.full((1, 5, 7, 3), 255, np.uint8)
    assert np.array_equal(shift(x, k=1), np.zeros((1, 4, 3), np.uint8))
    assert x.min() == 255
    assert shift.output_shapes([x.shape]) == [(1, 3, 3)]


@pytest.mark.parametrize(
    ("arrays", "attrs", "message"),
    [
        ([np.zeros((1, 5, 5, 3), np.float32)], {}, "is float32, but must be uint8"),
        ([np.zeros((5, 5, 3), np.uint8)], {}, "has shape 5x5x3"),
        ([np.zeros((1, 5, 5, 4), np.uint8)], {}, "has shape 1x5x5x4"),
        ([np.zeros((0, 5, 5, 3), np.uint8)], {}, "not empty"),
        ([np.zeros((1, 2, 5, 3), np.uint8)], {}, "too small"),
        ([], {}, "takes 1 input"),
        ([np.zeros((1, 5, 5, 3), np.uint8)], {"size": 1}, "no attribute 'size'"),
        ([np.zeros((1, 5, 5, 3), np.uint8)], {"k": 1.5}, "takes one int"),
    ],
)
def test_bad_arguments_are_named(arrays, attrs, message):
    with pytest.raises(rs.InputError, match=message):
        shift(*arrays, **attrs)


@pytest.mark.parametrize(
    "text",
    ["uint8", "complex64[H]", "uint8[0]", "uint8[H**2]", "uint8[__import__('os')]", "uint8[...,...]", 3],
)
def test_a_signature_is_parsed_and_never_run(text):
    with pytest.raises(rs.SpecError, match=r"test_definition\.py:\d+: x: "):
        identity(text, "uint8[1]")


def test_the_decorator_needs_its_arguments():
    with pytest.raises(rs.SpecError, match="needs a signature"):
        rs.op(lambda x: x)


def test_an_output_may_name_only_what_is_known():
    with pytest.raises(rs.SpecError, match="K in uint8"):
        identity("uint8[H]", "uint8[K]")


@pytest.mark.parametrize(
    ("declared", "message"), [("int8[H]", "returns uint8"), ("uint8[H+1]", "returns shape 4")]
)
def test_a_result_must_fit_its_signature(declared, message):
    with pytest.raises(rs.SpecError, match=message):
        identity("uint8[H]", declared)(np.zeros(4, np.uint8))


def test_a_group_stands_for_any_number_of_dimensions():
    op = identity("uint8[*B,2]", "uint8[*B,2]")
    assert [op.output_shapes([shape]) for shape in [(2,), (4, 3, 2)]] == [[(2,)], [(4, 3, 2)]]


def test_attributes_take_the_type_of_their_default():
    given = {"k": "3", "gain": 1, "mode": b"b", "taps": "4,5,6"}
    assert shift.coerce_attrs(given) == {"k": 3, "gain": 1.0, "mode": "b", "taps": (4, 5, 6)}
    gain = shift.coerce_attrs()["gain"]
    assert type(gain) is float and gain == float(np.float32(0.1)) != 0.1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, level=1: x, "Put attributes after a '*'"),
        (lambda x, *, level=None: x, "needs a default"),
        (lambda x, *, name=1: x, "reserved"),
        (lambda x, *, y=1: x, "names two things"),
    ],
)
def test_bad_parameters_are_refused(function, message):
    with pytest.raises(rs.SpecError, match=re.escape(message)):
        rs.op("Bad", inputs={"x": "uint8[H]"}, outputs={"y": "uint8[H]"})(function)


def test_nan_equals_nan_and_only_a_tolerance_relaxes_the_rest():
    expected, actual = (
        np.float32([np.nan, 0, 1, np.inf, 1]),
        np.float32([-np.nan, -0.0, 1.0001, 1e38, np.nan]),
    )
    assert shift.mismatches(expected, actual).tolist() == [False, False, True, True, True]
    loose = rs.op("Loose", inputs={"x": "float32[H]"}, outputs={"y": "float32[H]"}, rtol=1e-3)(lambda x: x)
    assert loose.mismatches(expected, actual).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize(
    ("shape", "ending"),
    [
        ((5, 6, 3), "Add a first axis: 1x5x6x3."),
        ((1, 3, 5, 6), "by transpose(0, 2, 3, 1): 1x5x6x3."),
        ((1, 5, 6, 4), "and not empty."),
        ((0, 6, 3), "and not empty."),
    ],
)
def test_a_near_miss_of_the_layout_gets_its_fix(shape, ending):
    with pytest.raises(rs.InputError, match=f"{re.escape(ending)}$"):
        shift(np.zeros(shape, np.uint8))


def test_a_keyword_in_the_wrong_place_is_told_where_it_goes():
    x = np.zeros((1, 5, 6, 3), np.uint8)
    for function in (shift, shift.compile("numpy")):
        with pytest.raises(rs.InputError, match="in order, without names"):
            function(x=x)
    with pytest.raises(rs.InputError, match="Give k= to compile"):
        shift.compile("numpy")(x, k=1)


def test_a_failure_names_the_attributes_that_may_have_caused_it():
    op = rs.op("Tint", {"x": "uint8[N,3]"}, {"y": "uint8[N,3]"})(
        lambda x, *, by=(1, 2, 3), k=1: x + np.uint8(by)
    )
    with pytest.raises(rs.SpecError, match=re.escape("Fix the spec, or change by=(1, 2).")):
        op.evaluate([np.zeros((1, 3), np.uint8)], {"by": "1,2"})

"""Arguments, in our own forms and as Rockchip's guides write them."""

import pytest

from rknn_sobel import InputError, targets
from rknn_sobel.deploy import settings
from rknn_sobel.support import parsing


@pytest.mark.parametrize(
    "given",
    [
        "1x32x48x3",
        "1,32,48,3",
        "[1,32,48,3]",
        "(1, 32, 48, 3)",
        " [[1, 32, 48, 3,]] ",
        (1, 32, 48, 3),
        [[1, 32, 48, 3]],
    ],
)
def test_the_forms_of_a_shape(given):
    assert settings.named_shapes(given) == [("", (1, 32, 48, 3))]


@pytest.mark.parametrize("given", ["[1,32", "(1,32]", "[]", "[1,-1]", "[[1,2],[3,4]]", (1.5, 2), 7.5])
def test_what_is_no_shape(given):
    with pytest.raises(InputError, match="is not a shape"):
        settings.named_shapes(given)


@pytest.mark.parametrize(
    ("given", "inputs", "sizes"),
    [
        (["a=(2,)", "b=5", "a=[3]"], 2, [{"a": (2,), "b": (5,)}, {"a": (3,), "b": (5,)}]),
        ({"a": [(2, 2), (3, 3)]}, 1, [{"a": (2, 2)}, {"a": (3, 3)}]),
        (["2", "3"], 1, [[(2,)], [(3,)]]),
        (["2", "3"], 2, [[(2,), (3,)]]),
        (["a=2", "a=2"], 1, [{"a": (2,)}]),
    ],
)
def test_a_shape_that_repeats_for_an_input_is_another_size(given, inputs, sizes):
    assert settings.sizes(settings.named_shapes(given), inputs) == sizes


def test_inputs_need_as_many_sizes_as_each_other():
    with pytest.raises(InputError, match="gives b 2 sizes, and another input 3"):
        settings.sizes(settings.named_shapes(["a=1", "a=2", "a=3", "b=1", "b=2"]), 2)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0,0.5,1e2", [0, 0.5, 100]),
        ("[255, 255, 255]", [255] * 3),
        ("[[0, 0, 0]]", [[0] * 3]),
        ("[[1, 2, 3], [4]]", [[1, 2, 3], [4]]),
        (" 127.5 ", [127.5]),
    ],
)
def test_the_forms_of_mean_and_std(text, values):
    assert parsing.channels(text) == values


@pytest.mark.parametrize("text", ["a,b", "[1, [2]]", "[]", "[1, 2", "True"])
def test_what_is_no_list_of_numbers(text):
    with pytest.raises(InputError, match="not a list of numbers"):
        parsing.channels(text)


def test_chips_and_architectures_in_any_letter_case():
    assert {targets.platform_name(name) for name in ("rk3588s", "RK3588S", "Rk3588", "RK3588J")} == {"rk3588"}
    assert targets.platform_name("RV1126B") == "rv1126b"
    assert {settings.arch(name) for name in ("arm64", "ARM64", "AArch64")} == {"aarch64"}


def test_config_values():
    given = ["optimization_level=2", "compress_weight=true", "quantized_algorithm=mmse", "disable_rules=a,b"]
    assert list(settings.config([*given, "op_target={'1': 'cpu'}"]).values()) == [
        2,
        True,
        "mmse",
        ["a", "b"],
        {"1": "cpu"},
    ]

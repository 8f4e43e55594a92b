"""Which nodes get a kernel of their own, and the counter by which that is decided."""

import json

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.cli.main import main
from rknn_sobel.graph import trace
from rknn_sobel.graph.passes.native_types import quantization_attrs
from rknn_sobel.rknn import native_choice
from rknn_sobel.rknn.board.kernel_count import count_kernel
from rknn_sobel.rknn.plugin.native_graph import native_graph
from rknn_sobel.spec.native import NativeTensor, Quantization
from tests import native_specs as specs

HALVES = NativeTensor((1, 16, 24, 24), np.dtype("float16"), 8)
CODES = NativeTensor((1, 16, 24, 24), np.dtype("int8"), 16)


@rs.op("Centre", inputs={"x": specs.IMAGES}, outputs={"y": specs.IMAGES})
def centre(x):
    return x - x.sum(1, keepdims=True)


def choose(op, tensor, arch="aarch64"):
    return native_choice.choose(op, op.coerce_attrs(), [tensor, tensor], arch)


def test_the_count_is_repeatable_and_grows_with_the_work():
    graph, attrs = trace(specs.affine, shapes=[(8,)]), {"gain": 2.0}

    def count(size):
        x = np.arange(size, dtype=np.float32)
        instructions, (y,) = count_kernel(graph, [x], graph.bind([x.shape], attrs), "aarch64")
        np.testing.assert_array_equal(y, 2 * x + 0.125)
        return instructions

    one, two, three = (count(4096 * times) for times in (1, 2, 3))
    assert count(4096) == one
    assert three - two == two - one
    assert 2 <= (two - one) / 1024 <= 12  # for a vector: a product, a sum, and its share of the rest


@pytest.mark.parametrize("tensor", [HALVES, CODES], ids=str)
def test_an_element_wise_op_gets_a_kernel(tensor):
    choice = choose(specs.affine, tensor)
    assert choice.kernel.tensors == [tensor, tensor]
    assert "aarch64 instructions" in choice.reason


def test_an_element_wise_int8_op_costs_what_a_table_does():
    tensor = NativeTensor((1, 32, 64, 64), CODES.dtype, 16)
    graph, codes = native_graph(specs.swish, {}, [tensor] * 2), np.zeros(tensor.stored_shape, np.int8)
    binding = graph.bind([codes.shape], quantization_attrs([Quantization()] * 2))
    assert count_kernel(graph, [codes], binding, "aarch64")[0] < 1.5 * codes.size


def test_a_kernel_that_costs_more_than_converting_is_dropped(monkeypatch):
    monkeypatch.setattr(native_choice, "_CONVERSION_COST", {"float16": (-9, -9)})
    choice = choose(specs.affine, HALVES)
    assert choice.kernel is None
    assert "converting about" in choice.reason


def test_a_kernel_that_gives_other_values_is_dropped(monkeypatch):
    def wrong_graph(op, attrs, *rest):
        return native_graph(op, {"gain": 0.751}, *rest)

    monkeypatch.setattr(native_choice, "native_graph", wrong_graph)
    assert choose(specs.affine, HALVES) == native_choice.Choice(
        None, "a native kernel would give other values"
    )


@pytest.mark.parametrize(
    ("op", "tensor", "words"),
    [
        (centre, HALVES, "adds in another order"),
        (specs.affine, NativeTensor((1, 24, 24, 24), CODES.dtype, 16), "dequantises parts"),
        (specs.affine, NativeTensor((1, 8, 4, 4), HALVES.dtype, 8), "small"),
    ],
)
def test_a_node_converts_where_a_kernel_could_change_a_bit_or_gains_nothing(op, tensor, words):
    choice = choose(op, tensor)
    assert choice.kernel is None
    assert words in choice.reason


def test_without_qemu_the_kernel_is_checked_here_and_judged_by_its_loads(monkeypatch):
    monkeypatch.setattr(native_choice, "can_count", lambda arch: False)
    assert choose(specs.affine, HALVES).kernel
    dense = NativeTensor(HALVES.shape, HALVES.dtype)
    across = native_choice.choose(specs.affine, specs.affine.coerce_attrs(), [HALVES, dense], "aarch64")
    assert across == native_choice.Choice(None, "it reads across blocks")


def test_bench_counts_a_plugin(capsys):
    assert main(["bench", "--op", "Ceil", "--arch", "arm64", "--shape", "64x256", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["arch"] == "aarch64"
    assert report["instructions_per_element"] == report["instructions"] / (64 * 256)
    assert 0.25 < report["instructions_per_element"] < 3


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--arch aarch64 --threads 2", "one thread"),
        ("--runtime librknnrt.so", "--model"),
        ("--model . --shape 4x4", "as it is"),
        ("--model nowhere", "nowhere"),
    ],
)
def test_bench_refuses_flags_that_do_not_go_together(words, said, capsys):
    assert main(["bench", *words.split()]) != 0
    assert said in capsys.readouterr().err

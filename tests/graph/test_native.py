"""A graph on the NPU's tensors gives what converting, computing in float32 and converting back does."""

import numpy as np
import pytest

import rknn_sobel as rs
from rknn_sobel.graph.passes.native_types import quantization_attrs
from rknn_sobel.oracle.interpreter import evaluate
from rknn_sobel.rknn.plugin.native_graph import native_graph
from rknn_sobel.spec import wire
from rknn_sobel.spec.native import NativeTensor, Quantization
from tests import native_specs as specs

FORMS = {"half": ("float16", 8), "small half": ("float16", 4), "int8": ("int8", 16), "dense": ("float16", 0)}


def described(shapes, forms):
    return [
        NativeTensor(shape, np.dtype(FORMS[form][0]), FORMS[form][1] * (len(shape) == 4))
        for shape, form in zip(shapes, forms, strict=True)
    ]


@pytest.mark.parametrize("shape", [(1, 16, 4, 4), (2, 21, 3, 3), (1, 7, 1, 1), (2, 3, 5, 2)], ids=str)
@pytest.mark.parametrize(
    ("given", "wanted"), [("half", "half"), ("int8", "int8"), ("small half", "int8"), ("int8", "dense")]
)
@pytest.mark.parametrize("case", specs.CASES, ids=lambda case: case.op.name)
def test_the_values_are_those_of_the_float32_path(case, given, wanted, shape):
    op, attrs, shapes = case.op, case.op.coerce_attrs(), case.shapes(shape)
    fit = wire.fit(op, shapes, None, attrs)
    inputs, outputs = described(shapes, [given] * len(shapes)), described(fit.output_shapes, [wanted])
    pairs = [Quantization(0.01 + 0.003 * at, at - 2) for at in range(len(shapes) + 1)]
    generator = np.random.default_rng(0)
    # 0x7F in each byte of the spare lanes is a NaN, or the largest int8.
    stored = [
        x.store(generator.uniform(-1.2, 1.2, x.shape), q, 0x7F) for x, q in zip(inputs, pairs, strict=False)
    ]
    (expected,) = wire.evaluate(
        op, [x.load(s, q) for x, s, q in zip(inputs, stored, pairs, strict=False)], attrs, fit
    )

    graph = native_graph(op, attrs, inputs + outputs)
    (result,) = evaluate(graph, stored, quantization_attrs(pairs)).outputs

    (y,) = outputs
    if y.block:
        assert y.shape[1] >= y.block or not result[..., y.shape[1] :].any()
        result = np.moveaxis(result, 4, 2).reshape(y.shape[0], -1, *y.shape[2:])[:, : y.shape[1]]
    expected = NativeTensor(y.shape, y.dtype).store(expected, pairs[-1])
    step = (1 if y.dtype == np.int8 else 2e-3) * bool(op.atol)
    np.testing.assert_allclose(
        result.astype(np.float32), expected.astype(np.float32), rtol=step / 1e3, atol=step
    )


def test_the_block_is_the_last_axis_of_each_stage_with_channels():
    op = rs.load_op("InstanceNormalization")
    graph = native_graph(
        op, op.coerce_attrs(), described([(1, 32, 6, 6), (32,), (32,), (1, 32, 6, 6)], ["half"] * 4)
    )
    assert {stage.shape[-1].constant for stage in graph.all_stages} == {8}
